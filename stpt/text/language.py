"""How the spoken language's transcripts become words, and words phonemes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property

from num2words import num2words

from stpt.text import lexicon
from stpt.text.g2p import AnalogyG2p, Pronunciation
from stpt.text.normalise import SPANS_SPACES, english_words


class English:
    def __init__(self, entries: Mapping[str, Pronunciation], mark_events: bool) -> None:
        self.entries, self.mark_events = entries, mark_events

    def words(self, transcript: str) -> list[str]:
        return english_words(transcript, self.mark_events)

    def needs_context(self, transcript: str) -> bool:
        """Whether its words may differ from those of its parts between spaces."""
        return bool(SPANS_SPACES.search(transcript))

    @cached_property
    def pronounce(self) -> lexicon.EnglishLexicon:
        return lexicon.EnglishLexicon(self.entries)

    def phonemes(self, transcripts: Iterable[str]) -> list[str]:
        return lexicon.arpabet()


class OtherLanguage:
    """Pronounced by the user's lexicon and by analogy with it; without one, letter by letter."""

    def __init__(self, code: str, entries: Mapping[str, Pronunciation]) -> None:
        self.code, self.entries = code.replace("-", "_"), entries

    def words(self, transcript: str) -> list[str]:
        text = re.sub(r"\d+", self._spell, transcript.replace("’", "'"))
        # Not \w, which leaves out the vowel marks of many scripts.
        kept = (c if c == "'" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
        return list(filter(None, (word.strip("'") for word in "".join(kept).split())))

    def needs_context(self, transcript: str) -> bool:
        return False

    def _spell(self, digits: re.Match[str]) -> str:
        try:
            return f" {num2words(int(digits[0]), lang=self.code)} "
        except (NotImplementedError, OverflowError, KeyError, ValueError):
            return digits[0]  # num2words lacks the language, or numbers this large in it.

    @cached_property
    def _guess(self) -> AnalogyG2p:
        return AnalogyG2p(self.entries)

    def pronounce(self, word: str) -> Pronunciation:
        if self.entries:
            return self.entries.get(word) or self._guess(word) or (self.phonemes([])[0],)
        return tuple(word.replace("'", ""))

    def phonemes(self, transcripts: Iterable[str]) -> list[str]:
        if self.entries:
            return sorted({phoneme for spoken in self.entries.values() for phoneme in spoken})
        words = {word.lower() for transcript in transcripts for word in self.words(transcript)}
        return sorted({letter for word in words for letter in self.pronounce(word)})


def spoken_language(
    code: str, entries: Mapping[str, Pronunciation], mark_events: bool
) -> English | OtherLanguage:
    return English(entries, mark_events) if code == "en" else OtherLanguage(code, entries)
