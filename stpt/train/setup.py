"""What ESPnet's hooks share within one process."""

import argparse
from dataclasses import dataclass
from typing import ClassVar

import torch

from stpt.train.experiment import Experiment
from stpt.train.ranks import Ranks
from stpt.train.runtime import Runtime
from stpt.train.spec import RunSpec


@dataclass
class Setup:
    """The hooks get only `args`, which ESPnet saves as YAML; so this is kept beside them."""

    args: argparse.Namespace
    experiment: Experiment
    runtime: Runtime
    ranks: Ranks

    _latest: ClassVar["Setup | None"] = None

    @classmethod
    def of(cls, args: argparse.Namespace) -> "Setup":
        if cls._latest is None or cls._latest.args is not args:
            experiment = Experiment(RunSpec.model_validate(args.run))
            device = torch.device("cuda" if args.ngpu else "cpu")
            cls._latest = cls(
                args, experiment, Runtime.resolve(experiment.config.runtime, device), Ranks()
            )
        return cls._latest
