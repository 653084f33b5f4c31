"""Computes single updates of each kind of run, to compare ways of computing them."""

from dataclasses import replace

import pytest
import torch
import toy

from stpt.nn.transfer import TensorBuffer
from stpt.train.experiment import Experiment
from stpt.train.feed import Share
from stpt.train.loader import UpdateFactory
from stpt.train.meter import Meter
from stpt.train.ranks import Ranks
from stpt.train.runtime import Runtime
from stpt.train.step import accumulate_gradient

RUNS = {
    "joint": (toy.STPT, toy.JOINT),
    "fine-tuning": (toy.STPT, toy.FINE_TUNING),
    "mixup": (toy.STEMM, {"mixup": {"seconds": 5, "ratio": 0.5}}),
    "contrastive": (toy.STPT, {"ssl": {"seconds": 5, "min_seconds": 0, "loss": "contrastive"}}),
    "s2t": (toy.S2T, {"s2t": {"seconds": 6, "specaugment": "ld", "label_smoothing": 0.1}}),
    "conformer": (toy.S2T | {"encoder": {"layer_type": "conformer"}}, {"s2t": {"seconds": 6}}),
    "phoneme mixing": (toy.STPT, {"mixup": {"seconds": 5, "ratio": 0.5}}),
}
each_run = pytest.mark.parametrize("run", RUNS)


class Stepper:
    """The trainer's own loader and step, one update at a time."""

    def __init__(self, prepared, folder, run, overrides="", device="cpu", dropout=False):
        model, subtasks = RUNS[run]
        model = model if dropout else model | toy.NO_DROPOUT
        experiment = Experiment(toy.spec(prepared, folder, model, subtasks, overrides))
        self.config = experiment.config
        self.runtime = Runtime.resolve(
            self.config.runtime, torch.device("cuda" if device == "cuda" else "cpu")
        )
        self.runtime = replace(self.runtime, device=torch.device(device))
        torch.manual_seed(0)
        self.model = experiment.build_model().to(device)
        self.factory = UpdateFactory(experiment.feeds, 100, self.runtime, Share())
        self.factory.plan_batches(lambda feed: feed.objective.budget)

    def batches(self, update):
        return TensorBuffer(self.factory.batches(update)).to(self.runtime.device)

    def accumulate(self, batches):
        meter = Meter()
        accumulate_gradient(self.model, batches, self.config, self.runtime, Ranks(), meter)
        return meter

    def gradient(self, update):
        self.model.zero_grad()
        stats = self.accumulate(self.batches(update)).read(Ranks())
        parts = [p.grad.flatten().cpu() for p in self.model.parameters() if p.grad is not None]
        return torch.cat(parts), {key: v for key, v in stats.items() if key.endswith("/loss")}


def assert_same_update(fast, plain, tolerance):
    for update in range(2):
        (gradient, losses), (expected, plain_losses) = fast.gradient(update), plain.gradient(update)
        assert losses == pytest.approx(plain_losses, rel=tolerance)
        assert (gradient - expected).norm() < tolerance * expected.norm()
