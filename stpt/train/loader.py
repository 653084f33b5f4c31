"""ESPnet iterator factories that deliver whole updates, made ahead in worker processes."""

import signal
import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any

import torch
from espnet2.iterators.abs_iter_factory import AbsIterFactory
from torch.utils.data import DataLoader, Dataset

from stpt.audio.reading import RATE
from stpt.core.errors import UserError
from stpt.nn.transfer import TensorBuffer
from stpt.objectives.batch import Batch
from stpt.train.feed import Feed, Share
from stpt.train.runtime import Runtime
from stpt.train.stopping import STOP_SIGNALS

type Batches = list[tuple[str, Batch]]

_VALID_SECONDS, _VALID_TOKENS = 120, 8192


class _Buffers(Dataset[TensorBuffer[Batches] | UserError]):
    def __init__(self, make: Callable[[int], Batches]) -> None:
        self.make = make

    def __getitem__(self, number: int) -> TensorBuffer[Batches] | UserError:
        try:
            return TensorBuffer(self.make(number))
        except UserError as error:
            return error  # Raised in a worker, it would come back wrapped in a traceback.


def _ignore_stop_signals(worker: int) -> None:
    """Slurm signals every process of a job; workers must outlive the trainer's last update."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _unchanged(buffer: Any) -> Any:
    return buffer


def _load(
    make: Callable[[int], Batches], numbers: Sequence[int], runtime: Runtime
) -> Generator[Batches]:
    loader = DataLoader(
        _Buffers(make),
        batch_size=None,
        sampler=numbers,
        num_workers=runtime.workers,
        collate_fn=_unchanged,
        pin_memory=runtime.device.type == "cuda",
        worker_init_fn=_ignore_stop_signals,
        generator=torch.Generator(),
        # A rank that was spawned would spawn its workers too, copying every index into each.
        multiprocessing_context="fork" if runtime.workers and sys.platform == "linux" else None,
    )
    # Callers must close this generator: a worker that is left running would block the exit.
    buffers = iter(loader)
    try:
        for buffer in buffers:
            if isinstance(buffer, UserError):
                raise buffer
            yield buffer.to(runtime.device)
    finally:
        del buffers  # This ends the workers, even while a traceback holds this frame.


class UpdateFactory(AbsIterFactory):
    def __init__(self, feeds: dict[str, Feed], total: int, runtime: Runtime, share: Share) -> None:
        self.feeds, self.total, self.runtime, self.share = feeds, total, runtime, share
        self.limits: dict[str, float] = {}

    def plan_batches(self, fitted: Callable[[Feed], float]) -> None:
        """`fitted` gives the limit of a feed for which the runtime sets none."""
        for name, feed in self.feeds.items():
            self.limits[name] = self.runtime.batch_limit(feed) or fitted(feed)
            if features := feed.context.features:
                self.limits[name] = min(self.limits[name], RATE * features.max_batch_seconds)
            feed.plan_batches(self.limits[name], self.share.world, fixed=self.runtime.compile)

    def build_iter(self, epoch: int, shuffle: bool | None = None) -> Generator[Batches]:
        """Every update from number `epoch` on. Subtasks finish their epochs at different times,
        so the stream has no epoch boundaries of its own."""
        return _load(self.batches, range(epoch, self.total), self.runtime)

    def batches(self, update: int) -> Batches:
        return [
            (name, batch)
            for name, feed in self.feeds.items()
            for batch in feed.batches(update, self.share)
        ]


def _valid_limit(feed: Feed) -> float:
    """Without a backward pass, this much fits wherever training does."""
    return _VALID_SECONDS * RATE if feed.context.features else _VALID_TOKENS


class ValidationFactory(AbsIterFactory):
    def __init__(self, feeds: dict[str, Feed], runtime: Runtime, share: Share) -> None:
        self.feeds, self.runtime = feeds, runtime
        self.groups = [
            (name, group)
            for name, feed in feeds.items()
            for group in feed.single_pass(runtime.batch_limit(feed) or _valid_limit(feed))
        ][share.rank :: share.world]

    def build_iter(self, epoch: int, shuffle: bool | None = None) -> Generator[Batches]:
        return _load(self.batches, range(len(self.groups)), self.runtime)

    def batches(self, number: int) -> Batches:
        """One batch under its subtask's name, then its controls under theirs."""
        name, (corpus, rows) = self.groups[number]
        feed = self.feeds[name]
        examples = [feed.example(corpus, 0, row) for row in rows.tolist()]
        groups = {name: examples, **feed.objective.controls(examples)}
        return [(key, feed.collate(group)) for key, group in groups.items()]
