"""STEMM: speech-text manifold mixup (Fang et al., 2022, arXiv 2203.10426)."""

from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from stpt.components.config import SpeechModelConfig
from stpt.components.embedding import InputLayer
from stpt.components.encoder import EncoderConfig
from stpt.components.layer import ForwardPass
from stpt.components.model import SpeechTextModel
from stpt.components.subsampler import FrameSubsampler
from stpt.components.transformer import transformer_stack
from stpt.components.wav2vec_encoder import WAV2VEC2_BASE
from stpt.core.settings import Rate
from stpt.methods.method import Method, Stage
from stpt.nn.dropout import dropout
from stpt.nn.packed import Layout, Sequences, Speech, Tokens
from stpt.text.vocabulary import Vocabulary


class TranslationEncoder(nn.Module):
    def __init__(self, config: "StemmConfig") -> None:
        super().__init__()
        self.input = InputLayer(config, learned=False)
        self.stack = transformer_stack(config, config.encoder_layers)

    def forward(
        self, vectors: Tensor, layout: Layout, forward_pass: ForwardPass | None
    ) -> Sequences:
        return self.stack(self.input(vectors, layout.position), layout, forward_pass), layout


class Stemm(SpeechTextModel):
    config: "StemmConfig"

    def __init__(self, config: "StemmConfig", vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.speech_encoder = config.speech_encoder.build(config)
        self.subsampler = FrameSubsampler(
            config.speech_width, config.subsampler_channels, config.width, config.subsampler_layers
        )
        self.translation_encoder = TranslationEncoder(config)
        self.decoder = config.decoder.build(config, vocabulary.target, attends=True)

    def idle_parts(self, roles: Collection[str]) -> set[str]:
        return set() if "speech" in roles else {"speech_encoder", "subsampler"}

    def encoded_counts(self, frame_counts: list[int], layer: int | None = None) -> list[int]:
        if layer and layer <= self.config.speech_encoder.layers:
            return frame_counts
        return [-(-count // self.subsampler.stride) for count in frame_counts]

    def embed_speech(self, speech: Speech, forward_pass: ForwardPass | None = None) -> Sequences:
        x = self.speech_encoder.encode(
            self.speech_encoder.embed(speech), speech.frames, forward_pass
        )
        x, frames = self.subsampler.subsample(x, speech.frames)
        return dropout(x.float(), self.config.dropout, self.training), frames

    def embed_text(self, source: Tokens) -> Sequences:
        """One table serves source and target."""
        return self.decoder.look_up(source.ids), source.layout

    def encode_embedded(
        self, embedded: Sequences, forward_pass: ForwardPass | None = None
    ) -> Sequences:
        return self.translation_encoder(*embedded, forward_pass)


class StemmConfig(Method, SpeechModelConfig):
    network = Stemm
    encoder_key = "speech_encoder"
    source_units = "subwords"
    learns_vocabulary_from_text_only = False

    width: PositiveInt = 512
    ffn: PositiveInt = 2048
    activation: Literal["gelu", "relu", "swish"] = "relu"
    activation_dropout: Rate = 0.1
    embedding_norm: bool = True
    speech_encoder: EncoderConfig = WAV2VEC2_BASE
    subsampler_layers: PositiveInt = 2
    subsampler_channels: PositiveInt = Field(1024, multiple_of=2)
    encoder_layers: PositiveInt = 6

    @classmethod
    def stages(cls) -> Sequence[Stage]:
        """The acoustic encoder is pre-trained by itself, and joins the text model in stage 7."""
        acoustic = Stage("pretrain", is_separate=True)
        return [Stage("bitext"), Stage("text"), acoustic, Stage("finetune")]

    @property
    def layer_widths(self) -> list[int]:
        return super().layer_widths + [self.width] * self.encoder_layers

    def check_widths(self) -> None:
        """The subsampler bridges any two."""
