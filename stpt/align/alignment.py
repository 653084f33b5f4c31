"""The one form that every aligner's output takes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from stpt.text.g2p import Pronunciation


class Phone(NamedTuple):
    label: str
    start: float
    end: float


class Word(NamedTuple):
    """Times are in seconds from the start of the utterance."""

    text: str
    phones: list[Phone]

    @property
    def start(self) -> float:
        return self.phones[0].start

    @property
    def end(self) -> float:
        return self.phones[-1].end


type Alignment = list[Word]
"""The spoken words in order. Whatever lies between them is silence."""


class Request(Protocol):
    """An utterance to align."""

    @property
    def id(self) -> str: ...

    @property
    def words(self) -> list[str]: ...

    def samples(self) -> np.ndarray: ...


class Aligner(Protocol):
    def __call__(
        self, requests: Sequence[Request], lexicon: dict[str, Pronunciation]
    ) -> Iterator[Alignment | None]:
        """One result for each request, in order; None where it could not be aligned."""
