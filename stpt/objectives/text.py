"""What the objectives without speech have in common: a budget in tokens."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt

from stpt.core.settings import Rate
from stpt.objectives.context import Sets
from stpt.objectives.objective import Objective
from stpt.storage.dump import Corpus


class TextObjective(Objective):
    tokens: PositiveInt
    """Input tokens in one update, over all GPUs."""
    corpora: Literal["all", "text_only", "labelled"] = "all"
    label_smoothing: Rate = 0.0

    @property
    def budget(self) -> float:
        return self.tokens

    def sizes(self, corpus: Corpus) -> np.ndarray:
        return corpus.lengths("source" if "source" in self.needs else "target") + 1

    def training_sets(self, sets: Sets) -> tuple[str, ...]:
        labelled = () if self.corpora == "text_only" else sets.train
        return labelled + (() if self.corpora == "labelled" else sets.text_only)
