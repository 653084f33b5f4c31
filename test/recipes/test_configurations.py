"""Every shipped configuration builds at its full size and takes an update."""

import pytest
import torch
import toy

from stpt.components.wav2vec_encoder import WAV2VEC2_BASE
from stpt.core.recipes import ROOT
from stpt.core.settings import merge
from stpt.train.config import TrainConfig
from stpt.train.experiment import Experiment
from stpt.train.feed import Share
from stpt.train.meter import Meter
from stpt.train.optimiser import FlatAdamW
from stpt.train.ranks import Ranks
from stpt.train.runtime import Runtime
from stpt.train.step import accumulate_gradient

PATHS = sorted(ROOT.glob("egs2/*/*/conf/**/train*.yaml"))


@pytest.mark.parametrize("path", PATHS, ids=lambda path: str(path.relative_to(ROOT / "egs2")))
def test_takes_an_update(prepared, in_subwords, tmp_path, path):
    settings = TrainConfig.load(path, defaults={"model": {"method": "s2t"}}).to_dict()
    for subtask in settings["subtasks"].values():
        subtask |= {"seconds": 0.5, "min_seconds": 0} if "seconds" in subtask else {"tokens": 10}
    if "s2t" in settings["subtasks"]:  # The toy corpus is for translation.
        settings["subtasks"]["s2t"]["shuffle_words"] = 0
    if settings["wav2vec"]:  # Its architecture, without the download.
        base = WAV2VEC2_BASE.to_dict()
        settings = merge(settings, {"wav2vec": None, "model": {"speech_encoder": base}})
    config = TrainConfig.check(settings, str(path))
    root = in_subwords if config.model.method == "stemm" else prepared
    spec = toy.spec(root, tmp_path, valid=[], text_only=["train"])
    experiment = Experiment(spec.model_copy(update={"config": config}))
    model = experiment.build_model()
    optimiser = FlatAdamW(model, config.optim, config.parameter_groups)
    batches = [
        (name, batch)
        for name, feed in experiment.feeds.items()
        for batch in feed.batches(0, Share())
    ]
    runtime = Runtime.resolve(config.runtime, torch.device("cpu"))
    accumulate_gradient(model, batches, config, runtime, Ranks(), Meter())
    before = optimiser.weights[-100_000:].clone()
    assert 0 < optimiser.apply(1e-3) < torch.inf
    assert not torch.equal(before, optimiser.weights[-100_000:])
