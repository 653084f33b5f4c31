"""Sequences laid end to end in one `[rows, width]` tensor, and where each one lies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class LayoutShape(NamedTuple):
    """A fixed shape for packs. Rows that no sequence uses are shared among the unused slots."""

    rows: int
    slots: int
    longest: int


@dataclass(eq=False)
class Layout:
    bounds: Tensor
    """[slots + 1], int32: where each sequence starts. Filler sequences come last."""
    sequence: Tensor
    """[rows]: the sequence that each row belongs to; all filler counts as one more."""
    position: Tensor
    """[rows]: each row's place in its sequence."""
    real: Tensor
    """[rows]: false for filler."""
    longest: int
    has_padding: bool

    @classmethod
    def of(cls, lengths: Sequence[int], room: LayoutShape | None = None) -> Self:
        """Without a `room`, the layout has no filler. No length may be zero."""
        room = room or LayoutShape(sum(lengths), len(lengths), max(lengths))
        unused = room.slots - len(lengths)
        return cls._in_room(F.pad(torch.tensor(lengths), (0, unused)), room, unused > 0)

    def resized(self, lengths: Tensor, rows: int, longest: int) -> Self:
        """The same slots with other `lengths`. Only a layout with filler needs the two bounds;
        one without reads the lengths back, to stay exact."""
        if not self.has_padding:
            rows, longest = int(lengths.sum()), int(lengths.max())
        return self._in_room(lengths, LayoutShape(rows, self.slots, longest), self.has_padding)

    @classmethod
    def _in_room(cls, lengths: Tensor, room: LayoutShape, has_padding: bool) -> Self:
        """`lengths` has a zero for each unused slot, and is never read back from its device."""
        unused_so_far = (lengths == 0).cumsum(0)
        unused = unused_so_far[-1]
        filler = (room.rows - lengths.sum()) * unused_so_far // unused.clamp(min=1)
        bounds = F.pad(lengths.cumsum(0) + filler, (1, 0))
        row = torch.arange(room.rows, device=lengths.device)
        slot = torch.searchsorted(bounds[1:], row, right=True)
        used = room.slots - unused
        places = slot.minimum(used), row - bounds[slot], slot < used
        return cls(bounds.int(), *places, room.longest, has_padding)

    @property
    def rows(self) -> int:
        return self.sequence.shape[0]

    @property
    def slots(self) -> int:
        return self.bounds.shape[0] - 1

    @property
    def real_lengths(self) -> Tensor:
        """[slots], with zeros for filler."""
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
    """What each row should predict; `<pad>` where nothing is scored."""
    count: int


@dataclass
class Speech:
    """Utterances' signals, each starting at the frame that `frames.spread(gap)` gives it."""

    signal: Tensor
    frames: Layout
    count: int
    """Real frames."""


@dataclass
class Waveforms(Speech):
    owner: Tensor
    """The utterance under each frame, gaps included."""
    patch_mean: Tensor
    patch_covariance: Tensor
    """Of the windows that the first convolution sees in each utterance."""


@dataclass
class Filterbanks(Speech):
    valid: Tensor
    """False between utterances."""


@dataclass
class Masks:
    time: Tensor | None = None
    """[rows]: frames to replace by the learned mask vector."""
    channels: Tensor | None = None
    """[slots, width]: channels to zero throughout each utterance."""
    count: int = 0
    """Masked frames."""


class Compilable(nn.Module):
    """A module that is compiled as one graph: no Python branch on, or read of, a tensor's value."""
