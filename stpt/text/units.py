"""Characters and phonemes: the small units that CTC learns from little speech."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from stpt.core.files import read_json, write_json
from stpt.text import lexicon
from stpt.text.g2p import Pronunciation
from stpt.text.language import spoken_language
from stpt.text.symbols import SPECIALS, WORD_START
from stpt.text.tokenizer import Tokenizer, TokenizerOptions

_PRONUNCIATION = "pronunciation.json"
_MAX_PRONUNCIATIONS = 1 << 19


class CharacterTokenizer(Tokenizer):
    """Every character as it is written. SentencePiece's `char` would turn IPA's `ʰ` into `h`."""

    @classmethod
    def train(cls, sentences: Sequence[str], options: TokenizerOptions) -> Self:
        characters = set().union(*sentences) - {" ", WORD_START}
        return cls([*SPECIALS, *options.tags, WORD_START, *sorted(characters)])

    def encode(self, text: str) -> list[int]:
        spelt = "".join(WORD_START + word for word in text.split())
        return [self.ids.get(character, self.unknown) for character in spelt]


class PhonemeTokenizer(Tokenizer):
    """The pronunciation of each word. A phoneme that starts a word is a symbol of its own."""

    writes_text = False

    def __init__(
        self, symbols: Sequence[str], code: str = "en", entries: Mapping[str, Pronunciation] = {}
    ) -> None:
        """`entries` are the user's own pronunciations."""
        super().__init__(symbols)
        self.code, self.entries = code, dict(entries)
        self.language = spoken_language(code, entries, mark_events=True)

    @classmethod
    def train(cls, sentences: Sequence[str], options: TokenizerOptions) -> Self:
        code, entries = options.languages[0], options.lexicon
        phonemes = spoken_language(code, entries, mark_events=False).phonemes(sentences)
        return cls(lexicon.inventory(phonemes), code, entries)

    @classmethod
    def load(cls, folder: Path, symbols: Sequence[str]) -> Self:
        stored = read_json(folder / _PRONUNCIATION)
        entries = {word: tuple(spoken) for word, spoken in stored["lexicon"].items()}
        return cls(symbols, stored["language"], entries)

    def save(self, folder: Path) -> None:
        write_json(folder / _PRONUNCIATION, {"language": self.code, "lexicon": self.entries})

    def encode(self, text: str) -> list[int]:
        return [token for word in self.language.words(text) for token in self._spell(word.lower())]

    def decode(self, ids: Iterable[int]) -> str:
        """Spaces part the phonemes, and `|` the words: `DH AH0 | K AE1 T`."""
        spoken = " ".join(self.symbols[token] for token in ids if token not in self.unwritten)
        return spoken.removeprefix(WORD_START).replace(WORD_START, "| ")

    @cached_property
    def starts_spoken_word(self) -> np.ndarray:
        return np.array(list(map(lexicon.starts_spoken_word, self.symbols)))

    @cached_property
    def _spell(self) -> Callable[[str], list[int]]:
        """Cached, because guessing a pronunciation is slow."""

        def spell(word: str) -> list[int]:
            symbols = lexicon.word_symbols(self.language.pronounce(word))
            return [self.ids.get(symbol, self.unknown) for symbol in symbols]

        return lru_cache(_MAX_PRONUNCIATIONS)(spell)
