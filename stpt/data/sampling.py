"""Which items an update holds, as a pure function of the seed and the update's number."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

_BLOCK = 1024


class Stream:
    """Seeded permutations of the items, laid end to end and cut every `budget` of their size.

    An item belongs to the update in which it starts. Items of size zero are never taken.
    """

    def __init__(self, sizes: np.ndarray, budget: float, seed: Sequence[int]) -> None:
        self.sizes, self.budget, self.seed = sizes, budget, seed
        self.total = int(sizes.sum(dtype=np.int64))
        self._epoch = -1

    def take(self, update: int) -> Iterator[tuple[int, int]]:
        """The (epoch, row) of each item of `update`, which counts from 0."""
        start, stop = math.ceil(update * self.budget), math.ceil((update + 1) * self.budget)
        for epoch in range(start // self.total, (stop - 1) // self.total + 1):
            self._shuffle(epoch)
            first, last = (self._count_before(at - epoch * self.total) for at in (start, stop))
            yield from ((epoch, row) for row in self._order[first:last].tolist())

    def _shuffle(self, epoch: int) -> None:
        if epoch == self._epoch:
            return
        self._epoch = epoch
        self._order = np.arange(len(self.sizes), dtype=np.int32)[self.sizes > 0]
        np.random.default_rng([*self.seed, epoch]).shuffle(self._order)
        # Only each block's start is kept: a start for every item would triple the memory.
        blocks = np.split(self._order, range(_BLOCK, len(self._order), _BLOCK))
        self._block_starts = np.cumsum([0] + [self.sizes[rows].sum() for rows in blocks[:-1]])

    def _count_before(self, position: int) -> int:
        """How many of the epoch's items start before `position`."""
        block = max(0, int(np.searchsorted(self._block_starts, position)) - 1)
        sizes = self.sizes[self._order[block * _BLOCK : (block + 1) * _BLOCK]]
        starts = self._block_starts[block] + np.cumsum(sizes, dtype=np.int64) - sizes
        return block * _BLOCK + int(np.searchsorted(starts, position))


def budget_shares(totals: Sequence[int], languages: Sequence[str], alpha: float) -> np.ndarray:
    """Each language gets its size to the power `alpha`; its corpora share that by size."""
    sizes, names = np.asarray(totals, float), np.asarray(languages)
    of_language = np.array([sizes[names == name].sum() for name in names])
    weights = sizes * of_language ** (alpha - 1)
    return weights / weights.sum()


def deal(sizes: np.ndarray, hands: int) -> list[np.ndarray]:
    """Shares items out evenly: largest first, back and forth across the hands."""
    turn = np.arange(len(sizes)) % (2 * hands)
    hand = np.minimum(turn, 2 * hands - 1 - turn)
    order = np.argsort(-sizes, kind="stable")
    return [order[hand == number] for number in range(hands)]


def fill_packs(sizes: np.ndarray, capacity: np.ndarray) -> list[list[int]]:
    """Groups items of `sizes` [items, dimensions] into few packs that stay within `capacity`.

    An item that exceeds the capacity by itself gets a pack of its own.
    """
    shares = sizes / capacity
    packs: list[list[int]] = [[] for _ in range(math.ceil(shares.sum(axis=0).max(initial=0)))]
    used = np.zeros((len(packs), len(capacity)), sizes.dtype)
    for item in np.argsort(-shares.max(axis=1), kind="stable").tolist():
        fullness = ((used + sizes[item]) / capacity).max(axis=1)
        emptiest = int(fullness.argmin())
        if fullness[emptiest] > 1 and packs[emptiest]:
            emptiest = len(packs)
            packs.append([])
            used = np.vstack([used, np.zeros_like(used[:1])])
        packs[emptiest].append(item)
        used[emptiest] += sizes[item]
    return [pack for pack in packs if pack]


def batch_by_size(sizes: np.ndarray, budget: float) -> list[np.ndarray]:
    """Every item once, largest first, in batches whose count times largest is within `budget`."""
    order = np.argsort(-sizes, kind="stable")
    batches, start = [], 0
    while start < len(order):
        count = max(1, int(budget // max(1, sizes[order[start]])))
        batches.append(order[start : start + count])
        start += count
    return batches
