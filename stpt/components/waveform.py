"""The convolutional feature extractor of wav2vec 2.0. It works channels-last."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, cast

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.audio.fbank import standardise
from stpt.audio.reading import RATE
from stpt.components.frontend import Features, Frontend, FrontendConfig, Geometry
from stpt.nn.compilable import Compilable
from stpt.nn.convolution import convolve
from stpt.nn.packed import LayoutShape, Speech

type Convolution = tuple[PositiveInt, PositiveInt, PositiveInt]

_NORM_EPSILON = 1e-5
_VARIANCE_FLOOR = 1e-7


class WaveformConfig(FrontendConfig):
    """The convolutional extractor of wav2vec 2.0."""

    must_match = ("convolutions", "standardise")

    convolutions: tuple[Convolution, ...] = Field(
        ((512, 10, 5), *[(512, 3, 2)] * 4, *[(512, 2, 2)] * 2), min_length=1
    )
    """Channels, kernel and stride of each layer."""
    norm: Literal["group", "layer"] = "group"
    """GroupNorm in the first layer, or LayerNorm in every layer."""
    bias: bool = False
    standardise: bool = False
    """Give each utterance's samples zero mean and unit variance."""

    @property
    def geometry(self) -> Geometry:
        return Geometry.of_convolutions(layer[1:] for layer in self.convolutions)

    def features(self, cmvn: np.ndarray | None = None) -> "WaveformFeatures":
        return WaveformFeatures(self)

    def build(self, width: int) -> "WaveformExtractor":
        return WaveformExtractor(self)


@dataclass
class Waveforms(Speech):
    owner: Tensor
    """The utterance under each frame, gaps included."""
    patch_mean: Tensor
    patch_covariance: Tensor
    """Of the windows that the first convolution sees in each utterance."""


class WaveformFeatures(Features):
    cpu_batch_seconds = 20
    max_batch_seconds = (1 << 24) / RATE
    """The first layer's output must stay under 2³¹ values."""

    def __init__(self, config: WaveformConfig) -> None:
        super().__init__(config.geometry)
        self.config = config

    def count_frames(self, samples: np.ndarray) -> np.ndarray:
        return self.geometry.frames(samples)

    def extract(self, samples: np.ndarray) -> np.ndarray:
        missing = self.geometry.field - len(samples)
        return np.pad(samples, (0, missing)) if missing > 0 else samples

    def normalise(self, extracted: np.ndarray) -> np.ndarray:
        return standardise(extracted, _VARIANCE_FLOOR) if self.config.standardise else extracted

    def collate(self, signals: Sequence[np.ndarray], shape: LayoutShape | None = None) -> Waveforms:
        (frames, edges), hop = self.lay_out(signals, shape), self.geometry.hop
        rows, (_, kernel, stride) = (
            frames.spread_rows(self.geometry.gap),
            self.config.convolutions[0],
        )
        samples, owner = (
            np.zeros(hop * rows + kernel - stride, np.float32),
            np.zeros(rows, np.int64),
        )
        means = np.zeros((frames.slots, kernel), np.float32)
        covariances = np.zeros((frames.slots, kernel, kernel))
        for number, (start, stop) in enumerate(pairwise(edges)):
            seen = signals[number][: stop - start]  # No frame sees the rest, but the norm does.
            samples[start : start + len(seen)] = seen
            owner[start // hop : stop // hop] = number
            if self.config.norm == "group":
                means[number], covariances[number] = _patch_moments(signals[number], kernel, stride)
        moments = map(torch.from_numpy, (owner, means, covariances))
        return Waveforms(torch.from_numpy(samples), frames, *moments)


def _patch_moments(samples: np.ndarray, kernel: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    windows = np.lib.stride_tricks.sliding_window_view(samples, kernel)[::stride]
    patches = np.ascontiguousarray(windows.T, np.float64)
    mean = patches.mean(axis=1)
    return mean, patches @ patches.T / len(windows) - np.outer(mean, mean)


class WaveformExtractor(Frontend, Compilable):
    def __init__(self, config: WaveformConfig) -> None:
        super().__init__()
        geometry = config.geometry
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
