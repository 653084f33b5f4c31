"""Self-supervised learning: masked speech predicts the phoneme distribution of clean speech."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from stpt.audio.reading import RATE
from stpt.components.model import PhonemeModel
from stpt.nn.losses import masked_sum
from stpt.nn.packed import Layout, Masks
from stpt.objectives.batch import Batch, BatchShape, Example, join
from stpt.objectives.context import Context, Item, Sets
from stpt.objectives.masking import draw_distractors
from stpt.objectives.objective import Loss
from stpt.objectives.speech import SpeechObjective

_COLLAPSED_PERPLEXITY = 3.0


class Ssl(SpeechObjective):
    order = 4
    network = PhonemeModel

    min_seconds: NonNegativeFloat = 4.0
    max_seconds: PositiveFloat = 46.875
    """Longer clips are cropped at random, not left out."""
    time_mask: float = Field(0.7, gt=0, le=1)
    criterion: Literal["kl", "contrastive"] = Field("kl", alias="loss")
    """contrastive: pick the frame's own unmasked features among those of other masked frames."""
    distractors: PositiveInt = 100
    temperature: PositiveFloat = 0.1

    @property
    def trains(self) -> set[str]:
        return {"speech", "phonemes"}

    def training_sets(self, sets: Sets) -> tuple[str, ...]:
        return sets.unlabelled or sets.train

    def cropped(self, samples: np.ndarray) -> np.ndarray:
        return np.minimum(samples, round(self.max_seconds * RATE))

    def example(self, item: Item) -> Example:
        example = super().example(item)
        if example.time_mask is None:  # The dev set is masked too.
            example.time_mask = self.draw_time_mask(example.frames, item.rng)
        if self.criterion == "contrastive":
            example.distractors = draw_distractors(example.time_mask, self.distractors, item.rng)
        return example

    def collate(
        self, examples: Sequence[Example], context: Context, shape: BatchShape | None = None
    ) -> Batch:
        batch = super().collate(examples, context, shape)
        if self.criterion == "contrastive":
            batch.distractors = join([e.distractors for e in examples], batch.speech.frames.rows)
        return batch

    def count(self, batch: Batch) -> int:
        return batch.masks.count

    def loss(self, model: PhonemeModel, batch: Batch) -> Loss:
        forward_pass, frames = (
            replace(batch.forward_pass(), residual_dropout=False),
            batch.speech.frames,
        )
        embedded, mask = model.speech_encoder.embed(batch.speech), batch.masks.time
        assert mask is not None
        masked = model.phoneme_states(embedded, frames, forward_pass)
        if self.criterion == "contrastive":
            loss, correct = model.compiled(contrastive_loss)(
                masked, embedded, frames, mask, batch.distractors, self.temperature
            )
            return Loss(loss, {"acc": correct / batch.masks.count})
        with torch.no_grad():
            clean = model.phoneme_states(
                embedded, frames, replace(forward_pass, masks=Masks(), layers=[])
            )
        loss, agreed, perplexity = model.compiled(masked_divergence)(
            clean, masked, model.phoneme_table.detach(), mask
        )
        return Loss(loss, {"acc": agreed / batch.masks.count, "perplexity": perplexity})

    def diagnose(self, stats: Mapping[str, float]) -> list[str]:
        if (perplexity := stats.get("perplexity", math.inf)) < _COLLAPSED_PERPLEXITY:
            return [f"SSL has collapsed to about {perplexity:.1f} phonemes; give S2P more data"]
        return []


def masked_divergence(
    clean: Tensor, masked: Tensor, table: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """KL(clean ‖ masked) on masked rows; how many agree; the clean guesses' perplexity."""
    log_p, log_q = (F.linear(each, table).float().log_softmax(1) for each in (clean, masked))
    loss = masked_sum((log_p.exp() * (log_p - log_q)).sum(1), mask)
    guesses = log_p.argmax(1)
    usage = log_p.new_zeros(len(table)).index_add(0, guesses, mask / mask.sum())
    perplexity = torch.special.entr(usage).sum().exp()
    return loss, ((log_q.argmax(1) == guesses) & mask).sum(), perplexity


def contrastive_loss(
    context: Tensor,
    targets: Tensor,
    frames: Layout,
    mask: Tensor,
    distractors: Tensor,
    temperature: float,
) -> tuple[Tensor, Tensor]:
    """wav2vec 2.0's loss, and how many masked rows pick their own target.

    `distractors` [rows, n] are positions in the row's utterance. Gathering their vectors would
    take n times the batch's memory. Instead, each stretch of `longest` rows is compared with
    itself and its two neighbours, which between them hold its utterances whole.
    """
    size, rows = frames.longest, frames.rows
    tail = -rows % size
    context = F.pad(F.normalize(context.float(), dim=1), (0, 0, 0, tail))
    targets = F.pad(F.normalize(targets.float(), dim=1), (0, 0, size, tail + size))
    similarity = context.unflatten(0, (-1, size)) @ targets.unfold(0, 3 * size, size)
    own = torch.arange(rows, device=mask.device)[:, None] % size + size
    columns = torch.cat([own, own - frames.position[:, None] + distractors], dim=1)
    logits = similarity.flatten(0, 1)[:rows].gather(1, columns).float() / temperature
    loss = masked_sum(-logits.log_softmax(1)[:, 0], mask)
    return loss, ((logits[:, 0] >= logits.amax(1)) & mask).sum()
