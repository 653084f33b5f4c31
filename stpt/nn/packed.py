"""Sequences laid end to end in one `[rows, width]` tensor, and where each one lies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

IGNORED = -1
"""The label of a row that no loss counts."""


class LayoutShape(NamedTuple):
    """A fixed shape for batches. Rows that no sequence uses are shared among the unused slots."""

    rows: int
    slots: int
    longest: int


@dataclass(eq=False)
class Layout:
    bounds: Tensor
    """[slots + 1], int32: where each sequence starts. Padding sequences come last."""
    sequence: Tensor
    """[rows]: the sequence that each row belongs to; all padding counts as one more."""
    position: Tensor
    """[rows]: each row's place in its sequence."""
    real: Tensor
    """[rows]: false for padding."""
    longest: int
    has_padding: bool

    @classmethod
    def of(cls, lengths: Sequence[int], shape: LayoutShape | None = None) -> Self:
        """Without a `shape`, the layout has no padding. No length may be zero."""
        shape = shape or LayoutShape(sum(lengths), len(lengths), max(lengths))
        unused = shape.slots - len(lengths)
        return cls._in_shape(F.pad(torch.tensor(lengths), (0, unused)), shape, unused > 0)

    def resized(self, lengths: Tensor, rows: int, longest: int) -> Self:
        """The same slots with other `lengths`. Only a layout with padding needs the two bounds;
        one without reads the lengths back, to stay exact."""
        if not self.has_padding:
            rows, longest = int(lengths.sum()), int(lengths.max())
        return self._in_shape(lengths, LayoutShape(rows, self.slots, longest), self.has_padding)

    @classmethod
    def _in_shape(cls, lengths: Tensor, shape: LayoutShape, has_padding: bool) -> Self:
        """`lengths` has a zero for each unused slot, and is never read back from its device."""
        unused_so_far = (lengths == 0).cumsum(0)
        unused = unused_so_far[-1]
        padding = (shape.rows - lengths.sum()) * unused_so_far // unused.clamp(min=1)
        bounds = F.pad(lengths.cumsum(0) + padding, (1, 0))
        row = torch.arange(shape.rows, device=lengths.device)
        slot = torch.searchsorted(bounds[1:], row, right=True)
        used = shape.slots - unused
        places = slot.minimum(used), row - bounds[slot], slot < used
        return cls(bounds.int(), *places, shape.longest, has_padding)

    @property
    def rows(self) -> int:
        return self.sequence.shape[0]

    @property
    def slots(self) -> int:
        return self.bounds.shape[0] - 1

    @property
    def real_lengths(self) -> Tensor:
        """[slots], with zeros for padding."""
        return (self.bounds.diff() * self.real[self.bounds[:-1]]).long()

    @cached_property
    def lengths(self) -> tuple[int, ...]:
        """On a GPU, this waits for the device."""
        return tuple(self.bounds.diff().tolist())

    def spread(self, gap: int) -> Tensor:
        """Where each row goes when `gap` empty rows follow every sequence."""
        return torch.arange(self.rows, device=self.sequence.device) + gap * self.sequence

    def spread_rows(self, gap: int) -> int:
        return self.rows + gap * (self.slots + 1)

    def padded(self, rows: Tensor, slots: int = 0, longest: int = 0) -> tuple[Tensor, Tensor]:
        """[slots, longest, ...], and which of its places hold a row of their sequence."""
        bounds = self.bounds[: (slots or self.slots) + 1, None]
        index = bounds[:-1] + torch.arange(longest or self.longest, device=rows.device)
        picked = rows.index_select(0, index.flatten().clamp(max=self.rows - 1))
        return picked.unflatten(0, index.shape), index < bounds[1:]


type Sequences = tuple[Tensor, Layout]


@dataclass
class Tokens:
    ids: Tensor
    layout: Layout


@dataclass
class Targets(Tokens):
    """`ids` is the decoder's input."""

    gold: Tensor
    """What each row should predict; `IGNORED` where nothing is scored."""
    count: int


@dataclass
class Speech:
    """Utterances' signals, each starting at the frame that `frames.spread(gap)` gives it."""

    signal: Tensor
    frames: Layout


@dataclass
class Masks:
    time: Tensor | None = None
    """[rows]: frames to replace by the learned mask vector."""
    channels: Tensor | None = None
    """[slots, width]: channels to zero throughout each utterance."""
    count: int = 0
    """Masked frames."""
