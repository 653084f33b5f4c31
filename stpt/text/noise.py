"""Corruptions of a token sequence, for denoising. Sequences come without their `</s>`."""

import math

import numpy as np

_MEAN_SPAN_WORDS = 3
_RANDOM_SHARE = 0.1


def infill_noise(
    tokens: np.ndarray,
    starts_word: np.ndarray,
    ratio: float,
    mask: int,
    replacements: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """BART's text infilling: each span of words collapses to `mask` or a random token.

    Span lengths are Poisson and sum to `ratio` of the words; a span of no words inserts a token.
    The first word is never the start of a span. `starts_word` is indexed by token id.
    """
    starts = np.flatnonzero(starts_word[tokens[1:]]) + 1
    budget = math.ceil(ratio * len(starts))
    spans: list[int] = []
    while budget:
        spans.append(min(budget, int(rng.poisson(_MEAN_SPAN_WORDS))))
        budget -= spans[-1]
    fillers = np.where(
        rng.random(len(spans)) < _RANDOM_SHARE, rng.choice(replacements, len(spans)), mask
    )
    lengths = np.array([span for span in spans if span], int)
    first_words = rng.choice(len(starts), len(lengths), replace=False)
    ends = np.append(starts, len(tokens))[np.minimum(first_words + lengths, len(starts))]
    noised, keep = tokens.astype(np.int64), np.ones(len(tokens), bool)
    noised[starts[first_words]] = fillers[: len(lengths)]
    for start, end in zip(starts[first_words], ends, strict=True):
        keep[start + 1 : end] = False
    noised, inserted = noised[keep], fillers[len(lengths) :]
    return np.insert(noised, rng.integers(1, len(noised) + 1, len(inserted)), inserted)


def replace_noise(
    tokens: np.ndarray, ratio: float, symbol: int, rng: np.random.Generator
) -> np.ndarray:
    return np.where(rng.random(len(tokens)) < ratio, symbol, tokens)
