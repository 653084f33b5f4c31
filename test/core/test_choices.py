"""Naming classes in settings, and what a stored model may have imported."""

import json
import shutil
import sys

import pytest
import toy

from stpt import Speech2Text
from stpt.core.errors import UserError
from stpt.core.files import read_json, write_json
from stpt.methods.folder import read_architecture
from stpt.methods.method import Method
from stpt.objectives.s2t import S2t
from stpt.objectives.t2t import T2t
from stpt.objectives.transcript_ctc import TranscriptCtc
from stpt.train.config import Subtasks, TrainConfig

OUTSIDE = """
from pathlib import Path
from stpt.components.conformer import Conformer

Path(__file__).with_name("imported").touch()

class Wide(Conformer):
    spread: int = 3
"""


@pytest.fixture
def outside(tmp_path, monkeypatch):
    """Settings that name a class which can be imported, and is not installed."""
    (tmp_path / "outside.py").write_text(OUTSIDE)
    monkeypatch.syspath_prepend(tmp_path)
    yield toy.S2T | {"encoder": {"layer_type": {"type": "outside:Wide", "spread": 5}}}
    sys.modules.pop("outside", None)


def test_a_configuration_names_a_class_and_keeps_its_settings(outside):
    config = Method.check(outside, "yaml")
    assert config.to_dict()["encoder"]["layer_type"]["spread"] == 5
    assert Method.check(config.to_dict(), "model.json", stored=True) == config


def test_a_stored_model_imports_nothing_unless_it_is_trusted(
    outside, trained, tmp_path, monkeypatch
):
    for name, changes in (
        ("model.json", {"model": outside}),
        ("vocabulary.json", {"tokenizer": "outside:Wide"}),
    ):
        model = shutil.copytree(trained / "model", tmp_path / name)
        write_json(model / name, read_json(model / name) | changes)
        with pytest.raises(UserError, match=r"stored model cannot import code.*PLUGINS=outside"):
            Speech2Text.from_pretrained(model)
    with pytest.raises(UserError, match="stored model cannot import code"):
        TrainConfig.load(None, [f"model={tmp_path / 'model.json'}"])
    assert not (tmp_path / "imported").exists()
    monkeypatch.setenv("STPT_PLUGINS", "another outside")
    assert read_architecture(tmp_path / "model.json").encoder.layer_type.spread == 5


def test_an_installed_class_is_found_by_either_name(outside, tmp_path):
    (tmp_path / "outside-1.dist-info").mkdir()
    (tmp_path / "outside-1.dist-info/METADATA").write_text("Name: outside\nVersion: 1")
    (tmp_path / "outside-1.dist-info/entry_points.txt").write_text(
        "[stpt.layers]\nwide = outside:Wide"
    )
    for settings in (outside, toy.S2T | {"encoder": {"layer_type": "wide"}}):
        found = Method.check(settings, "model.json", stored=True).encoder.layer_type
        assert type(found).__name__ == "Wide"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            "model.method=stp",
            "model: 'stp' is not among the installed methods; did you mean 'stpt'",
        ),
        (
            "model.encoder.layer_type=conformr",
            "model.encoder.layer_type: .*did you mean 'conformer'",
        ),
        ("model.encoder.layer_type=os:getcwd", "must be a subclass of .*LayerType"),
        ("model.encoder.type=absent:Encoder", "cannot import absent:Encoder"),
        ("model.encoder.layer_type.kernel=3", "layer_type: unknown key 'kernel'"),
        ("model.encoder.layer_type=conformer model.pre_norm=false", "needs pre_norm"),
        ("model.encoder.layers=3", "encoder_layers and encoder.layers are one setting"),
        ("model.encoder.frontend.channels=8", "frontend.channels and encoder.frontend.channels"),
        ("subtasks.s2tt.seconds=1", "subtasks: unknown key 's2tt'; did you mean 's2t'"),
        ("subtasks.s2t.rdorp=1", "subtasks.s2t: unknown key 'rdorp'; did you mean 'rdrop'"),
        ("subtasks.s2t.ctc=1", "subtasks.s2t.ctc.weight: .*less than 1"),
        ("subtasks.s2t.transcript_ctc.layer=3", "transcript_ctc needs a layer from 1 to 2"),
        ("subtasks.s2t.shuffle_words=1", "needs a method that reads and aligns"),
    ],
)
def test_mistakes_are_named(overrides, message):
    settings = {"model": toy.S2T, "subtasks": {"s2t": {"seconds": 1}}, "max_updates": 1}
    with pytest.raises(UserError, match=message):
        TrainConfig.load(None, overrides.split(), settings)


def test_an_objective_can_be_used_twice_under_names_of_its_own():
    noisy = {"type": "t2t", "tokens": 5, "noise": "replace"}
    subtasks = Subtasks.check({"noisy": noisy, "t2t": {"tokens": 9}, "s2t": {"seconds": 1}}, "yaml")
    assert [(name, type(each)) for name, each in subtasks.active.items()] == [
        ("s2t", S2t),
        ("noisy", T2t),
        ("t2t", T2t),
    ]


def test_overrides_keep_a_short_weight_and_remove_a_subtask_of_any_name(tmp_path):
    subtasks = {"s2t": {"seconds": 1, "transcript_ctc": 2}, "mine": {"type": "s2t", "seconds": 2}}
    settings = {"model": toy.S2T, "subtasks": subtasks, "max_updates": 1}
    (tmp_path / "train.yaml").write_text(json.dumps(settings))
    overrides = ["subtasks.mine=null", "subtasks.s2t.transcript_ctc.layer=1"]
    (objective,) = TrainConfig.load(tmp_path / "train.yaml", overrides).subtasks.active.values()
    assert objective.auxiliaries == {"transcript_ctc": TranscriptCtc(weight=2, layer=1)}


def test_an_override_changes_one_setting_of_a_short_or_a_full_form():
    s2t = {"seconds": 1, "specaugment": "sm", "transcript_ctc": {"units": "phonemes", "layer": 1}}
    model = toy.S2T | {"encoder": {"layer_type": "conformer"}}
    overrides = [
        "subtasks.s2t.transcript_ctc=0.5",
        "subtasks.s2t.specaugment.time_masks=7",
        "model.encoder.layer_type.kernel=5",
    ]
    config = TrainConfig.load(
        None, overrides, {"model": model, "subtasks": {"s2t": s2t}, "max_updates": 1}
    )
    objective, layer_type = config.subtasks.active["s2t"], config.model.encoder.layer_type
    assert objective.transcript_ctc == TranscriptCtc(weight=0.5, units="phonemes", layer=1)
    assert (objective.specaugment.time_masks, objective.specaugment.time_width) == (7, 70)
    assert (layer_type.type, layer_type.kernel) == ("conformer", 5)
