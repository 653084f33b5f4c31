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
from stpt.objectives.batch import Pack
from stpt.train.feed import Feed, Share
from stpt.train.runtime import Runtime
from stpt.train.stopping import STOP_SIGNALS

type Packs = list[tuple[str, Pack]]

_VALID_SECONDS, _VALID_TOKENS = 120, 8192
_MAX_SAMPLES = 1 << 24
"""The extractor's first layer must stay under 2³¹ values."""


class _Parcels(Dataset[TensorBuffer[Packs] | UserError]):
    def __init__(self, make: Callable[[int], Packs]) -> None:
        self.make = make

    def __getitem__(self, number: int) -> TensorBuffer[Packs] | UserError:
        try:
            return TensorBuffer(self.make(number))
        except UserError as error:
            return error  # Raised in a worker, it would come back wrapped in a traceback.


def _ignore_stop_signals(worker: int) -> None:
    """Slurm signals every process of a job; workers must outlive the trainer's last update."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _unchanged(parcel: Any) -> Any:
    return parcel


def _load(
    make: Callable[[int], Packs], numbers: Sequence[int], runtime: Runtime
) -> Generator[Packs]:
    loader = DataLoader(
        _Parcels(make),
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
    parcels = iter(loader)
    try:
        for parcel in parcels:
            if isinstance(parcel, UserError):
                raise parcel
            yield parcel.to(runtime.device)
    finally:
        del parcels  # This ends the workers, even while a traceback holds this frame.


class UpdateFactory(AbsIterFactory):
    def __init__(self, feeds: dict[str, Feed], total: int, runtime: Runtime, share: Share) -> None:
        self.feeds, self.total, self.runtime, self.share = feeds, total, runtime, share
        self.limits: dict[str, float] = {}

    def plan_packs(self, fitted: Callable[[Feed], float]) -> None:
        """`fitted` gives the limit of a feed for which the runtime sets none."""
        for name, feed in self.feeds.items():
            self.limits[name] = self.runtime.pack_limit(feed) or fitted(feed)
            if feed.maker.features and feed.maker.features.config.type == "waveform":
                self.limits[name] = min(self.limits[name], _MAX_SAMPLES)
            feed.plan_packs(self.limits[name], self.share.world, fixed=self.runtime.compile)

    def build_iter(self, epoch: int, shuffle: bool | None = None) -> Generator[Packs]:
        """Every update from number `epoch` on. Subtasks finish their epochs at different times,
        so the stream has no epoch boundaries of its own."""
        return _load(self.packs, range(epoch, self.total), self.runtime)

    def packs(self, update: int) -> Packs:
        return [
            (name, pack)
            for name, feed in self.feeds.items()
            for pack in feed.packs(update, self.share)
        ]


def _valid_limit(feed: Feed) -> float:
    """Without a backward pass, this much fits wherever training does."""
    return _VALID_SECONDS * RATE if feed.maker.features else _VALID_TOKENS


class ValidationFactory(AbsIterFactory):
    def __init__(self, feeds: dict[str, Feed], runtime: Runtime, share: Share) -> None:
        self.feeds, self.runtime = feeds, runtime
        self.batches = [
            (name, batch)
            for name, feed in feeds.items()
            for batch in feed.single_pass(runtime.pack_limit(feed) or _valid_limit(feed))
        ][share.rank :: share.world]

    def build_iter(self, epoch: int, shuffle: bool | None = None) -> Generator[Packs]:
        return _load(self.packs, range(len(self.batches)), self.runtime)

    def packs(self, number: int) -> Packs:
        """One pack; for `s2t`, also a control with the same targets and the wrong audio."""
        name, batch = self.batches[number]
        packs = [(name, self.feeds[name].batch(*batch))]
        if name == "s2t" and len(batch[1]) > 1:
            packs.append((name, self.feeds[name].batch(*batch, swap_audio=True)))
        return packs
