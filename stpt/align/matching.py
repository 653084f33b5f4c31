"""Puts an aligner's phones into the transcript's words and the model's phoneme inventory."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from stpt.align.alignment import UNKNOWN_WORD, Alignment, Phone
from stpt.storage.alignments import NO_WORD, Timeline
from stpt.text.g2p import Pronunciation
from stpt.text.lexicon import without_stress
from stpt.text.symbols import SILENCE, WORD_START

_MAX_DIFFERENCE = 0.35
"""The share of phones in which another lexicon's pronunciations may differ from ours."""
_LAST_FRAME_SECONDS = 0.03
"""Aligners count whole frames, so they stop a little short of the end."""


class Mismatch(Exception):
    """Why an alignment cannot be used."""


class _Matched(NamedTuple):
    phone: Phone
    word: int


def timeline(
    alignment: Alignment, spoken: Sequence[Pronunciation], seconds: float, ids: Mapping[str, int]
) -> Timeline:
    """`spoken` holds each word's pronunciation. Times past the audio are clamped."""
    line = Timeline([], [], [])

    def add(symbol: str, end: float, word: int) -> None:
        if symbol not in ids:
            raise Mismatch("its phones are not in the inventory")
        line.phonemes.append(ids[symbol])
        line.ends.append(max([min(end / seconds, 1.0), *(line.ends[-1:] or [0.0])]))
        line.words.append(word)

    reached, previous = 0.0, NO_WORD
    for phone, word in _match([p for each in alignment for p in each.phones], spoken, ids):
        if word > previous + 1:
            raise Mismatch("a word has no phones")
        if phone.start > reached + 0.005:
            add(SILENCE, phone.start, word if word == previous else NO_WORD)
        add(phone.label if word == previous else WORD_START + phone.label, phone.end, word)
        reached, previous = phone.end, word
    if previous < len(spoken) - 1:
        raise Mismatch("a word has no phones")
    if reached < seconds - _LAST_FRAME_SECONDS:
        add(SILENCE, seconds, NO_WORD)
    line.ends[-1] = 1.0
    return line


def _match(
    phones: list[Phone], spoken: Sequence[Pronunciation], ids: Mapping[str, int]
) -> Iterator[_Matched]:
    """A phone that agrees with the lexicon takes its stress from there, by position."""
    expected = [phoneme for pronunciation in spoken for phoneme in pronunciation]
    words = [number for number, pronunciation in enumerate(spoken) for _ in pronunciation]
    plain = [without_stress(phone.label) for phone in phones], list(map(without_stress, expected))
    if Levenshtein.normalized_distance(*plain) > _MAX_DIFFERENCE:
        if UNKNOWN_WORD in map(str.lower, plain[0]):
            raise Mismatch("its words are unknown to the aligner (spn)")
        raise Mismatch("its phones are not the transcript's, or are of another phone set")
    blocks: list[tuple[bool, int, int, int, int]] = []
    for tag, start, stop, first, last in Levenshtein.opcodes(*plain).as_list():
        if tag != "equal" and blocks and not blocks[-1][0]:
            _, start, _, first, _ = blocks.pop()
        blocks.append((tag == "equal", start, stop, first, last))
    for is_equal, start, stop, first, last in blocks:
        found = phones[start:stop]
        if first < last and any(phone.label.lower() == UNKNOWN_WORD for phone in found):
            edges = np.linspace(found[0].start, found[-1].end, last - first + 1).tolist()
            found, is_equal = (
                [Phone("", *pair) for pair in pairwise(edges)],
                True,
            )
        for offset, phone in enumerate(found):
            place = first + offset * (last - first) // len(found) if first < last else first - 1
            if is_equal:
                label = expected[place]
            else:
                label = phone.label if phone.label in ids else f"{without_stress(phone.label)}0"
            if label.lower() != f"{UNKNOWN_WORD}0":
                yield _Matched(phone._replace(label=label), words[max(0, place)])
