"""Convolutions that shorten packed sequences."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.nn.compilable import Compilable
from stpt.nn.convolution import convolve
from stpt.nn.packed import Layout, Sequences


class Subsampler(Compilable):
    """Stride-2 convolutions with gated linear units."""

    def __init__(self, inputs: int, channels: int, width: int, layers: int) -> None:
        super().__init__()
        sizes = [inputs, *[channels // 2] * (layers - 1), width]
        convolutions = nn.ModuleList(nn.Conv1d(a, 2 * b, 5) for a, b in pairwise(sizes))
        self.convolutions = cast(list[nn.Conv1d], convolutions)

    def forward(self, x: Tensor, valid: Tensor, frames: Layout) -> Tensor:
        for depth, layer in enumerate(self.convolutions):
            # The gaps are each utterance's zero padding.
            x = torch.where(valid[:: 2**depth, None], x, 0)
            x = F.glu(convolve(x, layer.weight, layer.bias, stride=2, padding=2))
        return x.index_select(0, frames.spread(1))


class FrameSubsampler(Subsampler):
    """For frames that are already packed on the device."""

    @property
    def stride(self) -> int:
        return 2 ** len(self.convolutions)

    def subsample(self, x: Tensor, frames: Layout) -> Sequences:
        stride = self.stride
        rows = min(frames.rows, frames.rows // stride + frames.slots)
        shorter = frames.resized(-(-frames.real_lengths // stride), rows, min(rows, frames.longest))
        size = stride * shorter.spread_rows(1)
        places = stride * (shorter.bounds[frames.sequence] + frames.sequence) + frames.position
        places = torch.where(frames.real, places, size - 1)  # Padding goes where it is not valid.
        spread = x.new_zeros(size, x.shape[1]).index_copy(0, places, x)
        valid = frames.real.new_zeros(size).index_copy(0, places, frames.real)
        return self(spread, valid, shorter), shorter
