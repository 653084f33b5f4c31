"""The encoder of wav2vec 2.0 and of STPT: a front end, masks, convolved positions, layers."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.config.model import FbankConfig, LayerConfig, SpeechEncoderConfig
from stpt.nn.convolution import convolve
from stpt.nn.dropout import dropout, scale_gradient
from stpt.nn.embedding import sinusoids
from stpt.nn.frontends import FbankFrontend, WaveformExtractor
from stpt.nn.packed import Compilable, Layout, Masks, Speech
from stpt.nn.transformer import Stack


class FeatureProjection(Compilable):
    def __init__(self, config: SpeechEncoderConfig, inputs: int, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(inputs)
        self.linear = nn.Linear(inputs, width)
        self.scale = math.sqrt(width) if config.scale_features else 1.0
        self.rate, self.grad_scale = config.input_dropout, config.frontend_grad_scale

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear(self.norm(scale_gradient(x, self.grad_scale or 1))).float() * self.scale
        return dropout(x, self.rate, self.training)


class MaskAndPosition(Compilable):
    """Applies the masks, then adds a weight-normalised convolution over time."""

    def __init__(self, config: SpeechEncoderConfig, width: int) -> None:
        super().__init__()
        kernel, groups = config.position_kernel, config.position_groups
        self.groups, self.gap, self.absolute = groups, kernel // 2, config.sinusoids
        direction = torch.randn(width, width // groups, kernel) * math.sqrt(4 / (kernel * width))
        self.direction = nn.Parameter(direction)
        self.gain = nn.Parameter(direction.norm(dim=(0, 1), keepdim=True))
        self.bias = nn.Parameter(torch.zeros(width))
        self.mask_vector = nn.Parameter(torch.rand(width))

    def forward(
        self, x: Tensor, frames: Layout, time_mask: Tensor | None, channel_mask: Tensor | None
    ) -> Tensor:
        if time_mask is not None:
            x = torch.where(time_mask[:, None], self.mask_vector, x)
        if channel_mask is not None:
            x = x.masked_fill(channel_mask[frames.sequence], 0)
        norm = self.direction.square().sum(dim=(0, 1), keepdim=True).sqrt()
        weight = self.direction * (self.gain / norm)
        places = frames.spread(self.gap)
        # Rounded up, because the CPU kernel is built anew for each length that it meets.
        rows = 64 * math.ceil(frames.spread_rows(self.gap) / 64)
        spread = x.new_zeros(rows, x.shape[1]).index_copy(0, places, x)
        positions = convolve(spread, weight, self.bias, 1, self.gap, self.groups)
        x = x + F.gelu(positions.index_select(0, places))
        return x + sinusoids(frames.position, x.shape[1]) if self.absolute else x


class SpeechEncoder(nn.Module):
    def __init__(self, config: SpeechEncoderConfig, default_layer: LayerConfig) -> None:
        super().__init__()
        layer = config.layer or default_layer
        self.width = layer.width
        self.frontend = (
            FbankFrontend(config.frontend, layer.width)
            if isinstance(config.frontend, FbankConfig)
            else WaveformExtractor(config.frontend)
        )
        self.frontend.requires_grad_(config.frontend_grad_scale > 0)
        self.projection = FeatureProjection(config, self.frontend.width, layer.width)
        self.positions = MaskAndPosition(config, layer.width)
        self.stack = Stack(layer, config.layers, config.layerdrop)

    def features(self, speech: Speech) -> Tensor:
        """Everything before the masks, so that a clean and a masked pass can share it."""
        return self.projection(self.frontend(speech))

    def forward(
        self,
        features: Tensor,
        frames: Layout,
        masks: Masks | None = None,
        rng: np.random.Generator | None = None,
        residual_dropout: bool = True,
    ) -> Tensor:
        masks = masks or Masks()
        x = self.positions(features, frames, masks.time, masks.channels)
        return self.stack(x, frames, rng=rng, residual_dropout=residual_dropout)
