"""Examples, and the batches of tensors that they are collated into."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from stpt.components.layer import ForwardPass
from stpt.nn.packed import IGNORED, Layout, LayoutShape, Masks, Speech, Targets, Tokens
from stpt.text.tokenizer import Tokenizer

_ROW_MULTIPLE = 64


class Footprint(NamedTuple):
    """What an example, or a batch, takes up."""

    items: int
    frames: int
    source: int
    target: int


class Example(SimpleNamespace):
    """One utterance or sentence, after augmentation. An objective may add fields of its own."""

    id: str = ""
    seconds: float = 0.0
    signal: np.ndarray | None = None
    frames: int = 0
    """That the front end makes of `signal`."""
    kept: tuple[float, float] = (0.0, 1.0)
    """The stretch of the utterance that `signal` holds, as shares of its length."""
    time_mask: np.ndarray | None = None
    channel_mask: np.ndarray | None = None
    source: np.ndarray | None = None
    has_source: bool = True
    """False when `source` only stands in for a transcript that is missing or unaligned."""
    target: np.ndarray | None = None
    """Ends in the tokenizer's `eos`."""
    unscored: int = 0
    """Tokens at the start of `target` that are forced, and left out of the loss."""

    @property
    def footprint(self) -> Footprint:
        source, target = (0 if each is None else len(each) for each in (self.source, self.target))
        return Footprint(1, self.frames, source, target)

    def within_signal(self, shares: np.ndarray) -> np.ndarray:
        """Turns shares of the utterance, as alignments have them, into shares of `signal`."""
        start, stop = self.kept
        return ((shares.astype(float) - start) / (stop - start)).clip(0, 1).astype(shares.dtype)


class Batch(SimpleNamespace):
    """One forward pass. It has the fields that its objective needs, and no others. Its tensors,
    and those of any field that an objective adds, are moved to the device together."""

    objective: Any
    ids: list[str]
    seconds: float
    seed: Sequence[int] | None = None
    speech: Speech
    masks: Masks
    frame_counts: list[int]
    source: Tokens
    source_counts: list[int]
    has_source: Tensor
    """For each slot."""
    target: Targets
    target_counts: list[int]

    def forward_pass(self) -> ForwardPass:
        """Its LayerDrop is the same in all batches of one subtask in one update, on every rank."""
        rng = None if self.seed is None else np.random.default_rng(self.seed)
        return ForwardPass(getattr(self, "masks", Masks()), rng)


@dataclass(frozen=True)
class BatchShape:
    """The tensor sizes that all batches of a subtask share, where layers are compiled."""

    capacity: Footprint
    longest: Footprint

    def of(self, dimension: str) -> LayoutShape:
        # Spare slots, with a row each, hold the padding: no kernel ever meets an empty sequence,
        # and no sequence of padding is longer than the maximum that kernels are launched for.
        spare = max(8, self.capacity.items // 4)
        slots = self.capacity.items + spare
        rows = getattr(self.capacity, dimension) + slots
        rows = _ROW_MULTIPLE * math.ceil(rows / _ROW_MULTIPLE)
        longest = max(getattr(self.longest, dimension), math.ceil(rows / spare))
        return LayoutShape(rows, slots, longest)


def join(parts: Sequence[np.ndarray], rows: int, padding: int = 0) -> Tensor:
    """`parts` end to end, padded to `rows`."""
    values = np.concatenate(parts)
    joined = np.full((rows, *values.shape[1:]), padding, values.dtype)
    joined[: len(values)] = values
    return torch.from_numpy(joined)


def collate_tokens(
    sequences: Sequence[np.ndarray], tokenizer: Tokenizer, shape: LayoutShape | None = None
) -> Tokens:
    layout = Layout.of(list(map(len, sequences)), shape)
    return Tokens(join(sequences, layout.rows, tokenizer.pad).long(), layout)


def collate_targets(
    targets: Sequence[np.ndarray],
    unscored: Sequence[int],
    tokenizer: Tokenizer,
    shape: LayoutShape | None = None,
) -> Targets:
    tokens = collate_tokens(targets, tokenizer, shape)
    layout = tokens.layout
    inputs = torch.where(layout.position == 0, tokenizer.start, tokens.ids.roll(1))
    forced = join([np.array(unscored)], layout.slots)[layout.sequence]
    gold = torch.where(layout.real & (layout.position >= forced), tokens.ids, IGNORED)
    return Targets(inputs, layout, gold, count=sum(map(len, targets)))
