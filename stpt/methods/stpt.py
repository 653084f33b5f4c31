"""STPT: unified speech-text pre-training (Tang et al., 2022, arXiv 2204.05409)."""

from collections.abc import Collection, Sequence
from typing import Literal

from pydantic import PositiveInt
from torch import Tensor, nn

from stpt.components.config import SpeechModelConfig
from stpt.components.embedding import TokenInput
from stpt.components.encoder import EncoderConfig
from stpt.components.layer import ForwardPass
from stpt.components.model import PhonemeModel
from stpt.components.transformer import transformer_stack
from stpt.components.wav2vec_encoder import Wav2vecConfig
from stpt.core.errors import UserError
from stpt.core.settings import Rate
from stpt.methods.method import Method
from stpt.nn.packed import Layout, Sequences, Speech, Tokens
from stpt.text.tokenizer import Tokenizer
from stpt.text.vocabulary import Vocabulary


class Stpt(PhonemeModel):
    config: "StptConfig"

    def __init__(self, config: "StptConfig", vocabulary: Vocabulary) -> None:
        if not vocabulary.phonemes:
            raise UserError("an stpt model needs phonemes; prepare the text with --method stpt")
        super().__init__(config, vocabulary)
        self.speech_encoder = config.speech_encoder.build(config)
        self.phoneme_input = TokenInput(config, len(vocabulary.phonemes), Tokenizer.pad)
        self.shared_encoder = transformer_stack(
            config, config.shared_layers, config.shared_layerdrop
        )
        self.decoder = config.decoder.build(config, vocabulary.target, attends=True)
        self.phoneme_head = (
            nn.Linear(config.width, config.width) if config.head_projection else nn.Identity()
        )

    def idle_parts(self, roles: Collection[str]) -> set[str]:
        role_of = {
            "speech_encoder": "speech",
            "phoneme_head": "phonemes",
            "phoneme_input": "text",
            "decoder": "decoder",
        }
        if self.config.sharing == "pse":
            role_of["shared_encoder"] = "decoder"
        return {part for part, role in role_of.items() if role not in roles}

    def embed_speech(self, speech: Speech, forward_pass: ForwardPass | None = None) -> Sequences:
        embedded = self.speech_encoder.embed(speech)
        return self.speech_encoder.encode(embedded, speech.frames, forward_pass), speech.frames

    def embed_text(self, source: Tokens) -> Sequences:
        return self.phoneme_input(source.ids, source.layout.position), source.layout

    def encode_embedded(
        self, embedded: Sequences, forward_pass: ForwardPass | None = None
    ) -> Sequences:
        return self.shared_encoder(*embedded, forward_pass), embedded[1]

    @property
    def phoneme_table(self) -> Tensor:
        return self.phoneme_input.table.weight

    def phoneme_states(
        self, embedded: Tensor, frames: Layout, forward_pass: ForwardPass | None = None
    ) -> Tensor:
        x = self.speech_encoder.encode(embedded, frames, forward_pass)
        if self.config.sharing == "fse":
            x = self.shared_encoder(x, frames, forward_pass)
        return self.phoneme_head(x)


class StptConfig(Method, SpeechModelConfig):
    network = Stpt
    encoder_key = "speech_encoder"
    source_units = "phonemes"
    source_eos = True

    positions: Literal["learned", "sinusoidal"] = "learned"
    embedding_norm: bool = True
    speech_encoder: EncoderConfig = Wav2vecConfig()
    shared_layers: PositiveInt = 6
    shared_layerdrop: Rate = 0.0
    sharing: Literal["fse", "pse"] = "fse"
    """Whether SSL and S2P pass through the shared encoder (fse) or stop before it (pse)."""
    head_projection: bool = False
    """A linear layer before the phoneme head, as in the authors' translation models."""

    @property
    def layer_widths(self) -> list[int]:
        return super().layer_widths + [self.width] * self.shared_layers

    def symbols(self, vocabulary: Vocabulary) -> dict[str, Sequence[str]]:
        return super().symbols(vocabulary) | {"phoneme_input": vocabulary.phonemes}
