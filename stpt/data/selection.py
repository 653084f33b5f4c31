"""Which rows of a corpus a subtask can use, and how much room each takes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stpt.audio.reading import RATE
from stpt.config.subtasks import (
    S2p,
    SpeechSubtask,
    Ssl,
    Subtask,
    T2t,
    TextSubtask,
)
from stpt.data.features import Features
from stpt.storage.dump import Corpus
from stpt.text.vocabulary import Vocabulary

LACKS = {
    "speech": "no audio",
    "source": "no transcript",
    "target": "no target",
    "alignment": "no alignment",
}


@dataclass(frozen=True)
class Selection:
    settings: Subtask
    vocabulary: Vocabulary
    features: Features | None
    max_tokens: int
    speech_width: int
    training: bool = True

    @property
    def budget(self) -> float:
        """For one update, in the unit of `sizes`."""
        if isinstance(self.settings, SpeechSubtask):
            return self.settings.seconds * RATE
        assert isinstance(self.settings, TextSubtask)
        return self.settings.tokens

    def parts(self, corpus: Corpus) -> list[str]:
        return [p for p in LACKS if p in self.settings.needs | self.settings.uses and corpus.has(p)]

    def unusable(self, corpus: Corpus) -> Iterator[tuple[str, np.ndarray]]:
        """Each reason to leave rows out, and a mask of those rows."""
        for part in filter(self.settings.needs.__contains__, LACKS):
            # A dev set is never filtered; it only lacks the losses that cannot be computed.
            if self.training or part in ("source", "alignment"):
                yield LACKS[part], corpus.lengths(part) == 0
        if not self.training:
            if corpus.speech and self.features and not isinstance(self.settings, Ssl):
                corpus.speech.refuse_overlong()
            return
        for part in filter(("source", "target").__contains__, self.parts(corpus)):
            limit = self.max_tokens - 1 - len(self._prefix(corpus) if part == "target" else [])
            yield f"{part} over {self.max_tokens} tokens", corpus.lengths(part) > limit
        if isinstance(self.settings, SpeechSubtask):
            shortest, longest = self.settings.min_seconds, self.settings.max_seconds
            yield f"under {shortest:g} s", corpus.lengths("speech") < round(shortest * RATE)
            if not isinstance(self.settings, Ssl):
                yield f"over {longest:g} s", corpus.lengths("speech") > round(longest * RATE)
        if isinstance(self.settings, S2p) and self.settings.loss == "ctc" and self.features:
            fastest = (corpus.lengths("speech") / max(self.settings.speeds)).astype(int)
            frames = self.features.count_frames(fastest)
            yield "more phonemes than frames", corpus.lengths("source") > frames

    def sizes(self, corpus: Corpus) -> np.ndarray:
        """Each row's share of the budget, in samples or tokens; zero for rows left out."""
        if isinstance(self.settings, SpeechSubtask):
            sizes = np.maximum(1, self._cropped(corpus.lengths("speech")))
        else:
            sizes = corpus.lengths(self.parts(corpus)[0]) + 1
        for _, rows in self.unusable(corpus):
            sizes[rows] = 0
        return sizes.astype(np.int32, copy=False)

    def footprints(self, corpus: Corpus, rows: np.ndarray, worst: bool = False) -> np.ndarray:
        """[rows, `Footprint`] before augmentation, or with the `worst` that it can do."""
        footprints = np.zeros((len(rows), 4), np.int64)
        footprints[:, 0] = 1
        if isinstance(self.settings, SpeechSubtask) and self.features:
            speed = min(self.settings.speeds) if worst else np.mean(self.settings.speeds)
            samples = np.ceil(self._cropped(corpus.lengths("speech", rows)) / speed).astype(int)
            footprints[:, 1] = self.features.count_frames(samples)
        if {"source"} & (self.settings.needs | self.settings.uses):
            footprints[:, 2] = 1 + (corpus.lengths("source", rows) if corpus.source else 0)
            if worst and isinstance(self.settings, T2t) and self.settings.noise == "bart":
                footprints[:, 2] = self._longest_noised(footprints[:, 2] - 1) + 1
        if "target" in self.settings.needs:
            footprints[:, 3] = corpus.lengths("target", rows) + 1 + len(self._prefix(corpus))
        return footprints

    def _prefix(self, corpus: Corpus) -> list[int]:
        return self.vocabulary.prefix(corpus.language)

    def _cropped(self, samples: np.ndarray) -> np.ndarray:
        if isinstance(self.settings, Ssl):
            return np.minimum(samples, round(self.settings.max_seconds * RATE))
        return samples

    @staticmethod
    def _longest_noised(lengths: np.ndarray) -> np.ndarray:
        """Insertions have no limit of their own, and packs need one."""
        return lengths + 8
