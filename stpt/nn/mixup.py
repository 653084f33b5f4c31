"""Word-level mixing of speech and text, and the losses of its two branches."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from stpt.nn.losses import count_correct, cross_entropy, log_probabilities, masked_sum, symmetric_kl
from stpt.nn.packed import Compilable, Layout, Sequences
from stpt.text.symbols import PAD


@dataclass
class Spans:
    """The words and silences of a pack, in order. Unused entries span nothing."""

    owner: Tensor
    times: Tensor
    """[spans, 2]: start and end, as shares of the utterance."""
    tokens: Tensor
    """[spans, 2]: start and end among the utterance's tokens."""
    draw: Tensor
    """Uniform in [0, 1). A span keeps its speech if this is under its utterance's ratio."""


def span_rows(spans: Spans, frames: Layout, tokens: Layout) -> tuple[Tensor, Tensor]:
    """Where each span starts and ends among the pack's frames, and among its tokens."""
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


class SpeechBranch(Compilable):
    def forward(
        self, hidden: Tensor, weight: Tensor, gold: Tensor, targets: Layout, smoothing: float
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Log-probabilities, the loss, correct rows, and each slot's uncertainty-aware ratio."""
        log_p, scored = log_probabilities(hidden, weight), gold != PAD
        loss = masked_sum(cross_entropy(log_p, gold, smoothing), scored)
        entropy = -(log_p.exp() * log_p).detach().sum(1) / math.log(len(weight))
        rows = torch.stack([torch.where(scored, entropy, 0), scored.float()], dim=1)
        sums, counts = rows.new_zeros(targets.slots, 2).index_add(0, targets.sequence, rows).T
        ratio = torch.sigmoid(sums / counts.clamp(min=1) - 0.5)
        return log_p, loss, count_correct(log_p, gold), ratio


class MixupLoss(Compilable):
    def forward(
        self,
        log_p: Tensor,
        hidden: Tensor,
        weight: Tensor,
        gold: Tensor,
        is_aligned: Tensor,
        smoothing: float,
        divergence: str,
    ) -> tuple[Tensor, Tensor]:
        """The mixed branch's loss, and its divergence from the speech branch's `log_p`."""
        log_q, counted = log_probabilities(hidden, weight), is_aligned & (gold != PAD)
        if divergence == "jsd":
            log_mean = torch.logaddexp(log_p, log_q) - math.log(2)
            terms = log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)
            apart = terms.sum(1) / 2
        else:
            apart = symmetric_kl(log_p, log_q)
        loss = masked_sum(cross_entropy(log_q, gold, smoothing), counted)
        return loss, masked_sum(apart, counted)
