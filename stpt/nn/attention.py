"""Attention within the sequences of a batch: query sequence i sees key sequence i only."""

import logging
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from stpt.nn.buckets import bucketed_attention
from stpt.nn.packed import Layout

log = logging.getLogger(__name__)

_fused_is_sound = True
_FLASH_MAX_HEAD = 256


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    queries: Layout,
    keys: Layout,
    causal: bool = False,
    dropout_rate: float = 0.0,
) -> Tensor:
    """All tensors are [rows, heads, head width]."""
    # With dropout, the other kernel is not known to draw the same mask in its backward pass.
    has_kernel = q.shape[-1] % 8 == 0 and (_suits_flash(q) or not dropout_rate)
    if _fused_is_sound and has_kernel and q.device.type != "cpu":
        return _fused(q, k, v, queries, keys, causal, dropout_rate)
    if torch.compiler.is_compiling():
        return _masked(q, k, v, queries, keys, causal, dropout_rate)
    return bucketed_attention(q, k, v, queries, keys, causal, dropout_rate)


@cache
def vet_fused_attention(device: torch.device, bf16: bool) -> bool:
    """The fused kernels are PyTorch's private operators, and not every card or release has them.
    Unless they agree with the plain computation here, `attend` stops using them."""
    global _fused_is_sound
    try:
        with torch.enable_grad():
            _compare_kernel(device, torch.float32, width=768, causal=False)  # As CAR uses it.
            for causal in (False, True):
                _compare_kernel(device, torch.bfloat16 if bf16 else torch.float32, 64, causal)
    except RuntimeError as error:
        log.warning("not using fused attention on %s: %s", device, str(error).splitlines()[0])
        _fused_is_sound = False
    return _fused_is_sound


def _compare_kernel(device: torch.device, dtype: torch.dtype, width: int, causal: bool) -> None:
    queries = Layout.of([70, 1, 33])
    layouts = queries, queries if causal else Layout.of([2, 61, 41])
    moved = [replace(layout, bounds=layout.bounds.to(device)) for layout in layouts]
    inputs = torch.randn(3, queries.rows, 2, width, generator=torch.Generator().manual_seed(0))
    q, k, v = inputs.requires_grad_().to(device, dtype)
    fused = _fused(q, k, v, moved[0], moved[1], causal, 0.0).float().cpu()
    outputs = fused, _masked(inputs[0], inputs[1], inputs[2], *layouts, causal, 0.0)
    gradients = (torch.autograd.grad(output.square().sum(), inputs)[0] for output in outputs)
    for ours, plain in (outputs, gradients):
        if not (ours - plain).norm() < 0.05 * plain.norm():
            raise RuntimeError("it gives other results")


def _suits_flash(q: Tensor) -> bool:
    return q.dtype == torch.bfloat16 and q.shape[-1] <= _FLASH_MAX_HEAD


def _fused(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    queries: Layout,
    keys: Layout,
    causal: bool,
    rate: float,
) -> Tensor:
    # The public varlen_attn and FlexAttention have no dropout; the operators beneath them do.
    sizes = (queries.bounds, keys.bounds, queries.longest, keys.longest)
    if _suits_flash(q):
        flash = torch.ops.aten._flash_attention_forward
        return flash(q, k, v, *sizes, rate, causal, False)[0]
    efficient = torch.ops.aten._efficient_attention_forward
    q, k, v = (each[None].contiguous() for each in (q, k, v))
    return efficient(q, k, v, None, *sizes, rate, int(causal), True)[0][0]


def _masked(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    queries: Layout,
    keys: Layout,
    causal: bool,
    rate: float,
) -> Tensor:
    """Quadratic in the size of the batch, but of fixed shape on any device."""
    visible = queries.sequence[:, None] == keys.sequence
    if causal:
        visible &= queries.position[:, None] >= keys.position
    q, k, v = (each.transpose(0, 1)[None] for each in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, visible, rate)[0].transpose(0, 1)
