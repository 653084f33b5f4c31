"""The settings that every model has. Each method adds its own."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, Self

from pydantic import Field, PositiveInt, model_validator
from torch import nn

from stpt.components.decoder import DecoderConfig
from stpt.components.encoder import EncoderConfig
from stpt.components.layer import LayerConfig
from stpt.components.transformer_decoder import TransformerDecoderConfig
from stpt.core.choices import Extension, OpenSection
from stpt.core.registry import Registry
from stpt.text.vocabulary import Vocabulary


class HeadConfig(Extension):
    """An output layer that only an objective needs. Training gives the model those that its
    objectives ask for, each as a part of its own."""

    registry = Registry(
        "heads",
        ctc_head="stpt.objectives.target_ctc:CtcHeadConfig",
        transcript_head="stpt.objectives.transcript_ctc:TranscriptHeadConfig",
    )

    def check_model(self, model: "SpeechModelConfig") -> None:
        """Raises ValueError if that model cannot have it."""

    @abstractmethod
    def build(self, model: "SpeechModelConfig", vocabulary: Vocabulary) -> nn.Module: ...

    def symbols(self, vocabulary: Vocabulary) -> Sequence[str]:
        """What its outputs stand for. A later stage inherits it only if they are the same."""
        return ()


class ModelConfig(LayerConfig, OpenSection):
    open_to = HeadConfig.registry
    __pydantic_extra__: dict[str, HeadConfig] = Field(init=False)

    decoder: DecoderConfig = TransformerDecoderConfig()
    decoder_layers: PositiveInt = 6
    max_tokens: PositiveInt = 1024
    """The longest token sequence that is trained on or generated."""
    positions: Literal["learned", "sinusoidal"] = "sinusoidal"
    embedding_norm: bool = False
    tie_embeddings: bool = False
    """One matrix for the decoder's input and output."""

    @property
    def output_heads(self) -> dict[str, HeadConfig]:
        return self.__pydantic_extra__

    def with_output_heads(self, heads: dict[str, HeadConfig]) -> Self:
        changed = self.model_copy()
        changed.output_heads.clear()
        changed.output_heads.update(heads)
        return changed

    def symbols(self, vocabulary: Vocabulary) -> dict[str, Sequence[str]]:
        """For each part that has a row of weights for each symbol, those symbols."""
        heads = {name: head.symbols(vocabulary) for name, head in self.output_heads.items()}
        return {"decoder": vocabulary.target.symbols, **heads}


class SpeechModelConfig(ModelConfig):
    encoder_key: ClassVar[str]
    """The name of the speech encoder, both in the settings and among the model's parts."""

    @property
    def encoder_config(self) -> EncoderConfig:
        return getattr(self, self.encoder_key)

    @property
    def speech_width(self) -> int:
        return self.encoder_config.shape(self).width

    @property
    def layer_widths(self) -> list[int]:
        """Of each encoder layer that speech passes through."""
        return [self.speech_width] * self.encoder_config.layers

    @model_validator(mode="after")
    def _check_encoder(self) -> Self:
        self.encoder_config.check_model(self)
        self.check_widths()
        return self

    def check_widths(self) -> None:
        if self.speech_width != self.width:
            raise ValueError(f"width must be the speech encoder's, {self.speech_width}")
