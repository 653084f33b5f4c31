"""Losses over packed rows, for objectives to build on."""

from collections.abc import Callable

import torch
from torch import Tensor

from stpt.nn.packed import IGNORED

type Projection = Callable[[Tensor], Tensor]
"""From hidden states to logits. A loss applies it itself, so that the two compile together."""


def log_probabilities(hidden: Tensor, project: Projection) -> Tensor:
    return project(hidden).float().log_softmax(-1)


def cross_entropy(log_p: Tensor, gold: Tensor, smoothing: float = 0.0) -> Tensor:
    """For each row. As in fairseq, the smoothing is spread over the *other* symbols."""
    loss = -log_p.gather(1, gold.clamp(min=0)[:, None])[:, 0]
    if smoothing:
        each = smoothing / (log_p.shape[1] - 1)
        loss = (1 - smoothing - each) * loss - each * log_p.sum(1)
    return loss


def symmetric_kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    """For each row, the mean of the divergences in the two directions."""
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(1) / 2


def masked_sum(values: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask, values, 0).sum()


def count_correct(log_p: Tensor, gold: Tensor) -> Tensor:
    return (log_p.argmax(1) == gold).sum()


def summed_cross_entropy(
    hidden: Tensor, project: Projection, gold: Tensor, smoothing: float = 0.0
) -> tuple[Tensor, Tensor]:
    """The loss, and the number of correct rows."""
    log_p = log_probabilities(hidden, project)
    loss = masked_sum(cross_entropy(log_p, gold, smoothing), gold != IGNORED)
    return loss, count_correct(log_p, gold)
