"""Speech to phonemes: each frame's aligned phoneme, or CTC of the pronunciation."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from stpt.components.model import PhonemeModel
from stpt.core.settings import Fraction
from stpt.nn.ctc import ctc
from stpt.nn.losses import log_probabilities, summed_cross_entropy
from stpt.nn.packed import IGNORED
from stpt.objectives.batch import Batch, BatchShape, Example, join
from stpt.objectives.context import Context, Item
from stpt.objectives.objective import Loss
from stpt.objectives.speech import SpeechObjective
from stpt.storage.alignments import frame_labels
from stpt.storage.dump import Corpus


class S2p(SpeechObjective):
    order = 3
    network = PhonemeModel

    time_mask: Fraction = 0.3
    criterion: Literal["frames", "ctc"] = Field("frames", alias="loss")
    """ctc needs no alignment."""

    @property
    def needs(self) -> set[str]:
        return {"speech", "source" if self.criterion == "ctc" else "alignment"}

    @property
    def trains(self) -> set[str]:
        return {"speech", "phonemes", "text"}

    def unusable(self, corpus: Corpus, context: Context) -> Iterator[tuple[str, np.ndarray]]:
        yield from super().unusable(corpus, context)
        if self.criterion == "ctc" and context.training and context.features:
            fastest = (corpus.lengths("speech") / max(self.speeds)).astype(int)
            frames = context.features.count_frames(fastest)
            yield "more phonemes than frames", corpus.lengths("source") > frames

    def example(self, item: Item) -> Example:
        example, alignment = super().example(item), item.corpus.alignment
        if self.criterion == "frames" and alignment:
            ends = example.within_signal(alignment.ends[item.row])
            example.labels = frame_labels(alignment.phonemes[item.row], ends, example.frames)
        return example

    def collate(
        self, examples: Sequence[Example], context: Context, shape: BatchShape | None = None
    ) -> Batch:
        batch = super().collate(examples, context, shape)
        if self.criterion == "frames":
            batch.labels = join([e.labels for e in examples], batch.speech.frames.rows, IGNORED)
        return batch

    def count(self, batch: Batch) -> int:
        return sum(batch.source_counts if self.criterion == "ctc" else batch.frame_counts)

    def loss(self, model: PhonemeModel, batch: Batch) -> Loss:
        embedded, frames = model.speech_encoder.embed(batch.speech), batch.speech.frames
        states = model.phoneme_states(embedded, frames, batch.forward_pass())
        if self.criterion == "frames":
            loss, correct = model.compiled(summed_cross_entropy)(
                states, model.phoneme_logits, batch.labels
            )
            return Loss(loss, {"acc": correct / self.count(batch)})
        log_p, blank = (
            log_probabilities(states, model.phoneme_logits),
            model.vocabulary.source.blank,
        )
        labels = batch.source.layout.padded(batch.source.ids)[0]
        losses = ctc(log_p, frames, batch.frame_counts, labels, batch.source_counts, blank)
        return Loss(losses.sum(), {"impossible": (losses == 0).float().mean()})
