"""The one form that every aligner's output takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from stpt.audio.reading import RATE
from stpt.storage.datadir import Segment
from stpt.storage.index import SpeechIndex
from stpt.text.g2p import Pronunciation

SILENCES = {"", "sil", "sp", "<eps>", "<sil>", "!sil"}
"""How aligners label silence, in lower case."""
UNKNOWN_WORD = "spn"


class Phone(NamedTuple):
    """Times are in seconds from the start of the utterance."""

    label: str
    start: float
    end: float


class Word(NamedTuple):
    text: str
    phones: list[Phone]


type Alignment = list[Word]
"""The spoken words in order. Whatever lies between them is silence."""


@dataclass(frozen=True)
class Request:
    """An utterance to align."""

    index: SpeechIndex
    row: int
    words: list[str]
    speaker: str
    segment: Segment

    @property
    def id(self) -> str:
        return self.index.ids.text(self.row)

    @property
    def seconds(self) -> float:
        return int(self.index.lengths[self.row]) / RATE

    def samples(self) -> np.ndarray:
        return self.index.samples(self.row)


class Aligner(Protocol):
    def __call__(
        self, requests: Sequence[Request], lexicon: dict[str, Pronunciation]
    ) -> Iterator[Alignment | None]:
        """One result for each request, in order; None where it could not be aligned."""


def within_segment(alignment: Alignment, request: Request) -> Alignment:
    """The words of a whole recording that belong to the request, timed from its start."""
    start = request.segment.start
    return [
        Word(text, [Phone(label, first - start, last - start) for label, first, last in phones])
        for text, phones in alignment
        if 0 <= (phones[0].start + phones[-1].end) / 2 - start < request.seconds
    ]
