"""The training loop of every method, behind the hooks of ESPnet's `Trainer`.

An "epoch" is the updates between two validations. The learning rate is a function of the update's
number, and bf16 needs no scaling, so the hooks get no scheduler and no scaler.
"""

import argparse
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing

import torch
from espnet2.train.distributed_utils import DistributedOption
from espnet2.train.reporter import Reporter, SubReporter
from espnet2.train.trainer import Trainer
from torch._dynamo.exc import TorchDynamoException

from stpt.components.model import Model
from stpt.core.errors import Interrupted, UserError
from stpt.core.outputs import log_notes, write_notes
from stpt.nn.device import autocast
from stpt.train.checkpoint import read_checkpoint
from stpt.train.compiling import stop_compiling
from stpt.train.experiment import Experiment
from stpt.train.feed import Feed
from stpt.train.journal import Journal
from stpt.train.loader import Batches, UpdateFactory, ValidationFactory
from stpt.train.memory import fit_batch_limit, rehearse
from stpt.train.meter import Interval, Meter
from stpt.train.optimiser import FlatAdamW, learning_rate
from stpt.train.progress import CHECKPOINT
from stpt.train.state import TrainerState
from stpt.train.step import accumulate_gradient, gradient_stats, naming_batch, seed_dropout
from stpt.train.stopping import stop_requested

log = logging.getLogger(__name__)

_MAX_SKIPPED_IN_A_ROW = 20


class PackedTrainer(Trainer):
    @classmethod
    def build_options(cls, args: argparse.Namespace) -> TrainerState:
        return args.state

    @classmethod
    def run(
        cls,
        model: Model,
        optimizers: Sequence[FlatAdamW],
        schedulers: Sequence[None],
        train_iter_factory: UpdateFactory,
        valid_iter_factory: ValidationFactory,
        plot_attention_iter_factory: None,
        trainer_options: TrainerState,
        distributed_option: DistributedOption,
    ) -> None:
        state, (optimiser,), reporter = trainer_options, optimizers, Reporter()
        progress, shared = state.experiment.progress, (state, distributed_option)
        with ExitStack() as stack:
            journal = _begin(model, optimiser, state)
            stack.callback(state.saver.close)
            if journal:
                stack.callback(journal.close)
            _prepare_device(model, optimiser, train_iter_factory)
            # Its workers ignore the signal that would end them at exit.
            updates = stack.enter_context(closing(train_iter_factory.build_iter(progress.update)))
            while not state.experiment.is_finished:
                reporter.set_epoch(reporter.get_epoch() + 1)
                with reporter.observe("train") as report:
                    cls.train_one_epoch(
                        model, updates, optimizers, schedulers, None, report, journal, *shared
                    )
                with (
                    reporter.observe("valid") as report,
                    closing(valid_iter_factory.build_iter(0)) as dev,
                ):
                    cls.validate_one_epoch(model, dev, report, *shared)
                progress.add_snapshot(_judge(reporter, journal, state.experiment))
                state.save(model, optimiser)
            state.saver.wait()

    @classmethod
    def train_one_epoch(
        cls,
        model: Model,
        iterator: Iterator[Batches],
        optimizers: Sequence[FlatAdamW],
        schedulers: Sequence[None],
        scaler: None,
        reporter: SubReporter,
        summary_writer: Journal | None,
        options: TrainerState,
        distributed_option: DistributedOption,
    ) -> bool:
        """Returns whether every update was skipped."""
        (optimiser,), experiment, ranks = optimizers, options.experiment, options.ranks
        config, progress = experiment.config, experiment.progress
        first, length = progress.update, config.valid_every or experiment.updates_per_epoch
        last = min(experiment.total_updates, (first // length + 1) * length)
        model.train()
        interval = Interval()
        while progress.update < last:
            if ranks.sum([stop_requested()])[0]:
                options.save(model, optimiser)
                options.saver.wait()
                ranks.sum([0])  # No rank leaves before the checkpoint is whole.
                raise Interrupted(f"stopped at update {progress.update}; run again to resume")
            if options.saver.is_overdue(config.runtime.save_minutes):
                options.save(model, optimiser)
            lr = take_update(
                model, optimiser, interval.next_update(iterator), options, interval.meter
            )
            if summary_writer:
                summary_writer.advance()
            if progress.update % config.runtime.log_every == 0 or progress.update == last:
                values = interval.read(ranks) | {"lr": lr}
                reporter.register(values, interval.updates)
                reporter.next()
                if summary_writer:
                    summary_writer.training(progress.update, values)
                if (skipped := int(options.skipped_in_a_row)) >= _MAX_SKIPPED_IN_A_ROW:
                    raise UserError(
                        f"the last {skipped} gradients up to update {progress.update} were not "
                        "finite; lower optim.lr or lengthen optim.warmup"
                    )
                interval = Interval()
        return int(options.skipped_in_a_row) >= last - first

    @classmethod
    @torch.no_grad()
    def validate_one_epoch(
        cls,
        model: Model,
        iterator: Iterable[Batches],
        reporter: SubReporter,
        options: TrainerState,
        distributed_option: DistributedOption,
    ) -> None:
        model.eval()
        meter, runtime = Meter(), options.runtime
        # Dev batches have no fixed shape, and would each be compiled anew.
        with torch.compiler.set_stance("force_eager"), autocast(runtime.device, runtime.bf16):
            for (name, batch), *controls in iterator:
                with naming_batch(name, batch):
                    _, stats, count = model(**{name: batch})
                    meter.add(stats, count)
                    for key, control in controls:
                        rise = model(**{name: control})[1][f"{name}/loss"] - stats[f"{name}/loss"]
                        meter.add({f"{name}/{key}": rise}, count)
        reporter.register(meter.read(options.ranks))
        reporter.next()


def take_update(
    model: Model, optimiser: FlatAdamW, batches: Batches, state: TrainerState, meter: Meter
) -> float:
    """Returns its learning rate."""
    config, progress = state.experiment.config, state.experiment.progress
    progress.update += 1
    optimiser.begin_update(progress.update)
    seed_dropout(state.device, config.seed, progress.update, state.ranks.share.rank)
    accumulate_gradient(model, batches, config, state.runtime, state.ranks, meter)
    state.ranks.sum_in_place(optimiser.gradient)
    lr = learning_rate(config.optim, progress.update, state.experiment.total_updates)
    stats = gradient_stats(optimiser.apply(lr, state.ranks))
    meter.add(stats, 1)
    state.skipped_in_a_row.add_(1).mul_(stats["skipped"])
    return lr


def _begin(model: Model, optimiser: FlatAdamW, state: TrainerState) -> Journal | None:
    """Restores the checkpoint, if there is one. Only the first rank keeps a journal."""
    experiment, folder = state.experiment, state.experiment.folder
    if update := experiment.progress.update:
        weights, moments = read_checkpoint(folder / CHECKPOINT)
        model.load_state_dict(weights)
        optimiser.restore(moments)
        log.info("resuming at update %d", update)
    if not state.ranks.is_first:
        return None
    experiment.vocabulary.save(folder)
    write_notes(folder, (note for feed in experiment.feeds.values() for note in feed.notes()))
    log_notes(folder)
    log.info(
        "%.2fM parameters; %d updates an epoch; %d × (%s)",
        sum(parameter.numel() for parameter in model.parameters()) / 1e6,
        experiment.updates_per_epoch,
        state.ranks.share.world,
        state.runtime,
    )
    return Journal(folder, update, experiment.total_updates)


def _prepare_device(model: Model, optimiser: FlatAdamW, factory: UpdateFactory) -> None:
    runtime = factory.runtime

    def fitted(feed: Feed) -> float:
        memory = torch.cuda.get_device_properties(runtime.device).total_memory
        return fit_batch_limit(model, feed, runtime, memory)

    buffers = [buffer.clone() for buffer in model.buffers()]
    optimiser.begin_update(factory.total)  # The last one thaws the most, and needs most memory.
    factory.plan_batches(fitted)
    runtime.accelerate(model)
    if runtime.device.type == "cuda":
        for name, feed in factory.feeds.items():
            try:
                rehearse(model, feed, runtime, factory.limits[name])
            except TorchDynamoException as error:
                stop_compiling(error)
                rehearse(model, feed, runtime, factory.limits[name])
        optimiser.gradient.zero_()
        for buffer, before in zip(model.buffers(), buffers, strict=True):
            buffer.copy_(before)  # Trial batches must leave no trace in a BatchNorm's statistics.


def _judge(reporter: Reporter, journal: Journal | None, experiment: Experiment) -> float:
    """Records the latest validation, and returns the loss that ranks its snapshot."""
    update, feeds = experiment.progress.update, experiment.valid_feeds
    if not feeds:
        return -update
    keys = (key for key in reporter.get_keys2("valid") if "/" in key)
    values = {key: float(reporter.get_value("valid", key)) for key in keys}
    warnings = []
    for name, feed in feeds.items() if update > experiment.config.optim.warmup else ():
        own = {k.partition("/")[2]: v for k, v in values.items() if k.startswith(f"{name}/")}
        warnings += feed.objective.diagnose(own)
    if journal:
        journal.validation(update, values, warnings)
    loss = values[f"{next(iter(feeds))}/loss"]
    return loss if math.isfinite(loss) else 1e30
