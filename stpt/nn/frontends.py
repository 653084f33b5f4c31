"""Convolutions from a packed signal to packed frames. All work channels-last."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.audio.fbank import BINS
from stpt.config.model import FbankConfig, WaveformConfig
from stpt.nn.convolution import convolve
from stpt.nn.packed import Compilable, Filterbanks, Layout, Sequences, Waveforms

_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Geometry:
    """How a front end maps input steps (samples or filterbank frames) to output frames."""

    hop: int
    field: int
    """The fewest steps that give a frame."""
    gap: int
    """The empty frames after each utterance that keep it apart from the next."""

    @classmethod
    def of(cls, config: WaveformConfig | FbankConfig) -> Self:
        if isinstance(config, FbankConfig):
            return cls(hop=2**config.layers, field=1, gap=1)
        hop = field = 1
        for _, kernel, stride in config.convolutions:
            field, hop = field + (kernel - 1) * hop, hop * stride
        return cls(hop, field, gap=(field - 1) // hop)

    def frames(self, steps: np.ndarray) -> np.ndarray:
        return (np.maximum(steps, self.field) - self.field) // self.hop + 1


class WaveformExtractor(Compilable):
    def __init__(self, config: WaveformConfig) -> None:
        super().__init__()
        geometry = Geometry.of(config)
        self.hop, self.gap, self.grouped = geometry.hop, geometry.gap, config.norm == "group"
        channels = [1, *(channels for channels, _, _ in config.convolutions)]
        self.width = channels[-1]
        self.strides = [stride for _, _, stride in config.convolutions]
        self.convolutions = cast(list[nn.Conv1d], nn.ModuleList())
        for inputs, (outputs, kernel, stride) in zip(channels, config.convolutions, strict=False):
            convolution = nn.Conv1d(inputs, outputs, kernel, stride, bias=config.bias)
            nn.init.kaiming_normal_(convolution.weight)
            self.convolutions.append(convolution)
        # For GroupNorm, the first of these only holds the gain and the bias.
        norms = nn.ModuleList(map(nn.LayerNorm, channels[1 : 2 if self.grouped else None]))
        self.norms = cast(list[nn.LayerNorm], norms)

    def forward(self, speech: Waveforms) -> Tensor:
        layers = list(zip(self.convolutions, self.strides, strict=True))
        x = speech.signal[:, None]
        for depth, (layer, stride) in enumerate(layers):
            if self.grouped and depth == 0:
                x = self._group_normalised(speech, layer.weight[:, 0], self.norms[0])
            else:
                x = convolve(x, layer.weight, layer.bias, stride)
            x = F.gelu(x if self.grouped else self.norms[depth](x))
        return x.index_select(0, speech.frames.spread(self.gap))

    def _group_normalised(self, speech: Waveforms, weight: Tensor, norm: nn.LayerNorm) -> Tensor:
        """The first convolution, with each utterance's GroupNorm folded into its weights.

        A channel with weights w has mean w·μ and variance wᵀΣw, where μ and Σ are those of the
        input windows. So the norm never reads the layer's output, the model's largest tensor.
        """
        exact = weight.double()
        variance = ((exact @ speech.patch_covariance) * exact).sum(-1).clamp(min=0)
        gain = (variance + _NORM_EPSILON).rsqrt().float() * norm.weight
        folded = weight.T * gain[:, None]
        patches = speech.signal.unfold(0, weight.shape[1], self.strides[0])
        patches = patches.unflatten(0, (-1, self.hop // self.strides[0]))
        patches = patches - speech.patch_mean[speech.owner, None]
        return torch.baddbmm(norm.bias, patches, folded.index_select(0, speech.owner)).flatten(0, 1)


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
        places = torch.where(frames.real, places, size - 1)  # Filler goes where it is not valid.
        spread = x.new_zeros(size, x.shape[1]).index_copy(0, places, x)
        valid = frames.real.new_zeros(size).index_copy(0, places, frames.real)
        return self(spread, valid, shorter), shorter


class FbankFrontend(nn.Module):
    def __init__(self, config: FbankConfig, width: int) -> None:
        super().__init__()
        self.width = width
        self.subsampler = Subsampler(BINS, config.channels, width, config.layers)

    def forward(self, speech: Filterbanks) -> Tensor:
        return self.subsampler(speech.signal, speech.valid, speech.frames)
