"""STEMM: speech-text manifold mixup (Fang et al., 2022, arXiv 2203.10426)."""

from collections.abc import Collection

from torch import Tensor, nn

from stpt.config.model import StemmConfig
from stpt.models.mixing import Rng, SpeechTextModel
from stpt.nn.decoder import Decoder
from stpt.nn.dropout import dropout
from stpt.nn.embedding import InputLayer
from stpt.nn.frontends import FrameSubsampler
from stpt.nn.packed import Layout, Masks, Sequences, Speech, Tokens
from stpt.nn.speech_encoder import SpeechEncoder
from stpt.nn.transformer import Stack
from stpt.text.vocabulary import Vocabulary


class TranslationEncoder(nn.Module):
    def __init__(self, config: StemmConfig) -> None:
        super().__init__()
        self.input = InputLayer(config, learned=False)
        self.stack = Stack(config, config.encoder_layers)

    def forward(self, vectors: Tensor, layout: Layout) -> Sequences:
        return self.stack(self.input(vectors, layout.position), layout), layout


class Stemm(SpeechTextModel):
    config: StemmConfig

    def __init__(self, config: StemmConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.speech_encoder = SpeechEncoder(config.speech_encoder, config)
        self.subsampler = FrameSubsampler(
            self.speech_encoder.width,
            config.subsampler_channels,
            config.width,
            config.subsampler_layers,
        )
        self.translation_encoder = TranslationEncoder(config)
        self.decoder = Decoder(config, len(vocabulary.pieces))

    def idle_parts(self, subtasks: Collection[str]) -> set[str]:
        return {"speech_encoder", "subsampler"} if set(subtasks) == {"t2t"} else set()

    def encoded_counts(self, frame_counts: list[int]) -> list[int]:
        return [-(-count // self.subsampler.stride) for count in frame_counts]

    def encode_embedded(self, embedded: Sequences, rng: Rng = None) -> Sequences:
        return self.translation_encoder(*embedded)

    def embed_text(self, source: Tokens) -> Sequences:
        """One table serves source and target."""
        return self.decoder.embedding.table(source.ids), source.layout

    def embed_speech(
        self, speech: Speech, masks: Masks | None = None, rng: Rng = None
    ) -> Sequences:
        x = self.speech_encoder(self.speech_encoder.features(speech), speech.frames, masks, rng)
        x, frames = self.subsampler.subsample(x, speech.frames)
        return dropout(x.float(), self.config.dropout, self.training), frames
