"""Statistics that stay on the device until they are logged."""

from collections import Counter, defaultdict

import torch
from torch import Tensor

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
