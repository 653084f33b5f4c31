"""Speech to target subwords."""

import math
from collections.abc import Mapping, Sequence

from stpt.components.config import ModelConfig
from stpt.components.model import SpeechModel
from stpt.core.settings import Fraction, Rate
from stpt.objectives.batch import Batch, Example
from stpt.objectives.context import Item
from stpt.objectives.objective import Loss, Objective, decoder_loss
from stpt.objectives.shuffling import shuffle_words
from stpt.objectives.speech import SpeechObjective
from stpt.text.vocabulary import Vocabulary

_LEAST_AUDIO_GAIN = 0.02
"""Nats a token by which the right audio must beat the wrong audio."""


class S2t(SpeechObjective):
    order = 2

    label_smoothing: Rate = 0.0
    shuffle_words: Fraction = 0.0
    """For recognition: the chance that an aligned utterance has its words put in random order,
    in the audio and the target alike, so that a small corpus cannot be learnt by heart."""

    @property
    def needs(self) -> set[str]:
        return {"speech", "target"}

    @property
    def uses(self) -> set[str]:
        return self.needs | ({"alignment"} if self.shuffle_words else set())

    def check_model(self, model: ModelConfig) -> None:
        super().check_model(model)
        if self.shuffle_words and self.transcript_units:
            raise ValueError("shuffle_words would not shuffle transcript_ctc's labels; use ctc")

    def check_vocabulary(self, vocabulary: Vocabulary) -> None:
        super().check_vocabulary(vocabulary)
        if self.shuffle_words and vocabulary.source_language not in vocabulary.languages:
            raise ValueError("shuffle_words is only for recognition; set it to 0")

    def example(self, item: Item) -> Example:
        example = super().example(item)
        if self.shuffle_words and item.context.training:
            shuffle_words(example, item, self.shuffle_words)
        return example

    def loss(self, model: SpeechModel, batch: Batch) -> Loss:
        forward_pass = batch.forward_pass()
        loss = decoder_loss(
            model, batch, model.encode(batch.speech, forward_pass), self.label_smoothing
        )
        return loss._replace(layers=forward_pass.layers)

    def for_validation(self, name: str) -> tuple[str, Objective]:
        """Whatever decodes speech is validated as it is used: on the speech alone."""
        kept = {key: each for key, each in self.auxiliaries.items() if each.is_validated}
        plain = {"seconds": self.seconds, "label_smoothing": self.label_smoothing}
        return "s2t", S2t.model_validate(plain | kept)

    def controls(self, examples: Sequence[Example]) -> dict[str, list[Example]]:
        """Each target with its neighbour's speech."""
        pairs = zip(examples, [*examples[1:], examples[0]], strict=True)
        swapped = [Example(**vars(own) | {"signal": other.signal}) for own, other in pairs]
        return {"audio_gain": swapped} if len(examples) > 1 else {}

    def diagnose(self, stats: Mapping[str, float]) -> list[str]:
        if stats.get("audio_gain", math.inf) < _LEAST_AUDIO_GAIN:
            return ["the decoder ignores the audio: the wrong audio gives the same dev loss"]
        return []
