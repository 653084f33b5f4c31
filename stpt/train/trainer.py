"""The training loop of every method."""

import argparse
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import torch
from espnet2.train.trainer import Trainer
from torch._dynamo.exc import TorchDynamoException

from stpt.core.errors import Interrupted, UserError
from stpt.core.outputs import log_notes, write_notes
from stpt.models.base import Model
from stpt.nn.device import autocast
from stpt.train import checkpoint
from stpt.train.compiling import stop_compiling
from stpt.train.feed import Feed
from stpt.train.journal import Journal
from stpt.train.loader import Packs, UpdateFactory, ValidationFactory
from stpt.train.memory import fit_pack_limit, rehearse
from stpt.train.meter import Meter
from stpt.train.optimiser import FlatAdamW, learning_rate
from stpt.train.saver import Saver
from stpt.train.setup import Setup
from stpt.train.step import accumulate_gradient, gradient_stats, naming_pack, seed_dropout
from stpt.train.stopping import stop_requested

log = logging.getLogger(__name__)

_MAX_SKIPPED_IN_A_ROW = 20
_COLLAPSED_PERPLEXITY = 3.0
_LEAST_AUDIO_GAIN = 0.02
"""Nats a token by which the right audio must beat the wrong audio."""


class _Run:
    """The state of the loop. ESPnet's trainers are never instantiated, so it is passed along."""

    def __init__(self, model: Model, optimiser: FlatAdamW, setup: Setup) -> None:
        self.model, self.optimiser = model, optimiser
        self.experiment, self.runtime, self.ranks = setup.experiment, setup.runtime, setup.ranks
        self.config, self.progress = self.experiment.config, self.experiment.progress
        self.journal: Journal | None = None
        self.meter = Meter()
        self.skipped_in_a_row = torch.zeros((), device=self.runtime.device)
        self.thawing = [
            (parameter, update)
            for part, update in self.config.frozen_until.items()
            for parameter in model.get_submodule(part).parameters()
            if parameter.requires_grad
        ]
        self.saver = Saver(self.experiment.folder)
        self.start_interval()

    def start_interval(self) -> None:
        self.interval_start = (time.perf_counter(), self.progress.update)
        self.audio_seconds = self.tokens = self.waited = 0.0

    def save(self) -> None:
        if self.ranks.is_first:
            self.saver.save(self.progress, self.model.state_dict(), self.optimiser.tensors())


class PackedTrainer(Trainer):
    @classmethod
    def build_options(cls, args: argparse.Namespace) -> Setup:
        return Setup.current

    @classmethod
    def run(
        cls,
        model: Model,
        optimizers: Sequence[FlatAdamW],
        train_iter_factory: UpdateFactory,
        valid_iter_factory: ValidationFactory,
        trainer_options: Setup,
        **_: Any,
    ) -> None:
        run = _Run(model, optimizers[0], trainer_options)
        cls._begin(run)
        cls._prepare_device(run, train_iter_factory)
        updates = train_iter_factory.build_iter(run.progress.update)
        try:
            while not run.experiment.is_finished:
                cls.train_one_epoch(run, updates)
                run.progress.add_snapshot(cls.validate_one_epoch(run, valid_iter_factory))
                run.save()
            run.saver.wait()
        finally:
            updates.close()  # Its workers ignore the signal that would end them at exit.
            run.saver.close()
            if run.journal:
                run.journal.close()

    @classmethod
    def train_one_epoch(cls, run: _Run, updates: Iterator[Packs]) -> None:
        """Trains up to the next validation."""
        config, progress, total = run.config, run.progress, run.experiment.total_updates
        interval = config.valid_every or run.experiment.updates_per_epoch
        last = min(total, (progress.update // interval + 1) * interval)
        run.model.train()
        run.start_interval()
        while progress.update < last:
            if run.ranks.sum([stop_requested()])[0]:
                run.save()
                run.saver.wait()
                run.ranks.sum([0])  # No rank leaves before the checkpoint is whole.
                raise Interrupted(f"stopped at update {progress.update}; run again to resume")
            if run.saver.is_overdue(config.runtime.save_minutes):
                run.save()
            asked = time.perf_counter()
            packs = next(updates)
            run.waited += time.perf_counter() - asked
            cls._update(run, packs)
            if progress.update % config.runtime.log_every == 0 or progress.update == last:
                cls._log(run)

    @classmethod
    @torch.no_grad()
    def validate_one_epoch(cls, run: _Run, factory: ValidationFactory) -> float:
        """Returns the dev loss of the first subtask."""
        run.model.eval()
        meter = Meter()
        # Dev packs have no fixed shape, and would each be compiled anew.
        with (
            torch.compiler.set_stance("force_eager"),
            autocast(run.runtime.device, run.runtime.bf16),
            closing(factory.build_iter(0)) as batches,
        ):
            for (name, pack), *control in batches:
                with naming_pack(name, pack):
                    _, stats, count = run.model(**{name: pack})
                    meter.add(stats, count)
                    for _, swapped in control:
                        gain = run.model(s2t=swapped)[1]["s2t/loss"] - stats["s2t/loss"]
                        meter.add({"s2t/audio_gain": gain}, count)
        values = meter.read(run.ranks)
        if run.journal and values:
            settled = run.progress.update > run.config.optim.warmup
            run.journal.validation(run.progress.update, values, _diagnose(values) * settled)
        loss = values[f"{next(iter(factory.feeds))}/loss"] if values else -run.progress.update
        return loss if math.isfinite(loss) else 1e30

    @staticmethod
    def _begin(run: _Run) -> None:
        experiment, folder = run.experiment, run.experiment.folder
        if run.progress.update:
            weights, state = checkpoint.read_checkpoint(folder)
            run.model.load_state_dict(weights)
            run.optimiser.restore(state)
            log.info("resuming at update %d", run.progress.update)
        if run.ranks.is_first:
            experiment.vocabulary.save(folder)
            write_notes(folder, (n for feed in experiment.feeds.values() for n in feed.notes()))
            log_notes(folder)
            log.info(
                "%.2fM parameters; %d updates an epoch; %d × (%s)",
                sum(parameter.numel() for parameter in run.model.parameters()) / 1e6,
                experiment.updates_per_epoch,
                run.ranks.share.world,
                run.runtime,
            )
            run.journal = Journal(folder, run.progress.update, experiment.total_updates)

    @staticmethod
    def _prepare_device(run: _Run, factory: UpdateFactory) -> None:
        model, runtime = run.model, run.runtime

        def fitted(feed: Feed) -> float:
            memory = torch.cuda.get_device_properties(runtime.device).total_memory
            return fit_pack_limit(model, feed, runtime, memory)

        factory.plan_packs(fitted)
        runtime.accelerate(model)
        if runtime.device.type == "cuda":
            for name, feed in factory.feeds.items():
                try:
                    rehearse(model, feed, runtime, factory.limits[name])
                except TorchDynamoException as error:
                    stop_compiling(error)
                    rehearse(model, feed, runtime, factory.limits[name])
            run.optimiser.gradient.zero_()

    @staticmethod
    def _update(run: _Run, packs: Packs) -> None:
        config, progress = run.config, run.progress
        for parameter, update in run.thawing:
            parameter.requires_grad_(progress.update >= update)
        progress.update += 1
        seed_dropout(run.runtime.device, config.seed, progress.update, run.ranks.share.rank)
        accumulate_gradient(run.model, packs, config, run.runtime, run.ranks, run.meter)
        run.ranks.sum_in_place(run.optimiser.gradient)
        lr = learning_rate(config.optim, progress.update, run.experiment.total_updates)
        stats = gradient_stats(run.optimiser.apply(lr))
        run.meter.add(stats, 1)
        run.skipped_in_a_row = (run.skipped_in_a_row + 1) * stats["skipped"]
        run.audio_seconds += sum(pack.seconds for _, pack in packs)
        run.tokens += sum(pack.target.count for _, pack in packs if hasattr(pack, "target"))
        if run.journal:
            run.journal.advance()

    @staticmethod
    def _log(run: _Run) -> None:
        values, update = run.meter.read(run.ranks), run.progress.update
        started, first_update = run.interval_start
        elapsed, updates = time.perf_counter() - started, update - first_update
        audio_seconds, tokens = run.ranks.sum([run.audio_seconds, run.tokens])
        values |= {
            "skipped": round(values["skipped"] * updates),
            "lr": run.optimiser.param_groups[0]["lr"],
            "seconds_per_update": elapsed / updates,
            "share_waiting_for_data": run.waited / elapsed,
            "audio_seconds_per_second": audio_seconds / elapsed,
            "tokens_per_second": tokens / elapsed,
        }
        if run.journal:
            run.journal.training(update, values)
        if (skipped := int(run.skipped_in_a_row)) >= _MAX_SKIPPED_IN_A_ROW:
            raise UserError(
                f"the last {skipped} gradients up to update {update} were not finite; "
                "lower optim.lr or lengthen optim.warmup"
            )
        run.start_interval()


def _diagnose(values: dict[str, float]) -> list[str]:
    warnings = []
    if (perplexity := values.get("ssl/perplexity", math.inf)) < _COLLAPSED_PERPLEXITY:
        warnings.append(f"SSL has collapsed to about {perplexity:.1f} phonemes; give S2P more data")
    if values.get("s2t/audio_gain", math.inf) < _LEAST_AUDIO_GAIN:
        warnings.append("the decoder ignores the audio: the wrong audio gives the same dev loss")
    return warnings
