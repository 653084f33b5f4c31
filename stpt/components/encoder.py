"""The interface of a speech encoder."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from pydantic import NonNegativeInt
from torch import Tensor, nn

from stpt.components.filterbanks import FbankConfig
from stpt.components.frontend import FrontendConfig
from stpt.components.layer import ForwardPass, LayerConfig
from stpt.core.choices import Extension
from stpt.core.registry import Registry
from stpt.nn.packed import Layout, Masks, Speech

if TYPE_CHECKING:
    from stpt.components.config import ModelConfig


class EncoderConfig(Extension):
    registry = Registry(
        "encoders",
        wav2vec="stpt.components.wav2vec_encoder:Wav2vecConfig",
        s2t="stpt.components.s2t_encoder:S2tEncoderConfig",
        espnet_conformer="stpt.components.espnet:EspnetConformer",
        espnet_e_branchformer="stpt.components.espnet:EspnetEBranchformer",
    )

    frontend: FrontendConfig = FbankConfig()
    layers: NonNegativeInt = 6

    def shape(self, model: LayerConfig) -> LayerConfig:
        """Its width, above all. By default, that of the rest of the model."""
        return model

    def check_model(self, model: LayerConfig) -> None:
        """Raises ValueError if it cannot be part of that model."""

    @abstractmethod
    def build(self, model: "ModelConfig") -> "Encoder": ...


class Encoder(nn.Module):
    """Speech to one vector for each frame of `speech.frames`. A subclass writes `forward`."""

    def __init__(self, config: EncoderConfig, model: LayerConfig) -> None:
        super().__init__()
        self.width = config.shape(model).width
        self.frontend = config.frontend.build(self.width)
        self.projection = self.build_projection(config, self.frontend.width)

    def build_projection(self, config: Any, inputs: int) -> nn.Module:
        return nn.Identity() if inputs == self.width else nn.Linear(inputs, self.width)

    def embed(self, speech: Speech) -> Tensor:
        """Everything before the masks, so that a clean and a masked pass can share it."""
        return self.projection(self.frontend(speech))

    def mask(self, x: Tensor, frames: Layout, masks: Masks) -> Tensor:
        if masks.time is not None:
            x = x.masked_fill(masks.time[:, None], 0)
        if masks.channels is not None:
            x = x.masked_fill(masks.channels[frames.sequence], 0)
        return x

    def encode(
        self, embedded: Tensor, frames: Layout, forward_pass: ForwardPass | None = None
    ) -> Tensor:
        return self(
            self.mask(embedded, frames, forward_pass.masks) if forward_pass else embedded,
            frames,
            forward_pass,
        )

    @abstractmethod
    def forward(self, x: Tensor, frames: Layout, forward_pass: ForwardPass | None) -> Tensor:
        """[rows, width] to the same. Each layer's output is added to `forward_pass.layers`."""
