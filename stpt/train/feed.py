"""The batches of one subtask: for any update of a run, or for one pass over the dev sets."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stpt.core.errors import UserError
from stpt.core.outputs import Note
from stpt.objectives.batch import Batch, BatchShape, Example, Footprint
from stpt.objectives.context import Context, Item
from stpt.objectives.objective import Objective
from stpt.storage.dump import Corpus
from stpt.storage.sampling import Stream, batch_by_size, budget_shares, fill_batches, share_out

_UPDATES_SAMPLED = 64
_FITTING_QUANTILE = 0.97
"""The share of updates whose items fit the planned number of batches; the rest take one more."""
_DIMENSIONS = len(Footprint._fields)


@dataclass(frozen=True)
class Share:
    """One process's part of the work."""

    rank: int = 0
    world: int = 1


class Feed:
    def __init__(
        self,
        name: str,
        objective: Objective,
        context: Context,
        corpora: Sequence[Corpus],
        seed: int,
        alpha: float = 1.0,
    ) -> None:
        self.name, self.objective, self.context, self.all_corpora = (
            name,
            objective,
            context,
            corpora,
        )
        self.seed = (seed, zlib.crc32(name.encode()))
        usable = [(corpus, sizes) for corpus in corpora if (sizes := self._sizes(corpus)).any()]
        if not usable:
            unusable = (pair for corpus in corpora for pair in objective.unusable(corpus, context))
            reasons = dict.fromkeys(reason for reason, rows in unusable if rows.any())
            cause = f"every item is left out ({', '.join(reasons)})"
            lack = f"no set has {' and '.join(sorted(objective.needs))}"
            raise UserError(
                f"subtasks.{name}: {cause if corpora else lack}; add data or change the subtask"
            )
        self.corpora = [corpus for corpus, _ in usable]
        totals = [int(sizes.sum(dtype=np.int64)) for _, sizes in usable]
        shares = budget_shares(totals, [corpus.language for corpus in self.corpora], alpha)
        self.updates_per_epoch = math.ceil(sum(totals) / objective.budget)
        self.streams = [
            Stream(sizes, objective.budget * shares[number], (*self.seed, number))
            for number, (_, sizes) in enumerate(usable)
        ]
        self.capacity = np.full(_DIMENSIONS, np.inf)
        self.shape: BatchShape | None = None

    def _sizes(self, corpus: Corpus) -> np.ndarray:
        """Zero for the rows that are left out."""
        sizes = self.objective.sizes(corpus).astype(np.int32, copy=False)
        for _, rows in self.objective.unusable(corpus, self.context):
            sizes[rows] = 0
        return sizes

    def _footprints(self, corpus: Corpus, rows: np.ndarray, worst: bool = False) -> np.ndarray:
        """[rows, `Footprint`]"""
        found = self.objective.footprints(corpus, rows, self.context, worst)
        return np.stack([found.get(name, 0 * rows) for name in Footprint._fields], axis=1)

    def notes(self) -> Iterator[Note]:
        for corpus in self.all_corpora:
            noted = np.False_
            for reason, rows in self.objective.unusable(corpus, self.context):
                for row in np.flatnonzero(rows & ~noted).tolist():
                    yield Note(corpus.id(row), f"left out of {self.name}: {reason}")
                noted |= rows

    def plan_batches(self, limit: float, world: int, fixed: bool) -> None:
        """Chooses a capacity that splits a rank's share into equal batches of at most `limit`."""
        count = math.ceil(self.objective.budget / world / limit)
        if count == 1 and not fixed:
            self.capacity, self.shape = np.full(_DIMENSIONS, np.inf), None
            return
        totals = [self._largest_share(update, world) for update in range(_UPDATES_SAMPLED)]
        longest = self._longest()
        typical = np.quantile(totals, _FITTING_QUANTILE, axis=0) / count
        # Several batches cannot all be filled to the brim.
        slack = np.mean(totals, axis=0) / max(1, np.mean(totals, axis=0)[0]) * (count > 1)
        capacity = np.maximum(np.ceil(typical + slack).astype(int), longest)
        self.capacity = np.maximum(1, capacity)
        shape = BatchShape(Footprint(*capacity.tolist()), Footprint(*longest.tolist()))
        self.shape = shape if fixed else None

    def _largest_share(self, update: int, world: int) -> np.ndarray:
        """The most that any rank gets of each dimension."""
        footprints, sizes = [], []
        for corpus, stream in zip(self.corpora, self.streams, strict=True):
            rows = np.array([row for _, row in stream.take(update)], int)
            footprints.append(self._footprints(corpus, rows))
            sizes.append(stream.sizes[rows])
        items, shares = np.concatenate(footprints), share_out(np.concatenate(sizes), world)
        return np.max([items[share].sum(axis=0) for share in shares], axis=0)

    def _longest(self) -> np.ndarray:
        """Each dimension grows with one part's length, so the longest row of each part tells."""
        longest = np.zeros(_DIMENSIONS, np.int64)
        for corpus, stream in zip(self.corpora, self.streams, strict=True):
            parts, usable = filter(corpus.has, self.objective.uses), stream.sizes > 0
            rows = np.array([(corpus.lengths(part) * usable).argmax() for part in parts])
            longest = np.maximum(longest, self._footprints(corpus, rows, worst=True).max(axis=0))
        return longest

    def examples(self, update: int, share: Share) -> list[Example]:
        items = [
            (number, epoch, row)
            for number, stream in enumerate(self.streams)
            for epoch, row in stream.take(update)
        ]
        sizes = np.array([self.streams[number].sizes[row] for number, _, row in items], int)
        return [self.example(*items[item]) for item in share_out(sizes, share.world)[share.rank]]

    def batches(self, update: int, share: Share) -> list[Batch]:
        examples = self.examples(update, share)
        if not examples:
            return []
        groups = [list(range(len(examples)))]
        if np.isfinite(self.capacity).all():
            groups = fill_batches(np.array([each.footprint for each in examples]), self.capacity)
        return [self.collate([examples[item] for item in group], update) for group in groups]

    @property
    def largest_size(self) -> int:
        return max(int(stream.sizes.max()) for stream in self.streams)

    def heaviest(self, copies: int) -> Batch:
        """A batch of the largest item, repeated, for which no layer is dropped."""
        batch = self.collate([self._largest_example()] * copies)
        batch.seed = None
        return batch

    def most_copies(self, limit: float) -> int:
        """Of the largest item, in one batch of an update."""
        sizes = np.array(self._largest_example().footprint)
        by_budget = math.ceil(min(limit, self.objective.budget) / self.largest_size)
        return max(1, int(min(by_budget, *(self.capacity[sizes > 0] / sizes[sizes > 0]))))

    def _largest_example(self) -> Example:
        number = int(np.argmax([stream.sizes.max() for stream in self.streams]))
        return self.example(number, 0, int(self.streams[number].sizes.argmax()))

    def single_pass(self, limit: float) -> list[tuple[int, np.ndarray]]:
        """Every usable row once, in groups: the number of a corpus, and rows of it."""
        groups = []
        for number, stream in enumerate(self.streams):
            rows = np.flatnonzero(stream.sizes)
            groups += [(number, rows[part]) for part in batch_by_size(stream.sizes[rows], limit)]
        return groups

    def example(self, number: int, epoch: int, row: int) -> Example:
        rng = np.random.default_rng([*self.seed, number, epoch, row])
        return self.objective.full_example(Item(self.corpora[number], row, rng, self.context))

    def collate(self, examples: Sequence[Example], update: int = 0) -> Batch:
        batch = self.objective.full_batch(examples, self.context, self.shape)
        batch.seed = (*self.seed, update)
        return batch
