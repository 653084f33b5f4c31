"""STEMM: speech-text manifold mixup (Fang et al., 2022, arXiv 2203.10426)."""

from collections.abc import Collection

import numpy as np
from torch import Tensor, nn

from stpt.config.model import StemmConfig
from stpt.config.subtasks import Mixup, S2t, T2t
from stpt.data.packing import Pack
from stpt.models.base import Loss, SpeechModel
from stpt.nn.decoder import Decoder
from stpt.nn.dropout import dropout
from stpt.nn.embedding import InputLayer
from stpt.nn.frontends import FrameSubsampler
from stpt.nn.mixup import MixupLoss, SpeechBranch, mix
from stpt.nn.packed import Layout, Masks, Speech
from stpt.nn.speech_encoder import SpeechEncoder
from stpt.nn.transformer import Stack
from stpt.text.vocabulary import Vocabulary


class TranslationEncoder(nn.Module):
    """Takes speech frames, subword embeddings, or any mixture of the two."""

    def __init__(self, config: StemmConfig) -> None:
        super().__init__()
        self.input = InputLayer(config, learned=False)
        self.stack = Stack(config, config.encoder_layers)

    def forward(self, vectors: Tensor, layout: Layout) -> tuple[Tensor, Layout]:
        return self.stack(self.input(vectors, layout.position), layout), layout


class Stemm(SpeechModel):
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
        self.speech_branch = SpeechBranch()
        self.mixup_loss = MixupLoss()

    def t2t(self, pack: Pack, settings: T2t) -> Loss:
        memory = self.translation_encoder(self.embed(pack.source.ids), pack.source.layout)
        return self.decoder_loss(pack, memory, settings)

    def s2t(self, pack: Pack, settings: S2t) -> Loss:
        speech = self.embed_speech(pack.speech, pack.masks, pack.layerdrop_rng())
        return self.decoder_loss(pack, self.translation_encoder(*speech), settings)

    def mixup(self, pack: Pack, settings: Mixup) -> Loss:
        target, weight = pack.target, self.decoder.output_weight
        speech = self.embed_speech(pack.speech, pack.masks, pack.layerdrop_rng())
        hidden = self.decoder(target, self.translation_encoder(*speech))
        log_p, speech_loss, correct, ratio = self.speech_branch(
            hidden, weight, target.gold, target.layout, settings.label_smoothing
        )
        if settings.ratio != "uncertainty":
            ratio = ratio.new_full(ratio.shape, settings.ratio)
        text = self.embed(pack.source.ids), pack.source.layout
        hidden = self.decoder(
            target, self.translation_encoder(*mix(speech, text, pack.spans, ratio))
        )
        mixed_loss, divergence = self.mixup_loss(
            log_p,
            hidden,
            weight,
            target.gold,
            pack.has_source[target.layout.sequence],
            settings.label_smoothing,
            settings.divergence,
        )
        sums = {
            "speech_loss": speech_loss,
            "mixed_loss": mixed_loss,
            "divergence": divergence,
            "acc": correct,
        }
        stats = {key: total / target.count for key, total in sums.items()}
        loss = speech_loss + mixed_loss + settings.divergence_weight * divergence
        return Loss(loss, stats | {"ratio": ratio[: len(pack.ids)].mean()})

    def idle_parts(self, subtasks: Collection[str]) -> set[str]:
        return {"speech_encoder", "subsampler"} if set(subtasks) == {"t2t"} else set()

    def encode(self, speech: Speech) -> tuple[Tensor, Layout]:
        return self.translation_encoder(*self.embed_speech(speech))

    def embed(self, ids: Tensor) -> Tensor:
        """One table serves source and target."""
        return self.decoder.embedding.table(ids)

    def embed_speech(
        self, speech: Speech, masks: Masks | None = None, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Layout]:
        x = self.speech_encoder(self.speech_encoder.features(speech), speech.frames, masks, rng)
        x, frames = self.subsampler.subsample(x, speech.frames)
        return dropout(x.float(), self.config.dropout, self.training), frames
