"""Word-level mixing of speech and text."""

from dataclasses import dataclass

import torch
from torch import Tensor

from stpt.nn.packed import Layout, Sequences


@dataclass
class Spans:
    """The words and silences of a batch, in order. Unused entries span nothing."""

    owner: Tensor
    times: Tensor
    """[spans, 2]: start and end, as shares of the utterance."""
    tokens: Tensor
    """[spans, 2]: start and end among the utterance's tokens."""
    draw: Tensor
    """Uniform in [0, 1). A span keeps its speech if this is under its utterance's ratio."""


def span_rows(spans: Spans, frames: Layout, tokens: Layout) -> tuple[Tensor, Tensor]:
    """Where each span starts and ends among the batch's frames, and among its tokens."""
    owner = spans.owner[:, None]
    edges = (spans.times * frames.real_lengths[owner] + 0.5).long()
    return edges + frames.bounds[owner], spans.tokens + tokens.bounds[owner]


def mix(speech: Sequences, text: Sequences, spans: Spans, ratio: Tensor) -> Sequences:
    """Each span's frames or its tokens, in one gather. `ratio` has a value for each slot."""
    (frame_vectors, frames), (token_vectors, tokens) = speech, text
    owner = spans.owner
    frame_rows, token_rows = span_rows(spans, frames, tokens)
    token_rows = token_rows + frames.rows

    def choose(keep_speech: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        starts, stops = torch.where(keep_speech[:, None], frame_rows, token_rows).unbind(1)
        counts = stops - starts
        return starts, counts, counts.new_zeros(frames.slots).index_add(0, owner, counts)

    keep_speech = spans.draw < ratio[owner]
    # Silence has no tokens, so a mix can come out empty. It then keeps all its speech.
    starts, counts, lengths = choose(keep_speech | (choose(keep_speech)[2] == 0)[owner])
    mixed = frames.resized(lengths, frames.rows + tokens.rows, frames.longest + tokens.longest)
    row, ends = torch.arange(mixed.rows, device=owner.device), counts.cumsum(0)
    span = torch.searchsorted(ends, row, right=True).clamp(max=len(ends) - 1)
    index = torch.where(mixed.real, row + (starts + counts - ends)[span], row)
    return torch.cat([frame_vectors, token_vectors]).index_select(0, index), mixed
