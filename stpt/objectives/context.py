"""What an objective is given to make its examples from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stpt.components.config import ModelConfig
from stpt.components.frontend import Features
from stpt.components.model import Model, SpeechModel
from stpt.core.settings import Section
from stpt.storage.dump import Corpus
from stpt.text.vocabulary import Vocabulary


class Sets(Section):
    """The names of the sets that a run trains and validates on."""

    train: tuple[str, ...] = ()
    valid: tuple[str, ...] = ()
    unlabelled: tuple[str, ...] = ()
    text_only: tuple[str, ...] = ()


@dataclass(frozen=True)
class Context:
    """The model's side of the data."""

    model: ModelConfig
    vocabulary: Vocabulary
    features: Features | None = None
    training: bool = True
    """False for a dev set, which is neither augmented nor filtered."""

    @classmethod
    def of(cls, model: Model, training: bool = False) -> Self:
        features = model.features if isinstance(model, SpeechModel) else None
        return cls(model.config, model.vocabulary, features, training)


@dataclass(frozen=True)
class Item:
    """One row of a corpus."""

    corpus: Corpus
    row: int
    rng: np.random.Generator
    """Seeded by the run, the epoch and the row. Draw all randomness from it."""
    context: Context

    def tokens(self, part: str) -> np.ndarray:
        """Its `source`, `target` or `transcript`; empty if it has none."""
        store = getattr(self.corpus, part)
        return np.zeros(0, int) if store is None else store[self.row]
