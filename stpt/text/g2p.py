"""Guesses the pronunciation of an unknown word by analogy with a dictionary.

Each dictionary letter is aligned with zero, one or two phonemes. A new word's letter then takes
the sound that the same letter most often has in the widest context that the dictionary holds.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

type Pronunciation = tuple[str, ...]

_BASE = 64
"""Codes: 0 is outside the word, 1 is any rare letter, and the rest are the common letters."""
_CONTEXT = (0, 1, -1, 2, -2, 3, -3, 4, -4, 5)
_MARGIN = max(_CONTEXT)
_ALIGNMENT_PASSES = 3


class AnalogyG2p:
    def __init__(self, dictionary: Mapping[str, Pronunciation]) -> None:
        self._phonemes = ["", *sorted({p for spoken in dictionary.values() for p in spoken})]
        ids = {phoneme: number for number, phoneme in enumerate(self._phonemes)}
        common = Counter("".join(dictionary)).most_common(_BASE - 2)
        self._codes = {letter: code for code, (letter, _) in enumerate(common, 2)}
        by_shape = defaultdict(list)
        for word, spoken in dictionary.items():
            if "." not in word and len(spoken) <= min(2 * len(word), len(word) + 2):
                by_shape[len(word), len(spoken)].append((word, [ids[p] for p in spoken]))
        letters = [self._encode([word for word, _ in group]) for group in by_shape.values()]
        phonemes = [np.array([spoken for _, spoken in group]) for group in by_shape.values()]
        sounds = _align(letters, phonemes, len(ids))
        contexts = np.concatenate([_contexts(group) for group in letters])
        order = np.argsort(contexts)
        # Sorted by context, letters that share any narrower context are neighbours too.
        self._contexts, self._sounds = contexts[order], sounds[order]

    def __call__(self, word: str) -> Pronunciation:
        """`word` is in lower case. An ARPAbet result has one primary stress, or no vowel."""
        widths = _BASE ** np.arange(len(_CONTEXT))
        lows = _contexts(self._encode([word]))[:, None] // widths * widths
        firsts, lasts = (np.searchsorted(self._contexts, edge) for edge in (lows, lows + widths))
        spoken = []
        for first, last in zip(firsts, lasts, strict=True):
            widest = np.argmax(last > first)
            sound = np.bincount(self._sounds[first[widest] : last[widest]], minlength=1).argmax()
            spoken += [self._phonemes[p] for p in divmod(int(sound), len(self._phonemes)) if p]
        return _with_one_primary_stress(spoken)

    def _encode(self, words: Sequence[str]) -> np.ndarray:
        return np.array([[self._codes.get(letter, 1) for letter in word] for word in words])


def _contexts(letters: np.ndarray) -> np.ndarray:
    """One number for each letter, whose digits are the letters around it, nearest first."""
    padded = np.pad(letters, ((0, 0), (_MARGIN, _MARGIN)))
    contexts = np.zeros_like(letters)
    for offset in _CONTEXT:
        contexts = contexts * _BASE + padded[:, _MARGIN + offset :][:, : letters.shape[1]]
    return contexts.ravel()


def _align(letters: list[np.ndarray], phonemes: list[np.ndarray], size: int) -> np.ndarray:
    """The sound of every letter, as `first phoneme * size + second`, by Viterbi training."""
    counts = np.zeros((_BASE, size * size))
    for spelt, spoken in zip(letters, phonemes, strict=True):
        if spelt.shape == spoken.shape:
            np.add.at(counts, (spelt, spoken), 1)
    counts[:, 0] = counts.sum(axis=1) / 10
    every_letter = np.concatenate([group.ravel() for group in letters])
    for _ in range(_ALIGNMENT_PASSES):
        scores = np.log(counts + 0.1) - np.log(counts.sum(axis=1, keepdims=True) + 1)
        groups = zip(letters, phonemes, strict=True)
        sounds = np.concatenate([_best_sounds(*group, scores, size) for group in groups])
        seen = np.bincount(every_letter * size * size + sounds, minlength=counts.size)
        counts = seen.reshape(counts.shape).astype(float)
    return sounds


def _best_sounds(
    letters: np.ndarray, phonemes: np.ndarray, scores: np.ndarray, size: int
) -> np.ndarray:
    words, length = phonemes.shape
    # options[n, word, j]: the sound made of the n phonemes that end at j.
    options = np.zeros((3, words, length + 1), int)
    options[1, :, 1:] = phonemes
    options[2, :, 2:] = phonemes[:, :-1] * size + phonemes[:, 1:]
    best = np.full((words, length + 1), -np.inf)
    best[:, 0] = 0
    choices = []
    for column in letters.T:
        candidates = np.full(options.shape, -np.inf)
        for taken in range(3):
            candidates[taken, :, taken:] = best[:, : length + 1 - taken]
        candidates += scores[column[:, None], options]
        choices.append(candidates.argmax(axis=0))
        best = candidates.max(axis=0)
    sounds, word, end = np.empty_like(letters), np.arange(words), np.full(words, length)
    for position in reversed(range(letters.shape[1])):
        chosen = choices[position][word, end]
        sounds[:, position] = options[chosen, word, end]
        end -= chosen
    return sounds.ravel()


def _with_one_primary_stress(spoken: list[str]) -> Pronunciation:
    vowels = [index for index, phoneme in enumerate(spoken) if re.fullmatch("[A-Z]+[012]", phoneme)]
    primaries = [index for index in vowels if spoken[index].endswith("1")] or vowels[:1]
    for index in primaries:
        spoken[index] = spoken[index][:-1] + ("1" if index == primaries[-1] else "2")
    return tuple(spoken)
