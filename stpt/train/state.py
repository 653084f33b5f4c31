"""What ESPnet's hooks share within one process. Its trainers are never instantiated, so this is
passed to them as their `options`."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from stpt.train.experiment import Experiment
from stpt.train.optimiser import FlatAdamW
from stpt.train.precision import prefers_bf16
from stpt.train.ranks import Ranks
from stpt.train.runtime import Runtime
from stpt.train.saver import Saver


@dataclass
class TrainerState:
    experiment: Experiment
    device: torch.device

    # These wait until ESPnet has chosen the GPU and joined the process group.

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks()

    @cached_property
    def runtime(self) -> Runtime:
        prefer_bf16 = self.device.type == "cpu" and prefers_bf16(self.experiment, self.ranks)
        return Runtime.resolve(self.experiment.config.runtime, self.device, prefer_bf16)

    @cached_property
    def saver(self) -> Saver:
        return Saver(self.experiment.folder)

    @cached_property
    def skipped_in_a_row(self) -> Tensor:
        return torch.zeros((), device=self.device)

    def save(self, model: nn.Module, optimiser: FlatAdamW) -> None:
        if self.ranks.is_first:
            self.saver.save(self.experiment.progress, model.state_dict(), optimiser.tensors())
