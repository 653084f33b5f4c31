"""Which items an update holds, as a pure function of the seed and the update's number."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_BUCKET = 1 << 16
_STRETCHES_AT_ONCE = 1024


class Stream:
    """Seeded permutations of the items, laid end to end and cut every `budget` of their size.

    An item belongs to the update in which it starts. Items of size zero are never taken.

    Shuffling 40 million items would take seconds, in every process. Instead, the items are cut into
    up to `_BUCKET` stretches. Each stretch gives one item to every bucket, starting at a random
    one. So each bucket is a fresh sample of the whole corpus, and is shuffled only when reached.
    """

    def __init__(self, sizes: np.ndarray, budget: float, seed: Sequence[int]) -> None:
        self.sizes, self.budget, self.seed = sizes, budget, seed
        self.total = int(sizes.sum(dtype=np.int64))
        self._buckets = math.ceil(len(sizes) / _BUCKET)
        self._filled, self._shuffled = -1, (-1, -1)

    def take(self, update: int) -> Iterator[tuple[int, int]]:
        """The (epoch, row) of each item of `update`, which counts from 0."""
        start, stop = math.ceil(update * self.budget), math.ceil((update + 1) * self.budget)
        for epoch in range(start // self.total, (stop - 1) // self.total + 1):
            self._fill_buckets(epoch)
            span = np.array([start, stop]) - epoch * self.total
            first = np.searchsorted(self._edges[1:], span[0], side="right")
            for bucket in range(first, np.searchsorted(self._edges[:-1], span[1])):
                self._shuffle(epoch, bucket)
                rows = self._rows[slice(*np.searchsorted(self._starts, span))]
                yield from ((epoch, row) for row in rows.tolist())

    def _fill_buckets(self, epoch: int) -> None:
        if epoch == self._filled:
            return
        self._filled, buckets = epoch, self._buckets
        rng = np.random.default_rng([*self.seed, epoch, _BUCKET])
        self._offsets = rng.integers(buckets, size=math.ceil(len(self.sizes) / buckets))
        totals = np.zeros(buckets, np.int64)
        for first in range(0, len(self._offsets), _STRETCHES_AT_ONCE):
            offsets = self._offsets[first : first + _STRETCHES_AT_ONCE]
            part = self.sizes[first * buckets :][: len(offsets) * buckets]
            stretches = np.pad(part, (0, -len(part) % buckets)).reshape(-1, buckets)
            rotations = sliding_window_view(np.tile(stretches, 2), buckets, axis=1)
            totals += rotations[np.arange(len(offsets)), offsets].sum(axis=0, dtype=np.int64)
        self._edges = np.append(0, np.cumsum(totals))

    def _shuffle(self, epoch: int, bucket: int) -> None:
        if (epoch, bucket) == self._shuffled:
            return
        self._shuffled = epoch, bucket
        rows = (
            np.arange(len(self._offsets)) * self._buckets + (self._offsets + bucket) % self._buckets
        )
        rows = rows[rows < len(self.sizes)]
        self._rows = rows[self.sizes[rows] > 0]
        np.random.default_rng([*self.seed, epoch * self._buckets + bucket]).shuffle(self._rows)
        sizes = self.sizes[self._rows]
        self._starts = self._edges[bucket] + np.cumsum(sizes, dtype=np.int64) - sizes


def budget_shares(totals: Sequence[int], languages: Sequence[str], alpha: float) -> np.ndarray:
    """Each language gets its size to the power `alpha`; its corpora share that by size."""
    sizes, names = np.asarray(totals, float), np.asarray(languages)
    of_language = np.array([sizes[names == name].sum() for name in names])
    weights = sizes * of_language ** (alpha - 1)
    return weights / weights.sum()


def share_out(sizes: np.ndarray, ranks: int) -> list[np.ndarray]:
    """Shares items out evenly: largest first, back and forth across the ranks."""
    turn = np.arange(len(sizes)) % (2 * ranks)
    rank = np.minimum(turn, 2 * ranks - 1 - turn)
    order = np.argsort(-sizes, kind="stable")
    return [order[rank == number] for number in range(ranks)]


def fill_batches(sizes: np.ndarray, capacity: np.ndarray) -> list[list[int]]:
    """Groups items of `sizes` [items, dimensions] into few batches that stay within `capacity`.

    An item that exceeds the capacity by itself gets a batch of its own.
    """
    shares = sizes / capacity
    batches: list[list[int]] = [[] for _ in range(math.ceil(shares.sum(axis=0).max(initial=0)))]
    used = np.zeros((len(batches), len(capacity)), sizes.dtype)
    for item in np.argsort(-shares.max(axis=1), kind="stable").tolist():
        fullness = ((used + sizes[item]) / capacity).max(axis=1)
        emptiest = int(fullness.argmin())
        if fullness[emptiest] > 1 and batches[emptiest]:
            emptiest = len(batches)
            batches.append([])
            used = np.vstack([used, np.zeros_like(used[:1])])
        batches[emptiest].append(item)
        used[emptiest] += sizes[item]
    return list(filter(None, batches))


def batch_by_size(sizes: np.ndarray, budget: float) -> list[np.ndarray]:
    """Every item once, largest first, in batches whose count times largest is within `budget`."""
    order = np.argsort(-sizes, kind="stable")
    batches, start = [], 0
    while start < len(order):
        count = max(1, int(budget // max(1, sizes[order[start]])))
        batches.append(order[start : start + count])
        start += count
    return batches
