"""The packs of one subtask: for any update of a run, or for one pass over the dev sets."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stpt.core.errors import UserError
from stpt.core.outputs import Note
from stpt.data.examples import ExampleMaker
from stpt.objectives.batch import BatchShape, Example, Footprint, Pack, make_pack
from stpt.storage.dump import Corpus
from stpt.storage.sampling import Stream, batch_by_size, budget_shares, deal, fill_packs

_UPDATES_SAMPLED = 64
_FITTING_QUANTILE = 0.97
"""The share of updates whose items fit the planned number of packs; the rest take one more."""


@dataclass(frozen=True)
class Share:
    """One process's part of the work."""

    rank: int = 0
    world: int = 1


def _number(name: str) -> int:
    return zlib.crc32(name.encode())


class Feed:
    def __init__(
        self,
        name: str,
        maker: ExampleMaker,
        corpora: Sequence[Corpus],
        seed: int,
        alpha: float = 1.0,
    ) -> None:
        self.name, self.maker, self.all_corpora = name, maker, corpora
        self.seed = (seed, _number(name))
        usable = [(corpus, sizes) for corpus in corpora if (sizes := maker.sizes(corpus)).any()]
        if not usable:
            reasons = [r for c in corpora for r, rows in maker.unusable(c) if rows.any()]
            cause = f"every item is left out ({', '.join(dict.fromkeys(reasons))})"
            lack = f"no set has {' and '.join(sorted(maker.settings.needs))}"
            raise UserError(
                f"subtasks.{name}: {cause if corpora else lack}; add data or change the subtask"
            )
        self.corpora = [corpus for corpus, _ in usable]
        totals = [int(sizes.sum(dtype=np.int64)) for _, sizes in usable]
        shares = budget_shares(totals, [corpus.language for corpus in self.corpora], alpha)
        self.updates_per_epoch = math.ceil(sum(totals) / maker.budget)
        self.streams = [
            Stream(sizes, maker.budget * shares[number], (*self.seed, number))
            for number, (_, sizes) in enumerate(usable)
        ]
        self.capacity = np.full(4, np.inf)
        self.shape: BatchShape | None = None

    def notes(self) -> Iterator[Note]:
        for corpus in self.all_corpora:
            noted = np.False_
            for reason, rows in self.maker.unusable(corpus):
                for row in np.flatnonzero(rows & ~noted).tolist():
                    yield Note(corpus.id(row), f"left out of {self.name}: {reason}")
                noted |= rows

    def plan_packs(self, limit: float, world: int, fixed: bool) -> None:
        """Chooses a capacity that splits a rank's share into equal packs of at most `limit`."""
        share = self.maker.budget / world
        packs = math.ceil(share / limit)
        if packs == 1 and not fixed:
            self.capacity, self.shape = np.full(4, np.inf), None
            return
        totals = [self._largest_share(update, world) for update in range(_UPDATES_SAMPLED)]
        longest = self._longest()
        typical = np.quantile(totals, _FITTING_QUANTILE, axis=0) / packs
        # Several packs cannot all be filled to the brim.
        slack = np.mean(totals, axis=0) / max(1, np.mean(totals, axis=0)[0]) * (packs > 1)
        capacity = np.maximum(np.ceil(typical + slack).astype(int), longest)
        self.capacity = np.maximum(1, capacity)
        self.shape = (
            BatchShape(Footprint(*capacity.tolist()), Footprint(*longest.tolist()))
            if fixed
            else None
        )

    def _largest_share(self, update: int, world: int) -> np.ndarray:
        """The most that any rank gets of each dimension."""
        footprints, sizes = [], []
        for corpus, stream in zip(self.corpora, self.streams, strict=True):
            rows = np.array([row for _, row in stream.take(update)], int)
            footprints.append(self.maker.footprints(corpus, rows))
            sizes.append(stream.sizes[rows])
        items, hands = np.concatenate(footprints), deal(np.concatenate(sizes), world)
        return np.max([items[hand].sum(axis=0) for hand in hands], axis=0)

    def _longest(self) -> np.ndarray:
        """Each dimension grows with one part's length, so the longest row of each part tells."""
        longest = np.zeros(4, np.int64)
        for corpus, stream in zip(self.corpora, self.streams, strict=True):
            usable = stream.sizes > 0
            rows = [(corpus.lengths(part) * usable).argmax() for part in self.maker.parts(corpus)]
            worst = self.maker.footprints(corpus, np.array(rows), worst=True)
            longest = np.maximum(longest, worst.max(axis=0))
        return longest

    def examples(self, update: int, share: Share) -> list[Example]:
        items = [
            (number, epoch, row)
            for number, stream in enumerate(self.streams)
            for epoch, row in stream.take(update)
        ]
        sizes = np.array([self.streams[number].sizes[row] for number, _, row in items], int)
        return [self.example(*items[item]) for item in deal(sizes, share.world)[share.rank]]

    def packs(self, update: int, share: Share) -> list[Pack]:
        examples = self.examples(update, share)
        if not examples:
            return []
        groups = [list(range(len(examples)))]
        if np.isfinite(self.capacity).all():
            groups = fill_packs(np.array([example.sizes for example in examples]), self.capacity)
        return [self._pack([examples[item] for item in group], update) for group in groups]

    @property
    def largest_size(self) -> int:
        return max(int(stream.sizes.max()) for stream in self.streams)

    def heaviest(self, copies: int) -> Pack:
        """A pack of the largest item, repeated, for which no layer is dropped."""
        pack = self._pack([self._largest_example()] * copies, update=0)
        pack.seed = None
        return pack

    def most_copies(self, limit: float) -> int:
        """Of the largest item, in one pack of an update."""
        sizes = np.array(self._largest_example().sizes)
        by_budget = math.ceil(min(limit, self.maker.budget) / self.largest_size)
        return max(1, int(min(by_budget, *(self.capacity[sizes > 0] / sizes[sizes > 0]))))

    def _largest_example(self) -> Example:
        number = int(np.argmax([stream.sizes.max() for stream in self.streams]))
        return self.example(number, 0, int(self.streams[number].sizes.argmax()))

    def single_pass(self, limit: float) -> list[tuple[int, np.ndarray]]:
        """Every usable row once, as (corpus, rows) batches for `batch`."""
        batches = []
        for number, stream in enumerate(self.streams):
            rows = np.flatnonzero(stream.sizes)
            batches += [(number, rows[part]) for part in batch_by_size(stream.sizes[rows], limit)]
        return batches

    def batch(self, number: int, rows: np.ndarray, swap_audio: bool = False) -> Pack:
        """With `swap_audio`, each target gets its neighbour's speech."""
        examples = [self.example(number, 0, row) for row in rows.tolist()]
        if swap_audio:
            neighbours = zip(examples, examples[1:] + examples[:1], strict=True)
            examples = [replace(own, signal=other.signal) for own, other in neighbours]
        return self._pack(examples, update=0)

    def example(self, number: int, epoch: int, row: int) -> Example:
        rng = np.random.default_rng([*self.seed, number, epoch, row])
        return self.maker.make(self.corpora[number], row, rng)

    def _pack(self, examples: list[Example], update: int) -> Pack:
        settings, features = self.maker.settings, self.maker.features
        return make_pack(examples, settings, features, self.shape, (*self.seed, update))
