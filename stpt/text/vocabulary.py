"""The languages and symbols that a model reads and writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from stpt.core.digests import digest
from stpt.core.errors import UserError
from stpt.core.files import read_json, write_json
from stpt.text.tokenizer import TOKENIZERS, Tokenizer, find_tokenizer

type SourceUnits = Literal["phonemes", "subwords", "none"]

TRANSCRIPT = "transcript"
"""The folder, beside a model's vocabulary, of the one that it transcribes in."""
_FILE = "vocabulary.json"


@dataclass(frozen=True)
class Vocabulary:
    target: Tokenizer
    languages: list[str]
    """Those that the decoder writes."""
    source_language: str = "en"
    source_units: SourceUnits = "none"
    """What a transcript becomes when it is the encoder's input."""
    phonemes: Sequence[str] = ()
    """Those of the alignments, by id."""
    transcript: "Vocabulary | None" = None
    """The units of a model that is trained to write the transcript too."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_json(folder / _FILE)
        name, symbols = stored.pop("tokenizer", "sentencepiece"), stored.pop("pieces")
        target = find_tokenizer(name, stored=True).load(folder, symbols)
        transcript = (
            cls.load(folder / TRANSCRIPT) if (folder / TRANSCRIPT / _FILE).exists() else None
        )
        return cls(target, **stored, transcript=transcript)

    def save(self, folder: Path) -> None:
        names = ("languages", "source_language", "source_units", "phonemes")
        target = {"tokenizer": TOKENIZERS.name_of(type(self.target)), "pieces": self.target.symbols}
        write_json(folder / _FILE, {name: getattr(self, name) for name in names} | target)
        self.target.save(folder)
        if self.transcript:
            self.transcript.save(folder / TRANSCRIPT)
        else:  # An abandoned run in this folder may have left one.
            (folder / TRANSCRIPT / _FILE).unlink(missing_ok=True)

    @property
    def digest(self) -> str:
        return digest(self.target.symbols, self.phonemes, self.languages)

    @property
    def transcript_tokenizer(self) -> Tokenizer:
        if self.transcript is None:
            raise UserError(f"the model's folder has no {TRANSCRIPT}/; copy all of it")
        return self.transcript.target

    @cached_property
    def source(self) -> Tokenizer:
        """The symbols of the encoder's text input."""
        if self.source_units == "phonemes":
            from stpt.text.units import PhonemeTokenizer  # Decoding speech needs no lexicon.

            return PhonemeTokenizer(self.phonemes, self.source_language)
        return self.target

    def is_transcribed(self, language: str) -> bool:
        """Whether that is written by the transcript's CTC head, and not by the decoder."""
        is_spoken = language == self.source_language and language not in self.languages
        return is_spoken and self.transcript is not None

    def tokenizer(self, language: str) -> Tokenizer:
        """The one in which the model writes `language`."""
        if self.is_transcribed(language):
            return self.transcript_tokenizer
        if language not in self.languages:
            advice = "; train it with transcript_ctc" * (language == self.source_language)
            raise UserError(
                f"the model writes {', '.join(self.languages)}, not '{language}'{advice}"
            )
        return self.target

    def prompt(self, language: str) -> list[int]:
        return self.tokenizer(language).prompt(self.source_language, language)
