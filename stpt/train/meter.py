"""Statistics, which stay on the device until they are logged."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor

from stpt.train.loader import Batches
from stpt.train.ranks import Ranks


class Meter:
    def __init__(self) -> None:
        self._sums: dict[tuple[str, ...], Tensor] = {}
        self._counts: Counter[tuple[str, ...]] = Counter()

    def add(self, means: dict[str, Tensor], count: int) -> None:
        keys, sums = tuple(means), torch.stack(list(means.values())) * count
        self._sums[keys] = self._sums[keys] + sums if keys in self._sums else sums
        self._counts[keys] += count

    def read(self, ranks: Ranks) -> dict[str, float]:
        """The means over all ranks since the last read. This waits for the device."""
        own = [(keys, sums.tolist(), self._counts[keys]) for keys, sums in self._sums.items()]
        self._sums.clear()
        self._counts.clear()
        totals: dict[str, float] = defaultdict(float)
        counts: Counter[str] = Counter()
        for groups in ranks.gather(own):
            for keys, sums, count in groups:
                for key, value in zip(keys, sums, strict=True):
                    totals[key] += value
                    counts[key] += count
        return {key: total / max(1, counts[key]) for key, total in totals.items()}


class Interval:
    """The updates between two lines of the log."""

    def __init__(self) -> None:
        self.meter, self.started = Meter(), time.perf_counter()
        self.updates, self.audio_seconds, self.tokens, self.waited = 0, 0.0, 0, 0.0

    def next_update(self, updates: Iterator[Batches]) -> Batches:
        asked = time.perf_counter()
        batches = next(updates)
        self.waited += time.perf_counter() - asked
        self.updates += 1
        self.audio_seconds += sum(batch.seconds for _, batch in batches)
        self.tokens += sum(batch.target.count for _, batch in batches if hasattr(batch, "target"))
        return batches

    def read(self, ranks: Ranks) -> dict[str, float]:
        values = self.meter.read(ranks)
        elapsed = time.perf_counter() - self.started
        audio_seconds, tokens = ranks.sum([self.audio_seconds, self.tokens])
        return values | {
            "skipped": round(values["skipped"] * self.updates),
            "seconds_per_update": elapsed / self.updates,
            "share_waiting_for_data": self.waited / elapsed,
            "audio_seconds_per_second": audio_seconds / elapsed,
            "tokens_per_second": tokens / elapsed,
        }
