"""Muon (Jordan et al., 2024): a matrix moves along its orthogonalised momentum.

`torch.optim.Muon` always iterates in bf16, which most CPUs only emulate, takes one matrix at a
time, and cannot skip a non-finite gradient without reading it back.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from stpt.components.model import Model
from stpt.methods.folder import part_of
from stpt.nn.device import has_bf16
from stpt.train.ranks import Ranks

_MOMENTUM = 0.95
_ITERATIONS = 4
_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_ADAMW_RMS = 0.2
"""Updates are scaled to AdamW's usual size (Liu et al., 2025, arXiv 2502.16982)."""


class Matrix(NamedTuple):
    """Views of the optimiser's flat buffers."""

    weight: Tensor
    gradient: Tensor
    momentum: Tensor


def hidden_matrices(model: nn.Module) -> set[str]:
    """The parameters that suit Muon: not embeddings, output heads or depthwise filters."""
    heads = model.config.output_heads if isinstance(model, Model) else {}
    return {
        f"{name}.weight"
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d)
        and min(len(module.weight), module.weight.shape[1]) > 1
        and part_of(name) not in heads
    }


def muon_step(
    matrices: Sequence[Matrix],
    lr: float,
    weight_decay: float,
    scale: Tensor,
    is_finite: Tensor,
    ranks: Ranks,
) -> None:
    """`matrices` have one shape. Their gradients are multiplied by `scale`."""
    momenta = torch.stack([each.momentum for each in matrices])
    gradients = torch.where(is_finite, torch.stack([e.gradient for e in matrices]) * scale, momenta)
    momenta.lerp_(gradients, 1 - _MOMENTUM)
    gradients.lerp_(momenta, _MOMENTUM)  # Nesterov's look-ahead.
    directions, own = torch.zeros_like(gradients), slice(ranks.share.rank, None, ranks.share.world)
    directions[own] = orthogonalise(gradients[own])  # The processes share this, the costly part.
    ranks.sum_in_place(directions)
    rate = lr * is_finite
    steps = directions.mul_(rate * _ADAMW_RMS * max(directions.shape[1:]) ** 0.5)
    weights = [each.weight for each in matrices]
    torch._foreach_copy_([each.momentum for each in matrices], momenta.unbind())
    torch._foreach_mul_(weights, 1 - rate * weight_decay)
    torch._foreach_sub_(weights, steps.unbind())


def orthogonalise(matrices: Tensor) -> Tensor:
    """Brings every singular value near 1, by Newton-Schulz iteration."""
    is_tall, (a, b, c) = matrices.shape[1] > matrices.shape[2], _COEFFICIENTS
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if has_bf16(x.device) else x
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x
