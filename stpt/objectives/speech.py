"""What the objectives that hear speech have in common: a budget in seconds, and augmentation."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from stpt.audio.reading import MAX_UTTERANCE_SECONDS, RATE, change_speed
from stpt.components.config import ModelConfig, SpeechModelConfig
from stpt.components.frontend import Features
from stpt.components.model import SpeechModel
from stpt.core.settings import Fraction
from stpt.nn.packed import Masks
from stpt.objectives.batch import Batch, BatchShape, Example, join
from stpt.objectives.context import Context, Item
from stpt.objectives.masking import SpecAugment, loud_span, span_mask, specaugment
from stpt.objectives.objective import Objective
from stpt.storage.dump import Corpus

_MIN_TIME_SPANS = 2


class SpeechObjective(Objective):
    network = SpeechModel

    seconds: PositiveFloat
    """Audio in one update, over all GPUs."""
    min_seconds: NonNegativeFloat = 0.065
    max_seconds: PositiveFloat = 37.5
    speeds: tuple[PositiveFloat, ...] = Field((1.0,), min_length=1)
    """Each utterance is played at one of these speeds."""
    trim_silence: Fraction = 0.0
    """The chance that an utterance is trained on without the silence at its two ends, which costs
    as much as speech. The others teach the model what silence is."""
    specaugment: Literal["lb", "ld", "sm", "ss"] | SpecAugment | None = None
    time_mask: Fraction = 0.0
    """Spans per frame, times `time_mask_span`."""
    time_mask_span: PositiveInt = 10
    channel_mask: Fraction = 0.0
    channel_mask_span: PositiveInt = 64

    @property
    def needs(self) -> set[str]:
        return {"speech"}

    def check_model(self, model: ModelConfig) -> None:
        super().check_model(model)
        assert isinstance(model, SpeechModelConfig)
        for key in ("specaugment", "trim_silence"):
            if getattr(self, key) and not model.encoder_config.frontend.bins:
                raise ValueError(f"{key} needs the fbank front end")

    @property
    def budget(self) -> float:
        return self.seconds * RATE

    def cropped(self, samples: np.ndarray) -> np.ndarray:
        """How much is used of utterances of these lengths."""
        return samples

    def sizes(self, corpus: Corpus) -> np.ndarray:
        return np.maximum(1, self.cropped(corpus.lengths("speech")))

    def unusable(self, corpus: Corpus, context: Context) -> Iterator[tuple[str, np.ndarray]]:
        yield from super().unusable(corpus, context)
        assert corpus.speech is not None
        whole, used = corpus.speech.lengths, self.cropped(corpus.speech.lengths)
        if context.training:
            yield f"under {self.min_seconds:g} s", whole < round(self.min_seconds * RATE)
            yield f"over {self.max_seconds:g} s", used > round(self.max_seconds * RATE)
        elif used.max() > MAX_UTTERANCE_SECONDS * RATE:
            corpus.speech.refuse_overlong()

    def footprints(
        self, corpus: Corpus, rows: np.ndarray, context: Context, worst: bool = False
    ) -> dict[str, np.ndarray]:
        assert context.features is not None
        speed = min(self.speeds) if worst else np.mean(self.speeds)
        samples = np.ceil(self.cropped(corpus.lengths("speech", rows)) / speed).astype(int)
        frames = context.features.count_frames(samples)
        return super().footprints(corpus, rows, context, worst) | {"frames": frames}

    def example(self, item: Item) -> Example:
        example, rng, model = super().example(item), item.rng, item.context.model
        assert item.context.features is not None and isinstance(model, SpeechModelConfig)
        extracted, example.seconds = self._load(item, item.context.features)
        signal = item.context.features.normalise(extracted)
        if item.context.training and self.trim_silence and rng.random() < self.trim_silence:
            loud = loud_span(extracted)
            signal, example.kept = signal[loud], (loud.start / len(signal), loud.stop / len(signal))
        if item.context.training and self.specaugment:
            signal = specaugment(signal, self.specaugment, rng)
        example.signal = signal
        example.frames = int(item.context.features.geometry.frames(np.asarray(len(signal))))
        if item.context.training and self.time_mask:
            example.time_mask = self.draw_time_mask(example.frames, rng)
        if item.context.training and self.channel_mask:
            share, span = self.channel_mask, self.channel_mask_span
            example.channel_mask = span_mask(model.speech_width, share, span, rng)
        return example

    def draw_time_mask(self, frames: int, rng: np.random.Generator) -> np.ndarray:
        return span_mask(frames, self.time_mask, self.time_mask_span, rng, _MIN_TIME_SPANS)

    def _load(self, item: Item, features: Features) -> tuple[np.ndarray, float]:
        """Its features before normalisation, and the seconds of recording that they cover."""
        index, rng = item.corpus.speech, item.rng
        assert index is not None
        length = index.lengths[item.row]
        count = int(self.cropped(length))
        first = int(rng.integers(length - count + 1))
        speed = self.speeds[rng.integers(len(self.speeds))] if item.context.training else 1
        if speed == 1:
            return features.read(index, item.row, first, count), count / RATE
        samples = change_speed(index.samples(item.row, first, count), speed)
        return features.extract(samples), count / RATE

    def collate(
        self, examples: Sequence[Example], context: Context, shape: BatchShape | None = None
    ) -> Batch:
        assert context.features is not None
        batch = super().collate(examples, context, shape)
        signals = [each.signal for each in examples if each.signal is not None]
        batch.speech = context.features.collate(signals, shape.of("frames") if shape else None)
        frames, batch.masks = batch.speech.frames, Masks()
        batch.frame_counts = frames.real_lengths[: len(signals)].tolist()
        if masks := [each.time_mask for each in examples if each.time_mask is not None]:
            batch.masks.time = join(masks, frames.rows)
            batch.masks.count = int(batch.masks.time.sum())
        if masks := [each.channel_mask for each in examples if each.channel_mask is not None]:
            batch.masks.channels = join([np.stack(masks)], frames.slots)
        return batch
