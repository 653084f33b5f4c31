"""STEMM's mixup, for any model with one encoder for both speech and text."""

from abc import abstractmethod

import numpy as np

from stpt.config.model import SpeechModelConfig
from stpt.config.subtasks import Mixup, S2t, T2t
from stpt.models.base import Loss, SpeechModel
from stpt.nn.mixup import MixupLoss, SpeechBranch, mix
from stpt.nn.packed import Masks, Sequences, Speech, Tokens
from stpt.objectives.batch import Pack
from stpt.text.vocabulary import Vocabulary

type Rng = np.random.Generator | None
"""Draws LayerDrop."""


class SpeechTextModel(SpeechModel):
    def __init__(self, config: SpeechModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.speech_branch = SpeechBranch()
        self.mixup_loss = MixupLoss()

    @abstractmethod
    def embed_speech(
        self, speech: Speech, masks: Masks | None = None, rng: Rng = None
    ) -> Sequences: ...

    @abstractmethod
    def embed_text(self, source: Tokens) -> Sequences: ...

    @abstractmethod
    def encode_embedded(self, embedded: Sequences, rng: Rng = None) -> Sequences:
        """Takes embedded speech, embedded text, or any mixture of the two."""

    def encode(self, speech: Speech) -> Sequences:
        return self.encode_embedded(self.embed_speech(speech))

    def encode_text(self, source: Tokens, rng: Rng = None) -> Sequences:
        return self.encode_embedded(self.embed_text(source), rng)

    def t2t(self, pack: Pack, settings: T2t) -> Loss:
        memory = self.encode_text(pack.source, pack.layerdrop_rng())
        return self.decoder_loss(pack, memory, settings)

    def s2t(self, pack: Pack, settings: S2t) -> Loss:
        rng = pack.layerdrop_rng()
        memory = self.encode_embedded(self.embed_speech(pack.speech, pack.masks, rng), rng)
        return self.decoder_loss(pack, memory, settings)

    def mixup(self, pack: Pack, settings: Mixup) -> Loss:
        target, weight, rng = pack.target, self.decoder.output_weight, pack.layerdrop_rng()
        speech = self.embed_speech(pack.speech, pack.masks, rng)
        memory = self.encode_embedded(speech, rng)
        hidden = self.decoder(target, memory)
        log_p, speech_loss, correct, ratio = self.speech_branch(
            hidden, weight, target.gold, target.layout, settings.label_smoothing
        )
        if settings.ratio != "uncertainty":
            ratio = ratio.new_full(ratio.shape, settings.ratio)
        mixed = mix(speech, self.embed_text(pack.source), pack.spans, ratio)
        mixed_loss, divergence = self.mixup_loss(
            log_p,
            self.decoder(target, self.encode_embedded(mixed, rng)),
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
        return Loss(loss, stats | {"ratio": ratio[: len(pack.ids)].mean()}, hidden, memory)
