"""STPT: unified speech-text pre-training (Tang et al., 2022, arXiv 2204.05409)."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from stpt.config.model import StptConfig
from stpt.config.subtasks import Paired, S2p, Ssl
from stpt.models.base import Loss
from stpt.models.mixing import Rng, SpeechTextModel
from stpt.nn.ctc import ctc
from stpt.nn.decoder import Decoder
from stpt.nn.dropout import scale_gradient
from stpt.nn.embedding import TokenInput
from stpt.nn.losses import (
    Contrastive,
    CrossAttentiveRegularisation,
    GuidedCrossEntropy,
    MaskedDivergence,
    log_probabilities,
)
from stpt.nn.packed import Layout, Masks, Sequences, Speech, Tokens
from stpt.nn.speech_encoder import SpeechEncoder
from stpt.nn.transformer import Stack
from stpt.objectives.batch import Pack
from stpt.text.vocabulary import Vocabulary


class Stpt(SpeechTextModel):
    config: StptConfig

    def __init__(self, config: StptConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.speech_encoder = SpeechEncoder(config.speech_encoder, config)
        self.phoneme_input = TokenInput(config, len(vocabulary.phonemes))
        self.shared_encoder = Stack(config, config.shared_layers, config.shared_layerdrop)
        self.decoder = Decoder(config, len(vocabulary.pieces))
        self.phoneme_head = (
            nn.Linear(config.width, config.width) if config.head_projection else nn.Identity()
        )
        self.masked_divergence = MaskedDivergence()
        self.contrastive = Contrastive()
        self.guided_cross_entropy = GuidedCrossEntropy()
        self.regularisation = CrossAttentiveRegularisation()

    def ssl(self, pack: Pack, settings: Ssl) -> Loss:
        rng, frames = pack.layerdrop_rng(), pack.speech.frames
        features = self.speech_encoder.features(pack.speech)
        masked = self.phoneme_states(features, frames, pack.masks, rng, residual_dropout=False)
        if settings.loss == "contrastive":
            loss, correct = self.contrastive(
                masked, features, frames, pack.masks.time, pack.distractors, settings.temperature
            )
            return Loss(loss, {"acc": correct / pack.masks.count})
        with torch.no_grad():
            clean = self.phoneme_states(features, frames, None, rng, residual_dropout=False)
        phonemes = self.phoneme_input.table.weight.detach()
        loss, agreed, perplexity = self.masked_divergence(clean, masked, phonemes, pack.masks.time)
        return Loss(loss, {"acc": agreed / pack.masks.count, "perplexity": perplexity})

    def s2p(self, pack: Pack, settings: S2p) -> Loss:
        features, rng = self.speech_encoder.features(pack.speech), pack.layerdrop_rng()
        states = self.phoneme_states(features, pack.speech.frames, pack.masks, rng)
        phonemes = self.phoneme_input.table.weight
        if settings.loss == "ctc":
            log_p, frames = log_probabilities(states, phonemes), pack.speech.frames
            labels = pack.source.ids, pack.source.layout, pack.source_counts
            losses = ctc(log_p, frames, pack.frame_counts, *labels)
            return Loss(losses.sum(), {"impossible": (losses == 0).float().mean()})
        loss, correct = self.cross_entropy(states, phonemes, pack.labels)
        return Loss(loss, {"acc": correct / pack.speech.count})

    def paired(self, pack: Pack, settings: Paired) -> Loss:
        rng, target = pack.layerdrop_rng(), pack.target
        speech, frames = self.embed_speech(pack.speech, pack.masks, rng)
        speech = self.shared_encoder(speech, frames, rng=rng, close=False)
        text, tokens = self.embed_text(pack.source)
        text = self.shared_encoder(text, tokens, rng=rng, close=False)

        def closed(encoded: Tensor) -> Tensor:
            return scale_gradient(self.shared_encoder.close(encoded), settings.encoder_grad_scale)

        memory = closed(speech), frames
        hidden = self.decoder(target, memory)
        speech_loss, text_loss, correct = self.guided_cross_entropy(
            hidden,
            self.decoder(target, (closed(text), tokens)),
            self.decoder.output_weight,
            target.gold,
            pack.has_source[target.layout.sequence],
            settings.kd,
            settings.label_smoothing,
        )
        loss, sums = speech_loss + text_loss, {"speech_loss": speech_loss, "acc": correct}
        if settings.car:
            counted = pack.has_source[frames.sequence]
            sums["car"] = self.regularisation(speech, frames, text, tokens, counted)
            loss = loss + settings.car * sums["car"]
        stats = {key: total / target.count for key, total in sums.items()}
        return Loss(loss, stats, hidden, memory)

    def count(self, subtask: str, pack: Pack) -> int:
        if subtask == "ssl":
            return pack.masks.count
        if subtask == "s2p":
            return sum(pack.source_counts) if "source" in pack.settings.needs else pack.speech.count
        return pack.target.count * (2 if subtask == "paired" else 1)

    def idle_parts(self, subtasks: Collection[str]) -> set[str]:
        users = {
            "speech_encoder": {"ssl", "s2p", "s2t", "paired", "mixup"},
            "phoneme_head": {"ssl", "s2p"},
            "phoneme_input": {"t2t", "s2p", "paired", "mixup"},
            "decoder": {"t2t", "s2t", "paired", "mixup"},
        }
        if self.config.sharing == "pse":
            users["shared_encoder"] = users["decoder"]
        return {part for part, names in users.items() if names.isdisjoint(subtasks)}

    def embed_speech(
        self, speech: Speech, masks: Masks | None = None, rng: Rng = None
    ) -> Sequences:
        features = self.speech_encoder.features(speech)
        return self.speech_encoder(features, speech.frames, masks, rng), speech.frames

    def embed_text(self, source: Tokens) -> Sequences:
        return self.phoneme_input(source.ids, source.layout.position), source.layout

    def encode_embedded(self, embedded: Sequences, rng: Rng = None) -> Sequences:
        return self.shared_encoder(*embedded, rng=rng), embedded[1]

    def phoneme_states(
        self,
        features: Tensor,
        frames: Layout,
        masks: Masks | None = None,
        rng: Rng = None,
        residual_dropout: bool = True,
    ) -> Tensor:
        """Their dot products with the phoneme embeddings are the logits of SSL and S2P."""
        x = self.speech_encoder(features, frames, masks, rng, residual_dropout)
        if self.config.sharing == "fse":
            x = self.shared_encoder(x, frames, rng=rng)
        return self.phoneme_head(x)
