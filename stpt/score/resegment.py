"""Cuts whole-talk output into the reference's sentences, with the fewest word edits."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from stpt.core.errors import UserError, some
from stpt.core.files import read_lines, read_table
from stpt.core.unicode import tidy
from stpt.text.moses import as_written
from stpt.text.symbols import UNSPACED

MAX_WORDS = 200_000
"""In one talk: about twenty hours of speech. The alignment's time grows with the square."""


def resegment(references: list[str], hypothesis: str, language: str | None = None) -> list[str]:
    is_unspaced = (language or "")[:2].lower() in UNSPACED
    split = list if is_unspaced else str.split
    sentences, words = [split(text) for text in references], split(hypothesis)
    if max(len(words), sum(map(len, sentences))) > MAX_WORDS:
        raise UserError(f"a talk has over {MAX_WORDS} words; name the talks with --segments")
    expected = [word.casefold() for sentence in sentences for word in sentence]
    # How many hypothesis words lie before each reference word.
    places = np.full(len(expected) + 1, len(words))
    for _, start, stop, first, last in Levenshtein.opcodes(
        expected, [w.casefold() for w in words]
    ).as_list():
        places[start:stop] = np.minimum(first + np.arange(stop - start), last)
    ends = places[np.cumsum([len(sentence) for sentence in sentences])].tolist()
    joiner = "" if is_unspaced else " "
    return [joiner.join(words[a:b]).strip() for a, b in zip([0, *ends], ends, strict=False)]


def read_resegmented(
    reference: Path, hypothesis: Path, plain: bool, segments: Path | None, language: str | None
) -> tuple[list[str], list[str]]:
    """With `segments`, the hypotheses are `recording text` lines. Without, they are one
    talk's text, with no id."""
    if segments is None:
        references = list(
            map(tidy, read_lines(reference) if plain else read_table(reference).values())
        )
        references = list(as_written(reference, references))
        return references, resegment(references, tidy(" ".join(read_lines(hypothesis))), language)
    texts, outputs, places = map(read_table, (reference, hypothesis, segments))
    texts = dict(zip(texts, as_written(reference, [*texts.values()]), strict=True))
    talks = defaultdict(list)
    for key, text in texts.items():
        try:
            recording, start, _ = places[key].split()
            talks[tidy(recording)].append((float(start), tidy(text)))
        except (KeyError, ValueError):
            raise UserError(f"{segments} needs a line `{key} recording start end`") from None
    if differing := sorted(talks.keys() ^ outputs.keys()):
        raise UserError(
            f"{hypothesis} and {segments} differ in {some(differing)}; give each recording a line"
        )
    references, hypotheses = [], []
    for recording, timed in talks.items():
        sentences = [text for _, text in sorted(timed)]
        references += sentences
        hypotheses += resegment(sentences, tidy(outputs[recording]), language)
    return references, hypotheses
