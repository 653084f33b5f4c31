"""Turns a subtask's examples into one pack of tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from stpt.config.subtasks import Subtask
from stpt.data.features import Features
from stpt.nn.mixup import Spans
from stpt.nn.packed import Layout, LayoutShape, Masks, Speech, Targets, Tokens
from stpt.text.symbols import EOS, PAD

_ROW_MULTIPLE = 64


class Footprint(NamedTuple):
    """What an example, or a pack, takes up."""

    items: int
    frames: int
    source: int
    target: int


@dataclass
class Example:
    """One utterance or sentence, after augmentation."""

    id: str
    seconds: float = 0.0
    signal: np.ndarray | None = None
    frames: int = 0
    time_mask: np.ndarray | None = None
    channel_mask: np.ndarray | None = None
    labels: np.ndarray | None = None
    distractors: np.ndarray | None = None
    spans: np.ndarray | None = None
    """[spans, 5]: the fields of `Spans` after `owner`."""
    source: np.ndarray | None = None
    has_source: bool = True
    """False when `source` only stands in for a transcript that is missing or unaligned."""
    target: np.ndarray | None = None
    """Ends in `</s>`."""
    unscored: int = 0
    """Tokens at the start of `target` that are forced, and left out of the loss."""

    @property
    def sizes(self) -> Footprint:
        source, target = (0 if each is None else len(each) for each in (self.source, self.target))
        return Footprint(1, self.frames, source, target)


class Pack(SimpleNamespace):
    """One forward pass. It has the fields that its subtask needs, and no others."""

    ids: list[str]
    seconds: float
    settings: Subtask
    seed: Sequence[int] | None
    speech: Speech
    masks: Masks
    frame_counts: list[int]
    labels: Tensor
    distractors: Tensor
    spans: Spans
    source: Tokens
    source_counts: list[int]
    has_source: Tensor
    """For each slot."""
    target: Targets
    target_counts: list[int]

    def layerdrop_rng(self) -> np.random.Generator | None:
        """It draws the same in all packs of one subtask in one update, on every rank."""
        return None if self.seed is None else np.random.default_rng(self.seed)


@dataclass(frozen=True)
class BatchShape:
    """The tensor sizes that all packs of a subtask share."""

    capacity: Footprint
    longest: Footprint

    def room(self, dimension: str) -> LayoutShape:
        # Spare slots, with a row each, hold the filler: no kernel ever meets an empty sequence,
        # and no filler sequence is longer than the maximum that kernels are launched for.
        spare = max(8, self.capacity.items // 4)
        slots = self.capacity.items + spare
        rows = getattr(self.capacity, dimension) + slots
        rows = _ROW_MULTIPLE * math.ceil(rows / _ROW_MULTIPLE)
        return LayoutShape(
            rows, slots, max(getattr(self.longest, dimension), math.ceil(rows / spare))
        )


def make_pack(
    examples: Sequence[Example],
    settings: Subtask,
    features: Features | None = None,
    shape: BatchShape | None = None,
    seed: Sequence[int] = (0,),
) -> Pack:
    """Without a `shape`, the pack is exactly as large as its examples."""

    def column(name: str) -> list[np.ndarray]:
        return [] if getattr(examples[0], name) is None else [getattr(e, name) for e in examples]

    def room(dimension: str) -> LayoutShape | None:
        return shape.room(dimension) if shape else None

    seconds = sum(example.seconds for example in examples)
    pack = Pack(ids=[e.id for e in examples], seconds=seconds, settings=settings, seed=seed)
    if features and (signals := column("signal")):
        pack.speech, pack.masks = features.pack(signals, room("frames")), Masks()
        frames, pack.frame_counts = pack.speech.frames, [example.frames for example in examples]
        if masks := column("time_mask"):
            pack.masks.time = _join(masks, frames.rows, False)
            pack.masks.count = int(pack.masks.time.sum())
        if masks := column("channel_mask"):
            pack.masks.channels = _join([np.stack(masks)], frames.slots, False)
        if labels := column("labels"):
            pack.labels = _join(labels, frames.rows, PAD).long()
        if distractors := column("distractors"):
            pack.distractors = _join(distractors, frames.rows, 0)
    if sources := column("source"):
        pack.source_counts = list(map(len, sources))
        layout = Layout.of(pack.source_counts, room("source"))
        pack.source = Tokens(_join(sources, layout.rows, PAD).long(), layout)
        pack.has_source = _join([np.array(column("has_source"))], layout.slots, False)
        if spans := column("spans"):
            # At most a silence before each word and after the last, and a subword in each word.
            pack.spans = _pack_spans(spans, 2 * layout.rows + layout.slots)
    if targets := column("target"):
        pack.target_counts = list(map(len, targets))
        pack.target = _pack_targets(targets, [e.unscored for e in examples], room("target"))
    return pack


def _pack_targets(
    targets: list[np.ndarray], unscored: list[int], room: LayoutShape | None
) -> Targets:
    layout = Layout.of(list(map(len, targets)), room)
    gold = _join(targets, layout.rows, PAD).long()
    inputs = torch.where(layout.position == 0, EOS, gold.roll(1))
    forced = _join([np.array(unscored)], layout.slots, 0)[layout.sequence]
    gold[layout.position < forced] = PAD
    return Targets(inputs, layout, gold, count=sum(map(len, targets)))


def _pack_spans(spans: list[np.ndarray], capacity: int) -> Spans:
    owners = np.repeat(np.arange(len(spans)), list(map(len, spans)))
    table = _join(spans, capacity, 0)
    return Spans(_join([owners], capacity, 0), table[:, :2], table[:, 2:4].long(), table[:, 4])


def _join(parts: Sequence[np.ndarray], rows: int, filler: int) -> Tensor:
    values = np.concatenate(parts)
    joined = np.full((rows, *values.shape[1:]), filler, values.dtype)
    joined[: len(values)] = values
    return torch.from_numpy(joined)
