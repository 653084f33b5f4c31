"""Alignments as training reads them: phoneme ids, and where each ends as a share of the audio."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from stpt.storage.store import Store

NO_WORD = -1


class Timeline(NamedTuple):
    """Intervals that cover an utterance, silences included."""

    phonemes: list[int]
    ends: list[float]
    """Shares of the utterance's length. The last is 1."""
    words: list[int]
    """The number of the word that each interval belongs to, or `NO_WORD`."""


STORES = {"phonemes": "uint16", "ends": "float32", "words": "int32"}


def frame_labels(phonemes: np.ndarray, ends: np.ndarray, frames: int) -> np.ndarray:
    """Phoneme i labels the frames from ⌊ends[i-1]·frames⌋ up to ⌊ends[i]·frames⌋."""
    bounds = (ends * np.float32(frames)).astype(np.int64)
    return np.repeat(phonemes.astype(np.int64), np.diff(bounds, prepend=0))


class AlignmentStore:
    def __init__(self, folder: Path) -> None:
        self.phonemes, self.ends, self.words = (Store(folder / name) for name in STORES)

    def lengths(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self.phonemes.lengths(rows)

    def frame_labels(self, row: int, frames: int) -> np.ndarray:
        return frame_labels(self.phonemes[row], self.ends[row], frames)

    def word_spans(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The end of each word or silence, and the word's number or `NO_WORD`."""
        words = self.words[row]
        last = np.flatnonzero(np.diff(words, append=NO_WORD - 1))
        return self.ends[row][last], words[last]
