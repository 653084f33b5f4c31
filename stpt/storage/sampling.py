"""Which items an update holds, as a pure function of the seed and the update's number."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_HAND = 1 << 16
_STRETCHES_AT_ONCE = 1024


class Stream:
    """Seeded permutations of the items, laid end to end and cut every `budget` of their size.

    An item belongs to the update in which it starts. Items of size zero are never taken.

    Shuffling 40 million items would take seconds, in every process. Instead, the items are cut into
    up to `_HAND` stretches, and each stretch is dealt round the hands from a random one on. So each
    hand is a fresh sample of the whole corpus, and is shuffled only when it is reached.
    """

    def __init__(self, sizes: np.ndarray, budget: float, seed: Sequence[int]) -> None:
        self.sizes, self.budget, self.seed = sizes, budget, seed
        self.total = int(sizes.sum(dtype=np.int64))
        self._hands = math.ceil(len(sizes) / _HAND)
        self._dealt, self._shuffled = -1, (-1, -1)

    def take(self, update: int) -> Iterator[tuple[int, int]]:
        """The (epoch, row) of each item of `update`, which counts from 0."""
        start, stop = math.ceil(update * self.budget), math.ceil((update + 1) * self.budget)
        for epoch in range(start // self.total, (stop - 1) // self.total + 1):
            self._deal(epoch)
            span = np.array([start, stop]) - epoch * self.total
            first = np.searchsorted(self._edges[1:], span[0], side="right")
            for hand in range(first, np.searchsorted(self._edges[:-1], span[1])):
                self._shuffle(epoch, hand)
                rows = self._rows[slice(*np.searchsorted(self._starts, span))]
                yield from ((epoch, row) for row in rows.tolist())

    def _deal(self, epoch: int) -> None:
        if epoch == self._dealt:
            return
        self._dealt, hands = epoch, self._hands
        rng = np.random.default_rng([*self.seed, epoch, _HAND])
        self._offsets = rng.integers(hands, size=math.ceil(len(self.sizes) / hands))
        totals = np.zeros(hands, np.int64)
        for first in range(0, len(self._offsets), _STRETCHES_AT_ONCE):
            offsets = self._offsets[first : first + _STRETCHES_AT_ONCE]
            part = self.sizes[first * hands :][: len(offsets) * hands]
            stretches = np.pad(part, (0, -len(part) % hands)).reshape(-1, hands)
            rotations = sliding_window_view(np.tile(stretches, 2), hands, axis=1)
            totals += rotations[np.arange(len(offsets)), offsets].sum(axis=0, dtype=np.int64)
        self._edges = np.append(0, np.cumsum(totals))

    def _shuffle(self, epoch: int, hand: int) -> None:
        if (epoch, hand) == self._shuffled:
            return
        self._shuffled = epoch, hand
        rows = np.arange(len(self._offsets)) * self._hands + (self._offsets + hand) % self._hands
        rows = rows[rows < len(self.sizes)]
        self._rows = rows[self.sizes[rows] > 0]
        np.random.default_rng([*self.seed, epoch * self._hands + hand]).shuffle(self._rows)
        sizes = self.sizes[self._rows]
        self._starts = self._edges[hand] + np.cumsum(sizes, dtype=np.int64) - sizes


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
