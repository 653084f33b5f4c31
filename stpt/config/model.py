"""Architectures. Defaults are the published ones."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from stpt.core.settings import Rate, Section

type Convolution = tuple[PositiveInt, PositiveInt, PositiveInt]


class LayerConfig(Section):
    """What the layers of one Transformer stack have in common."""

    width: PositiveInt = 768
    heads: PositiveInt = 8
    ffn: PositiveInt = 3072
    activation: Literal["gelu", "relu"] = "gelu"
    pre_norm: bool = True
    """LayerNorm before each sublayer; false puts it after, as in wav2vec 2.0 Base."""
    dropout: Rate = 0.1
    attention_dropout: Rate = 0.1
    activation_dropout: Rate = 0.0

    @property
    def has_dropout(self) -> bool:
        return bool(self.dropout or self.attention_dropout or self.activation_dropout)

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width {self.width} must be even and a multiple of heads")
        return self


class WaveformConfig(Section):
    """The convolutional extractor of wav2vec 2.0."""

    type: Literal["waveform"] = "waveform"
    convolutions: tuple[Convolution, ...] = Field(
        ((512, 10, 5), *[(512, 3, 2)] * 4, *[(512, 2, 2)] * 2), min_length=1
    )
    """Channels, kernel and stride of each layer."""
    norm: Literal["group", "layer"] = "group"
    """GroupNorm in the first layer, or LayerNorm in every layer."""
    bias: bool = False
    standardise: bool = False
    """Give each utterance's samples zero mean and unit variance."""


class FbankConfig(Section):
    """80 log-mel bins, then stride-2 convolutions with gated linear units."""

    type: Literal["fbank"] = "fbank"
    cmvn: Literal["utterance", "global"] = "utterance"
    layers: PositiveInt = 2
    channels: PositiveInt = Field(1024, multiple_of=2)


class SpeechEncoderConfig(Section):
    frontend: Annotated[WaveformConfig | FbankConfig, Field(discriminator="type")] = (
        WaveformConfig()
    )
    frontend_grad_scale: NonNegativeFloat = 1.0
    """Multiplies the front end's gradient; 0 freezes it."""
    layers: NonNegativeInt = 6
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


class TextModelConfig(LayerConfig):
    """What every model has: a decoder, and perhaps token inputs to an encoder."""

    decoder_layers: PositiveInt = 6
    max_tokens: PositiveInt = 1024
    """The longest token sequence that is trained on or generated."""
    positions: Literal["learned", "sinusoidal"] = "sinusoidal"
    embedding_norm: bool = False
    tie_embeddings: bool = False
    """One matrix for the decoder's input and output."""
    ctc_head: bool = False
    """Training sets this, according to whether a subtask has `ctc`."""

    @property
    def speech_width(self) -> int:
        return self.width


class _SpeechEncoderModelConfig(TextModelConfig):
    embedding_norm: bool = True
    speech_encoder: SpeechEncoderConfig = SpeechEncoderConfig()

    @property
    def frontend(self) -> WaveformConfig | FbankConfig:
        return self.speech_encoder.frontend

    @property
    def speech_width(self) -> int:
        return (self.speech_encoder.layer or self).width

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        if self.speech_width % self.speech_encoder.position_groups:
            raise ValueError("width must be a multiple of speech_encoder.position_groups")
        return self


class StptConfig(_SpeechEncoderModelConfig):
    method: Literal["stpt"] = "stpt"
    positions: Literal["learned", "sinusoidal"] = "learned"
    shared_layers: PositiveInt = 6
    shared_layerdrop: Rate = 0.0
    sharing: Literal["fse", "pse"] = "fse"
    """Whether SSL and S2P pass through the shared encoder (fse) or stop before it (pse)."""
    head_projection: bool = False
    """A linear layer before the phoneme head, as in the authors' translation models."""

    @model_validator(mode="after")
    def _check_widths(self) -> Self:
        if self.speech_width != self.width:
            raise ValueError(f"width must be the speech encoder's, {self.speech_width}")
        return self


_S2T_SIZES = {"s": (256, 4, 2048, 0.1), "m": (512, 8, 2048, 0.15), "l": (1024, 16, 4096, 0.2)}


class S2tConfig(TextModelConfig):
    method: Literal["s2t"] = "s2t"
    size: Literal["s", "m", "l", "sp", "mp", "lp"] = "s"
    """fairseq's `s2t_transformer_*`; p means 16 encoder layers. Other keys override it."""
    activation: Literal["gelu", "relu"] = "relu"
    frontend: FbankConfig = FbankConfig()
    encoder_layers: PositiveInt = 12

    @model_validator(mode="before")
    @classmethod
    def _apply_size(cls, values: Any) -> Any:
        size = str(values.get("size", "s")) if isinstance(values, dict) else ""
        if size[:1] not in _S2T_SIZES:
            return values
        width, heads, ffn, dropout = _S2T_SIZES[size[0]]
        # As in fairseq, the other two dropouts follow the first unless they are set.
        dropouts = ("dropout", "attention_dropout", "activation_dropout")
        preset = dict.fromkeys(dropouts, values.get("dropout", dropout))
        shape = {"width": width, "heads": heads, "ffn": ffn}
        return preset | shape | {"encoder_layers": 16 if size.endswith("p") else 12} | values


WAV2VEC2_BASE = SpeechEncoderConfig(
    frontend_grad_scale=0.1,
    layers=12,
    layer=LayerConfig(heads=12, pre_norm=False),
    layerdrop=0.05,
    input_dropout=0.1,
    scale_features=False,
)


class StemmConfig(_SpeechEncoderModelConfig):
    method: Literal["stemm"] = "stemm"
    width: PositiveInt = 512
    ffn: PositiveInt = 2048
    activation: Literal["gelu", "relu"] = "relu"
    activation_dropout: Rate = 0.1
    speech_encoder: SpeechEncoderConfig = WAV2VEC2_BASE
    subsampler_layers: PositiveInt = 2
    subsampler_channels: PositiveInt = Field(1024, multiple_of=2)
    encoder_layers: PositiveInt = 6


class LmConfig(TextModelConfig):
    method: Literal["lm"] = "lm"
    width: PositiveInt = 512
    ffn: PositiveInt = 2048
    tie_embeddings: bool = True


type SpeechModelConfig = StptConfig | S2tConfig | StemmConfig
ModelConfig = Annotated[
    StptConfig | S2tConfig | StemmConfig | LmConfig, Field(discriminator="method")
]
