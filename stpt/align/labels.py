"""Alignments as training reads them: phoneme ids, and where each ends as a share of the audio."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from stpt.align.alignment import Alignment
from stpt.data.store import Store
from stpt.text.g2p import Pronunciation
from stpt.text.lexicon import word_symbols
from stpt.text.symbols import SILENCE

NO_WORD = -1


class Timeline(NamedTuple):
    """Intervals that cover an utterance, silences included."""

    phonemes: list[int]
    ends: list[float]
    """Shares of the utterance's length. The last is 1."""
    words: list[int]
    """The number of the word that each interval belongs to, or `NO_WORD`."""


STORES = {"phonemes": "uint16", "ends": "float32", "words": "int32"}


def alignment_dir(text_dir: Path, name: str) -> Path:
    return text_dir / "alignments" / name


def timeline(
    alignment: Alignment, spoken: list[Pronunciation], seconds: float, ids: dict[str, int]
) -> Timeline:
    """`spoken` labels each word's phones by position. Times past the audio are clamped."""
    line = Timeline([], [], [])

    def add(symbol: str, end: float, word: int) -> None:
        line.phonemes.append(ids[symbol])
        line.ends.append(max([min(end / seconds, 1.0), *line.ends[-1:]]))
        line.words.append(word)

    reached = 0.0
    for number, (word, pronunciation) in enumerate(zip(alignment, spoken, strict=True)):
        if word.start > reached + 1e-4:
            add(SILENCE, word.start, NO_WORD)
        for phone, symbol in zip(word.phones, word_symbols(pronunciation), strict=True):
            add(symbol, phone.end, number)
        reached = word.end
    if reached < seconds - 0.02:  # Aligners count whole frames, so they stop a little short.
        add(SILENCE, seconds, NO_WORD)
    line.ends[-1] = 1.0
    return line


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
