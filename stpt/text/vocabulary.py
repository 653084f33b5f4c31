"""The symbols that a model reads and writes."""

import io
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal, Self

import sentencepiece

from stpt.core.digests import digest
from stpt.core.errors import UserError
from stpt.core.files import read_json, write_json
from stpt.text.symbols import BOS, EOS, PAD, SPECIALS, UNK, WORD_START, language_tag

log = logging.getLogger(__name__)

type SourceUnits = Literal["phonemes", "subwords", "none"]

SOURCE_UNITS: dict[str, SourceUnits] = {"stpt": "phonemes", "stemm": "subwords", "s2t": "none"}

_SYMBOLS, _SUBWORD_MODEL = "vocabulary.json", "subwords.model"


@dataclass(frozen=True)
class Vocabulary:
    pieces: list[str]
    """Subwords by id."""
    languages: list[str]
    """Target languages. With several, each target starts with its language's tag."""
    source_language: str = "en"
    source_units: SourceUnits = "none"
    """What a transcript becomes when it is the encoder's input."""
    phonemes: Sequence[str] = ()
    subword_model: bytes = b""

    @classmethod
    def load(cls, folder: Path) -> Self:
        model = folder / _SUBWORD_MODEL
        stored = read_json(folder / _SYMBOLS)
        return cls(**stored, subword_model=model.read_bytes() if model.exists() else b"")

    def save(self, folder: Path) -> None:
        names = ("languages", "source_language", "source_units", "phonemes", "pieces")
        write_json(folder / _SYMBOLS, {name: getattr(self, name) for name in names})
        if self.subword_model:
            (folder / _SUBWORD_MODEL).write_bytes(self.subword_model)

    @property
    def digest(self) -> str:
        return digest(self.pieces, self.phonemes, self.languages)

    @property
    def source_symbols(self) -> Sequence[str]:
        return self.phonemes if self.source_units == "phonemes" else self.pieces

    def prefix(self, language: str) -> list[int]:
        """The tokens that every target in `language` starts with."""
        if language not in self.languages:
            raise UserError(f"the model writes {', '.join(self.languages)}, not '{language}'")
        tag = self._ids.get(language_tag(language))
        return [] if tag is None else [tag]

    def encode(self, text: str) -> list[int]:
        return [self._ids_of_model_pieces[piece] for piece in self._processor.encode(text)]

    @cached_property
    def splits_at_spaces(self) -> bool:
        """Whether a sentence's pieces are those of its words. An imported model's may not be."""
        spans_words = any(WORD_START in piece[1:] for piece in self.pieces)
        return not spans_words and self.encode("a a") == 2 * self.encode("a")

    def decode(self, ids: Iterable[int]) -> str:
        text = "".join(self.pieces[token] for token in ids if token not in self._unwritten)
        return " ".join(text.replace(WORD_START, " ").split())

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: number for number, piece in enumerate(self.pieces)}

    @cached_property
    def _unwritten(self) -> set[int]:
        return {BOS, PAD, EOS, *chain.from_iterable(map(self.prefix, self.languages))}

    @cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        if not self.subword_model:
            raise UserError("this vocabulary has no SentencePiece model; import it with one")
        return sentencepiece.SentencePieceProcessor(model_proto=self.subword_model)

    @cached_property
    def _ids_of_model_pieces(self) -> list[int]:
        """An imported dictionary need not number the pieces as its SentencePiece model does."""
        pieces = self._processor.id_to_piece(list(range(len(self._processor))))
        return [self._ids.get(piece, UNK) for piece in pieces]


def train_subwords(
    sentences: Sequence[str], kind: str, size: int, tags: Sequence[str]
) -> tuple[list[str], bytes]:
    """The pieces and the model. Text too small for `size` gets the largest that it supports."""
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type=kind,
            vocab_size=size,
            hard_vocab_limit=False,
            use_all_vocab=kind == "char",
            character_coverage=1.0,
            max_sentence_length=1 << 16,
            user_defined_symbols=list(tags),
            bos_id=BOS,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNK,
            minloglevel=2,
        )
    except RuntimeError as error:
        if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
            raise UserError(
                f"{size} pieces cannot hold this text's characters; use --nbpe {needed[1]} or more"
            ) from None
        raise UserError(f"SentencePiece could not train {size} pieces: {error}") from None
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = processor.id_to_piece(list(range(len(processor))))
    assert tuple(pieces[: len(SPECIALS)]) == SPECIALS
    if kind != "char" and len(pieces) < size:
        log.info("the text supports %d pieces, not %d; using those", len(pieces), size)
    return pieces, model.getvalue()
