"""The encoder of fairseq's S2T Transformer: a front end, sinusoidal positions, layers."""

from pydantic import NonNegativeInt
from torch import Tensor

from stpt.components.config import ModelConfig
from stpt.components.embedding import InputLayer
from stpt.components.encoder import Encoder, EncoderConfig
from stpt.components.layer import ForwardPass, LayerConfig, LayerType, Stack
from stpt.components.transformer import Transformer
from stpt.nn.packed import Layout


class S2tEncoderConfig(EncoderConfig):
    layers: NonNegativeInt = 12
    layer_type: LayerType = Transformer()

    def check_model(self, model: LayerConfig) -> None:
        self.layer_type.check_shape(model)

    def build(self, model: ModelConfig) -> "S2tEncoder":
        return S2tEncoder(self, model)


class S2tEncoder(Encoder):
    def __init__(self, config: S2tEncoderConfig, model: ModelConfig) -> None:
        super().__init__(config, model)
        self.input = InputLayer(model, learned=False)
        self.stack = Stack(model, (config.layer_type.build(model) for _ in range(config.layers)))

    def forward(self, x: Tensor, frames: Layout, forward_pass: ForwardPass | None) -> Tensor:
        residual_dropout = not forward_pass or forward_pass.residual_dropout
        return self.stack(self.input(x, frames.position), frames, forward_pass, residual_dropout)
