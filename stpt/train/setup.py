"""What ESPnet's hooks share within one process."""

from functools import cached_property
from typing import ClassVar

import torch

from stpt.train.experiment import Experiment
from stpt.train.ranks import Ranks
from stpt.train.runtime import Runtime


class Setup:
    """The hooks get only `args`, which ESPnet saves as YAML; so this is kept beside them."""

    current: ClassVar["Setup"]

    def __init__(self, experiment: Experiment, device: torch.device) -> None:
        self.experiment, self._device = experiment, device

    # These two wait until ESPnet has chosen the GPU and joined the process group.

    @cached_property
    def runtime(self) -> Runtime:
        return Runtime.resolve(self.experiment.config.runtime, self._device)

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks()
