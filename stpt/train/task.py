"""The ESPnet task: it seeds, joins the process group, saves `config.yaml` and runs the trainer."""

import argparse
import os
from typing import Any

import torch
from espnet2.tasks.abs_task import AbsTask

from stpt.models.base import Model
from stpt.train.experiment import Experiment
from stpt.train.loader import UpdateFactory, ValidationFactory
from stpt.train.optimiser import FlatAdamW
from stpt.train.setup import Setup
from stpt.train.trainer import PackedTrainer


class SpeechTextTask(AbsTask):
    trainer = PackedTrainer

    @classmethod
    def train(cls, experiment: Experiment, gpu: bool) -> None:
        """Trains as one rank. `WORLD_SIZE`, `RANK` and their kin describe the others."""
        spec = experiment.spec
        Setup.current = Setup(experiment, torch.device("cuda" if gpu else "cpu"))
        options = {
            "output_dir": spec.folder,
            "seed": spec.config.seed,
            "ngpu": int(gpu),
            "multiprocessing_distributed": "false",
            "dist_backend": "nccl" if gpu else "gloo",
            "cudnn_deterministic": "false",
            "num_att_plot": 0,
        }
        args = cls.get_parser().parse_args([f"--{key}={value}" for key, value in options.items()])
        args.run = spec.model_dump(mode="json")
        # ESPnet's defaults would make every collective block the host, and print NCCL's diary.
        os.environ.setdefault("NCCL_BLOCKING_WAIT", "0")
        os.environ.setdefault("NCCL_DEBUG", "WARN")
        cls.main(args)

    @classmethod
    def add_task_arguments(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--run", help="a stpt.train.job.TrainingJob, as a mapping")

    @classmethod
    def build_model(cls, args: argparse.Namespace) -> Model:
        return Setup.current.experiment.build_model()

    @classmethod
    def build_optimizers(cls, args: argparse.Namespace, model: Model) -> list[FlatAdamW]:
        return [FlatAdamW(model, Setup.current.experiment.config.optim)]

    @classmethod
    def build_iter_factory(
        cls, args: argparse.Namespace, mode: str, **_: Any
    ) -> UpdateFactory | ValidationFactory:
        setup = Setup.current
        experiment, runtime, share = setup.experiment, setup.runtime, setup.ranks.share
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
