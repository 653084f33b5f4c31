"""The ESPnet task: it seeds, joins the process group, saves `config.yaml` and runs the trainer."""

import argparse
import os
from pathlib import Path
from typing import Any

import torch
from espnet2.tasks.abs_task import AbsTask
from espnet2.train.distributed_utils import DistributedOption
from torch import nn

from stpt.components.model import Model
from stpt.core.errors import UserError
from stpt.core.settings import read_settings
from stpt.methods.folder import check_weights
from stpt.methods.method import Method
from stpt.text.vocabulary import Vocabulary
from stpt.train.checkpoint import read_checkpoint
from stpt.train.experiment import Experiment
from stpt.train.job import CONFIG
from stpt.train.loader import UpdateFactory, ValidationFactory
from stpt.train.optimiser import FlatAdamW
from stpt.train.state import TrainerState
from stpt.train.trainer import PackedTrainer


class TaskArguments(argparse.Namespace):
    """ESPnet saves `vars(args)` as `config.yaml`, so only the options that act are set there. It
    still reads the rest, such as `max_epoch`, and gets their defaults. Its hooks are given nothing
    but `args`, so that also carries their state, in a slot that `vars` does not show."""

    __slots__ = ("defaults", "state")

    def __init__(self, defaults: dict[str, Any], state: TrainerState, **acting: Any) -> None:
        super().__init__(**acting)
        self.defaults, self.state = defaults, state

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__ or name not in self.defaults:
            raise AttributeError(name)
        return self.defaults[name]


class SpeechTextTask(AbsTask):
    trainer = PackedTrainer

    @classmethod
    def train(cls, experiment: Experiment, gpu: bool) -> None:
        """Trains as one rank. `WORLD_SIZE`, `RANK` and their kin describe the others."""
        unused = {"multiprocessing_distributed": False, "num_att_plot": 0}
        defaults = cls.get_parser().parse_args([])
        args = TaskArguments(
            vars(defaults) | unused,
            TrainerState(experiment, torch.device("cuda" if gpu else "cpu")),
            output_dir=str(experiment.folder),
            seed=experiment.config.seed,
            ngpu=int(gpu),
            dist_backend="nccl" if gpu else "gloo",
            cudnn_deterministic=False,
            run=experiment.job.to_dict(),
        )
        # ESPnet's defaults would make every collective block the host, and print NCCL's diary.
        os.environ.setdefault("NCCL_BLOCKING_WAIT", "0")
        os.environ.setdefault("NCCL_DEBUG", "WARN")
        cls.main(args)

    @classmethod
    def add_task_arguments(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--run", help="a stpt.train.job.TrainingJob, as a mapping")

    @classmethod
    def build_model(cls, args: argparse.Namespace) -> Model:
        """From a saved `config.yaml`, it has fresh weights."""
        if isinstance(args, TaskArguments):
            return args.state.experiment.build_model()
        config = Method.check(args.run["config"]["model"], CONFIG, stored=True)
        return config.build(Vocabulary.load(Path(args.output_dir)))

    @classmethod
    def build_model_from_file(
        cls,
        config_file: Path | str | None = None,
        model_file: Path | str | None = None,
        device: str = "cpu",
    ) -> tuple[Model, argparse.Namespace]:
        """`model_file` is an experiment's checkpoint, snapshot or averaged weights. ESPnet's own
        version cannot read safetensors, and would leave missing weights random."""
        if config_file is None:
            parents = Path(model_file or "").absolute().parents[:2]
            config_file = next((p / CONFIG for p in parents if (p / CONFIG).exists()), None)
        if config_file is None:
            raise UserError(f"there is no {CONFIG} beside {model_file}; give its config_file")
        stored = read_settings(Path(config_file))
        args = argparse.Namespace(**stored | {"output_dir": str(Path(config_file).parent)})
        model = cls.build_model(args)
        if model_file is not None:
            weights = read_checkpoint(Path(model_file))[0]
            check_weights(model, weights, None, Path(model_file))
            model.load_state_dict(weights)
        return model.to(device), args

    @classmethod
    def build_optimizers(cls, args: argparse.Namespace, model: nn.Module) -> list[FlatAdamW]:
        config = args.state.experiment.config
        return [FlatAdamW(model, config.optim, config.parameter_groups)]

    @classmethod
    def build_iter_factory(
        cls,
        args: argparse.Namespace,
        distributed_option: DistributedOption,
        mode: str,
        kwargs: dict[str, Any] | None = None,
    ) -> UpdateFactory | ValidationFactory:
        experiment, runtime, share = (
            args.state.experiment,
            args.state.runtime,
            args.state.ranks.share,
        )
        if mode == "train":
            return UpdateFactory(experiment.feeds, experiment.total_updates, runtime, share)
        return ValidationFactory(experiment.valid_feeds, runtime, share)

    # The rest configure ESPnet's own data loading, which the factories above replace.

    @classmethod
    def build_collate_fn(cls, args: argparse.Namespace, train: bool) -> None:
        return None

    @classmethod
    def build_preprocess_fn(cls, args: argparse.Namespace, train: bool) -> None:
        return None

    @classmethod
    def required_data_names(cls, train: bool = True, inference: bool = False) -> tuple[str, ...]:
        return ()

    @classmethod
    def optional_data_names(cls, train: bool = True, inference: bool = False) -> tuple[str, ...]:
        return ()
