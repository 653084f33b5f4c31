"""What ESPnet's classes promise their users holds for ours."""

import inspect
import shutil

import pytest
import torch
import yaml
from espnet2.tasks.abs_task import AbsTask
from espnet2.train.trainer import Trainer

from stpt.core.errors import UserError
from stpt.methods.folder import load_model
from stpt.storage.tensors import write_tensors
from stpt.train.task import SpeechTextTask
from stpt.train.trainer import PackedTrainer


@pytest.mark.parametrize(("ours", "theirs"), [(SpeechTextTask, AbsTask), (PackedTrainer, Trainer)])
def test_hooks_keep_their_signatures(ours, theirs):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    hooks = [
        name
        for name, value in vars(ours).items()
        if isinstance(value, classmethod) and hasattr(theirs, name)
    ]
    assert len(hooks) >= 4
    for name in hooks:
        assert parameters(getattr(ours, name)) == parameters(getattr(theirs, name))


def test_config_yaml_shows_only_what_acts(trained):
    stored = yaml.safe_load((trained / "config.yaml").read_text())
    assert set(stored) == {
        "output_dir",
        "seed",
        "ngpu",
        "dist_backend",
        "cudnn_deterministic",
        "run",
        "version",
        "distributed",
    }
    assert stored["run"]["config"]["max_updates"] == 250


def test_build_model_from_file(trained, tmp_path):
    moved = shutil.copytree(trained, tmp_path / "moved")
    expected = load_model(moved)[0].state_dict()
    for name in ("model/model.safetensors", "checkpoint.safetensors", "snapshots/250.safetensors"):
        for config in (moved / "config.yaml", None):
            model, args = SpeechTextTask.build_model_from_file(config, moved / name)
            torch.testing.assert_close(model.state_dict(), expected)
    assert args.seed == 1
    fresh = SpeechTextTask.build_model_from_file(moved / "config.yaml")[0].state_dict()
    assert fresh.keys() == expected.keys()

    write_tensors(tmp_path / "part.safetensors", dict(list(expected.items())[1:]))
    with pytest.raises(UserError, match="absent there"):
        SpeechTextTask.build_model_from_file(moved / "config.yaml", tmp_path / "part.safetensors")
