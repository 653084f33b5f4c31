"""The encoder of wav2vec 2.0 and of STPT: a front end, masks, convolved positions, layers."""

import math

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.components.config import ModelConfig
from stpt.components.encoder import Encoder, EncoderConfig
from stpt.components.frontend import FrontendConfig
from stpt.components.layer import ForwardPass, LayerConfig, LayerType, Stack
from stpt.components.transformer import Transformer
from stpt.components.waveform import WaveformConfig
from stpt.core.settings import Rate
from stpt.nn.compilable import Compilable
from stpt.nn.convolution import convolve_apart
from stpt.nn.dropout import dropout, scale_gradient
from stpt.nn.packed import Layout, Masks
from stpt.nn.positions import sinusoids


class Wav2vecConfig(EncoderConfig):
    must_match = ("scale_features", "sinusoids")

    frontend: FrontendConfig = WaveformConfig()
    frontend_grad_scale: NonNegativeFloat = 1.0
    """Multiplies the front end's gradient; 0 freezes it."""
    layer_type: LayerType = Transformer()
    layer: LayerConfig | None = None
    """The layers' own shape and dropout; by default, the rest of the model's."""
    layerdrop: Rate = 0.0
    input_dropout: Rate = 0.0
    scale_features: bool = True
    """Multiply the projected features by the square root of the width."""
    position_kernel: PositiveInt = 128
    position_groups: PositiveInt = 16
    sinusoids: bool = False
    """Also add absolute positions, which the papers do not. They help on very little data."""

    def shape(self, model: LayerConfig) -> LayerConfig:
        return self.layer or model

    def check_model(self, model: LayerConfig) -> None:
        self.layer_type.check_shape(self.shape(model))
        if self.shape(model).width % self.position_groups:
            raise ValueError("width must be a multiple of speech_encoder.position_groups")

    def build(self, model: ModelConfig) -> "Wav2vecEncoder":
        return Wav2vecEncoder(self, self.shape(model))


WAV2VEC2_BASE = Wav2vecConfig(
    frontend_grad_scale=0.1,
    layers=12,
    layer=LayerConfig(heads=12, pre_norm=False),
    layerdrop=0.05,
    input_dropout=0.1,
    scale_features=False,
)


class FeatureProjection(Compilable):
    def __init__(self, config: Wav2vecConfig, inputs: int, width: int) -> None:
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

    def __init__(self, config: Wav2vecConfig, width: int) -> None:
        super().__init__()
        kernel, groups = config.position_kernel, config.position_groups
        self.groups, self.absolute = groups, config.sinusoids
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
        x = x + F.gelu(convolve_apart(x, frames, weight, self.bias, self.groups))
        return x + sinusoids(frames.position, x.shape[1]) if self.absolute else x


class Wav2vecEncoder(Encoder):
    def __init__(self, config: Wav2vecConfig, shape: LayerConfig) -> None:
        super().__init__(config, shape)
        self.frontend.requires_grad_(config.frontend_grad_scale > 0)
        self.positions = MaskAndPosition(config, shape.width)
        layers = (config.layer_type.build(shape) for _ in range(config.layers))
        self.stack = Stack(shape, layers, config.layerdrop)

    def build_projection(self, config: Wav2vecConfig, inputs: int) -> nn.Module:
        return FeatureProjection(config, inputs, self.width)

    def mask(self, x: Tensor, frames: Layout, masks: Masks) -> Tensor:
        return x  # `positions` applies them, in the same compiled graph as its convolution.

    def forward(self, x: Tensor, frames: Layout, forward_pass: ForwardPass | None) -> Tensor:
        masks = forward_pass.masks if forward_pass else Masks()
        x = self.positions(x, frames, masks.time, masks.channels)
        return self.stack(
            x, frames, forward_pass, not forward_pass or forward_pass.residual_dropout
        )
