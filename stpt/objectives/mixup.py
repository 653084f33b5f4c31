"""STEMM: the speech, and a word-by-word mixture of speech and transcript, are both decoded."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from stpt.components.layer import ForwardPass
from stpt.components.model import SpeechTextModel
from stpt.core.settings import Fraction, Rate
from stpt.nn.losses import (
    Projection,
    count_correct,
    cross_entropy,
    log_probabilities,
    masked_sum,
    symmetric_kl,
)
from stpt.nn.mixup import Spans, mix
from stpt.nn.packed import IGNORED, Layout
from stpt.objectives.batch import Batch, BatchShape, Example, join
from stpt.objectives.context import Context, Item
from stpt.objectives.objective import Loss
from stpt.objectives.s2t import S2t
from stpt.storage.alignments import NO_WORD


class Mixup(S2t):
    order = 1
    network = SpeechTextModel

    shuffle_words: Literal[0] = 0
    min_seconds: NonNegativeFloat = 0.0625
    max_seconds: PositiveFloat = 30.0
    label_smoothing: Rate = 0.1
    ratio: Literal["uncertainty"] | Fraction = "uncertainty"
    """The chance that a word keeps its speech: a constant, or from the speech branch's entropy."""
    divergence: Literal["symmetric_kl", "jsd"] = "symmetric_kl"
    """The authors' code computes the first; their paper describes the second."""
    divergence_weight: NonNegativeFloat = 1.0

    @property
    def uses(self) -> set[str]:
        return self.needs | {"source", "alignment"}

    def example(self, item: Item) -> Example:
        """Adds `spans` [spans, 5]: the fields of `Spans` after `owner`. An utterance without an
        alignment is one span, which always keeps its speech."""
        example, alignment = super().example(item), item.corpus.alignment
        assert example.source is not None
        starts = np.flatnonzero(item.context.vocabulary.source.starts_spoken_word[example.source])
        ends, words = alignment.word_spans(item.row) if alignment else (np.zeros(0),) * 2
        ends, is_word = example.within_signal(ends), words != NO_WORD
        example.has_source = 0 < len(starts) == is_word.sum()
        if not example.has_source:
            example.spans = np.array([[0, 1, 0, 0, -1]], np.float32)
            return example
        starts[0] = 0  # An event goes with the word before it, or else with the first.
        token_ends = np.append(starts, len(example.source))[np.cumsum(is_word)]
        columns = [np.append(0, ends[:-1]), ends, np.append(0, token_ends[:-1]), token_ends]
        example.spans = np.stack([*columns, item.rng.random(len(ends))], axis=1, dtype=np.float32)
        return example

    def collate(
        self, examples: Sequence[Example], context: Context, shape: BatchShape | None = None
    ) -> Batch:
        batch = super().collate(examples, context, shape)
        batch.spans = collate_spans([example.spans for example in examples], batch.source.layout)
        return batch

    def loss(self, model: SpeechTextModel, batch: Batch) -> Loss:
        target, logits, forward_pass = batch.target, model.decoder.logits, batch.forward_pass()
        speech = model.embed_speech(batch.speech, forward_pass)
        memory = model.encode_embedded(speech, forward_pass)
        hidden = model.decoder(target, memory)
        log_p, speech_loss, correct, ratio = model.compiled(speech_branch)(
            hidden, logits, target.gold, target.layout, self.label_smoothing
        )
        if self.ratio != "uncertainty":
            ratio = ratio.new_full(ratio.shape, self.ratio)
        mixed = mix(speech, model.embed_text(batch.source), batch.spans, ratio)
        mixed_loss, divergence = model.compiled(mixed_branch)(
            log_p,
            model.decoder(target, model.encode_embedded(mixed, ForwardPass(rng=forward_pass.rng))),
            logits,
            target.gold,
            batch.has_source[target.layout.sequence],
            self.label_smoothing,
            self.divergence,
        )
        sums = {
            "speech_loss": speech_loss,
            "mixed_loss": mixed_loss,
            "divergence": divergence,
            "acc": correct,
        }
        stats = {key: total / target.count for key, total in sums.items()}
        stats["ratio"] = ratio[: len(batch.ids)].mean()
        loss = speech_loss + mixed_loss + self.divergence_weight * divergence
        return Loss(loss, stats, hidden, memory, forward_pass.layers)


def collate_spans(spans: Sequence[np.ndarray], tokens: Layout) -> Spans:
    # At most a silence before each word and after the last, and a subword in each word.
    capacity = 2 * tokens.rows + tokens.slots
    owners = np.repeat(np.arange(len(spans)), list(map(len, spans)))
    table = join(spans, capacity)
    return Spans(join([owners], capacity), table[:, :2], table[:, 2:4].long(), table[:, 4])


def speech_branch(
    hidden: Tensor, project: Projection, gold: Tensor, targets: Layout, smoothing: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Log-probabilities, the loss, correct rows, and each slot's uncertainty-aware ratio."""
    log_p, scored = log_probabilities(hidden, project), gold != IGNORED
    loss = masked_sum(cross_entropy(log_p, gold, smoothing), scored)
    entropy = -(log_p.exp() * log_p).detach().sum(1) / math.log(log_p.shape[1])
    rows = torch.stack([torch.where(scored, entropy, 0), scored.float()], dim=1)
    sums, counts = rows.new_zeros(targets.slots, 2).index_add(0, targets.sequence, rows).T
    ratio = torch.sigmoid(sums / counts.clamp(min=1) - 0.5)
    return log_p, loss, count_correct(log_p, gold), ratio


def mixed_branch(
    log_p: Tensor,
    hidden: Tensor,
    project: Projection,
    gold: Tensor,
    is_aligned: Tensor,
    smoothing: float,
    divergence: str,
) -> tuple[Tensor, Tensor]:
    """Its loss, and its divergence from the speech branch's `log_p`."""
    log_q, counted = log_probabilities(hidden, project), is_aligned & (gold != IGNORED)
    if divergence == "jsd":
        log_mean = torch.logaddexp(log_p, log_q) - math.log(2)
        terms = log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)
        apart = terms.sum(1) / 2
    else:
        apart = symmetric_kl(log_p, log_q)
    loss = masked_sum(cross_entropy(log_q, gold, smoothing), counted)
    return loss, masked_sum(apart, counted)
