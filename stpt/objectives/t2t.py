"""Text to text: source tokens, perhaps corrupted, to target subwords."""

from typing import Any, Literal

import numpy as np

from stpt.components.model import SpeechTextModel
from stpt.core.errors import suggest
from stpt.core.settings import Fraction
from stpt.objectives.batch import Batch, Example
from stpt.objectives.context import Context, Item
from stpt.objectives.objective import Loss, decoder_loss
from stpt.objectives.text import TextObjective
from stpt.storage.dump import Corpus
from stpt.text.noise import infill_noise, replace_noise
from stpt.text.symbols import MASK, SPECIALS
from stpt.text.tokenizer import Tokenizer
from stpt.text.vocabulary import Vocabulary

_MAX_INSERTIONS = 8
"""BART's noise has no such limit of its own, and batches of fixed shape need one."""


class T2t(TextObjective):
    order = 5
    network = SpeechTextModel

    source_eos: bool = True
    """Whether the source ends in `</s>`."""
    noise: Literal["none", "bart", "replace"] = "none"
    """Mask spans of words, or replace single tokens by `noise_symbol`."""
    noise_ratio: Fraction = 0.3
    noise_symbol: str = "<unk>"

    @property
    def needs(self) -> set[str]:
        return {"source", "target"}

    def check_vocabulary(self, vocabulary: Vocabulary) -> None:
        super().check_vocabulary(vocabulary)
        symbol = MASK if self.noise == "bart" else self.noise_symbol
        if self.noise != "none" and symbol not in vocabulary.source.ids:
            advice = suggest(symbol, vocabulary.source.symbols[:10])
            raise ValueError(f"the noise needs '{symbol}', which the source lacks; {advice}")

    def describe(self) -> dict[str, Any]:
        return {"source_eos": self.source_eos}

    def footprints(
        self, corpus: Corpus, rows: np.ndarray, context: Context, worst: bool = False
    ) -> dict[str, np.ndarray]:
        footprints = super().footprints(corpus, rows, context, worst)
        if worst and self.noise == "bart":
            footprints["source"] += _MAX_INSERTIONS
        return footprints

    def example(self, item: Item) -> Example:
        example, source = super().example(item), item.context.vocabulary.source
        if example.has_source:
            noised = self._noised(item.tokens("source"), source, item)
            example.source = np.append(noised, source.eos) if self.source_eos else noised
        return example

    def _noised(self, tokens: np.ndarray, source: Tokenizer, item: Item) -> np.ndarray:
        if self.noise == "replace" and item.context.training:
            return replace_noise(tokens, self.noise_ratio, source.ids[self.noise_symbol], item.rng)
        if self.noise != "bart":
            return tokens
        mask = source.ids[MASK]
        ordinary = np.setdiff1d(np.arange(len(SPECIALS), len(source)), mask, assume_unique=True)
        noised = infill_noise(
            tokens, source.starts_word, self.noise_ratio, mask, ordinary, item.rng
        )
        return noised[: len(tokens) + _MAX_INSERTIONS]

    def loss(self, model: SpeechTextModel, batch: Batch) -> Loss:
        memory = model.encode_text(batch.source, batch.forward_pass())
        return decoder_loss(model, batch, memory, self.label_smoothing)
