"""The interface between text and the ids that a model reads and writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from stpt.core.registry import Registry
from stpt.text.g2p import Pronunciation
from stpt.text.symbols import SPECIALS, WORD_START, language_tag

_SUBWORDS = "stpt.text.subwords:SentencePieceTokenizer"
TOKENIZERS = Registry(
    "tokenizers",
    sentencepiece=_SUBWORDS,
    unigram=_SUBWORDS,
    bpe=_SUBWORDS,
    char=_SUBWORDS,
    characters="stpt.text.units:CharacterTokenizer",
    phonemes="stpt.text.units:PhonemeTokenizer",
)


@dataclass(frozen=True)
class TokenizerOptions:
    """What stage 3 was asked for."""

    token_type: str
    size: int
    languages: Sequence[str] = ()
    """Those to be written."""
    lexicon: Mapping[str, Pronunciation] = field(default_factory=dict)

    @property
    def tags(self) -> list[str]:
        """With several languages, each target starts with its language's tag."""
        return list(map(language_tag, self.languages)) if len(self.languages) > 1 else []


class Tokenizer(ABC):
    """By default, `symbols` start with `SPECIALS`, and `▁` in a symbol stands for a space. A
    tokenizer with other conventions overrides the ids and the methods that they touch."""

    blank, pad, eos, unknown = range(len(SPECIALS))
    start = eos
    """The decoder's first input."""
    splits_at_spaces = False
    """Whether a sentence's ids are those of its words, end to end. Stage 3 then caches words."""
    writes_text = True
    """Whether what it decodes can be scored against the text that was encoded."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)

    def __len__(self) -> int:
        return len(self.symbols)

    @classmethod
    @abstractmethod
    def train(cls, sentences: Sequence[str], options: TokenizerOptions) -> Self: ...

    @classmethod
    def load(cls, folder: Path, symbols: Sequence[str]) -> Self:
        return cls(symbols)

    def save(self, folder: Path) -> None:  # noqa: B027
        """Writes whatever `load` needs besides the symbols."""

    @abstractmethod
    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: Iterable[int]) -> str:
        text = "".join(self.symbols[token] for token in ids if token not in self.unwritten)
        return " ".join(text.replace(WORD_START, " ").split())

    def prompt(self, source_language: str, target_language: str) -> list[int]:
        """The tokens that follow `start` in every target. They are forced, and never scored."""
        tag = self.ids.get(language_tag(target_language))
        return [] if tag is None else [tag]

    @cached_property
    def starts_word(self) -> np.ndarray:
        """True or false, by id."""
        return np.array([symbol.startswith(WORD_START) for symbol in self.symbols])

    @cached_property
    def starts_spoken_word(self) -> np.ndarray:
        """The same, without events such as laughter, which aligners take for silence."""
        return self.starts_word

    @cached_property
    def ids(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.symbols)}

    @cached_property
    def unwritten(self) -> set[int]:
        opening = language_tag("")[:-1]
        tags = (number for symbol, number in self.ids.items() if symbol.startswith(opening))
        return {self.blank, self.pad, self.eos, self.start, *tags}


def find_tokenizer(name: str, stored: bool = False) -> type[Tokenizer]:
    return TOKENIZERS.find(name, Tokenizer, stored)
