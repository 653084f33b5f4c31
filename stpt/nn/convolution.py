"""Convolutions over [time, channels]."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from stpt.nn.packed import Layout


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int = 0, groups: int = 1
) -> Tensor:
    is_eager_cpu = x.device.type == "cpu" and not torch.compiler.is_compiling()
    if is_eager_cpu and groups == 1:
        if torch.is_autocast_enabled("cpu"):  # It passes over in-place products.
            x, weight = x.bfloat16(), weight.bfloat16()
        x = F.pad(x, (0, 0, padding, padding)) if padding else x.contiguous()
        output = _ByProducts.apply(x, weight.permute(2, 1, 0).flatten(0, 1), stride)
        return output if bias is None else output + bias.to(output.dtype)
    if is_eager_cpu and groups == x.shape[1] == len(weight) and stride == 1:
        output = _Depthwise.apply(F.pad(x.float(), (0, 0, padding, padding)), weight)
        return output if bias is None else output + bias
    return _as_image(x, weight, bias, stride, padding, groups)


def _as_image(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int, groups: int
) -> Tensor:
    """As a channels-last image, it needs no transpose."""
    image = x[None, None].permute(0, 3, 1, 2)
    output = F.conv2d(image, weight[:, :, None], bias, (1, stride), (0, padding), groups=groups)
    return output.permute(0, 2, 3, 1).flatten(0, 2)


class _Depthwise(torch.autograd.Function):
    """oneDNN's forward kernel is fast, and its backward one seven times as slow."""

    @staticmethod
    @torch.autocast("cpu", enabled=False)
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _as_image(x, weight, None, 1, 0, len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (x, weight), gradient = ctx.saved_tensors, gradient.contiguous()
        channels, _, kernel = weight.shape
        of_x = _as_image(gradient, weight.flip(2), None, 1, kernel - 1, channels)
        taps = [(x[tap : tap + len(gradient)] * gradient).sum(0) for tap in range(kernel)]
        return of_x, torch.stack(taps, dim=1)[:, None]


class _ByProducts(torch.autograd.Function):
    """Two to three times as fast as oneDNN, and copies nothing.

    Windows that are `stride` frames long do not overlap, so they are the rows of a matrix that
    lies in the input as it is. A longer kernel is the sum of a few such products.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, taps)
        ctx.stride = stride
        (windows, part), *rest = _parts(x, taps, stride)
        output = windows @ part
        for windows, part in rest:
            output.addmm_(windows, part)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (x, taps), gradient = ctx.saved_tensors, gradient.contiguous()
        of_taps = torch.cat([windows.T @ gradient for windows, _ in _parts(x, taps, ctx.stride)])
        if not ctx.needs_input_grad[0]:
            return None, of_taps, None
        of_x = torch.zeros_like(x)
        for windows, part in _parts(of_x, taps, ctx.stride):
            windows.addmm_(gradient, part.T)
        return of_x, of_taps, None


def _parts(x: Tensor, taps: Tensor, stride: int) -> Iterator[tuple[Tensor, Tensor]]:
    """`taps` is [kernel × channels, outputs]."""
    step = stride * x.shape[1]
    windows = x.view(-1).unfold(0, len(taps), step)
    return zip(windows.split(step, dim=1), taps.split(step), strict=True)


def convolve_apart(
    x: Tensor, frames: Layout, weight: Tensor, bias: Tensor | None, groups: int
) -> Tensor:
    """Convolves each sequence by itself, with zero padding, and keeps its length."""
    gap = weight.shape[2] // 2
    places = frames.spread(gap)
    # Rounded up, because the CPU kernel is built anew for each length that it meets.
    rows = 64 * math.ceil(frames.spread_rows(gap) / 64)
    spread = x.new_zeros(rows, x.shape[1]).index_copy(0, places, x)
    return convolve(spread, weight, bias, 1, gap, groups).index_select(0, places)
