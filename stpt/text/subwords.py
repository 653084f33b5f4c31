"""SentencePiece's subwords."""

import io
import logging
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import sentencepiece

from stpt.core.errors import UserError
from stpt.text.symbols import SPECIALS, WORD_START
from stpt.text.tokenizer import Tokenizer, TokenizerOptions

log = logging.getLogger(__name__)

_MODEL = "subwords.model"


class SentencePieceTokenizer(Tokenizer):
    def __init__(self, symbols: Sequence[str], model: bytes = b"") -> None:
        """Without the `model`, which an imported one may lack, it can only decode."""
        super().__init__(symbols)
        self.model = model

    @classmethod
    def train(cls, sentences: Sequence[str], options: TokenizerOptions) -> Self:
        kind = options.token_type.replace("sentencepiece", "unigram")
        return cls(*train_subwords(sentences, kind, options.size, options.tags))

    @classmethod
    def load(cls, folder: Path, symbols: Sequence[str]) -> Self:
        return cls(symbols, (folder / _MODEL).read_bytes() if (folder / _MODEL).exists() else b"")

    def save(self, folder: Path) -> None:
        if self.model:
            (folder / _MODEL).write_bytes(self.model)

    def encode(self, text: str) -> list[int]:
        return [self._ids_of_model_pieces[piece] for piece in self._processor.encode(text)]

    @cached_property
    def splits_at_spaces(self) -> bool:  # type: ignore[override]
        """Ours do, but an imported model's pieces may span words."""
        spans_words = any(WORD_START in piece[1:] for piece in self.symbols)
        return not spans_words and self.encode("a a") == 2 * self.encode("a")

    @cached_property
    def _processor(self) -> sentencepiece.SentencePieceProcessor:
        if not self.model:
            raise UserError("this vocabulary has no SentencePiece model; import it with one")
        return sentencepiece.SentencePieceProcessor(model_proto=self.model)

    @cached_property
    def _ids_of_model_pieces(self) -> list[int]:
        """An imported dictionary need not number the pieces as its SentencePiece model does."""
        pieces = self._processor.id_to_piece(list(range(len(self._processor))))
        return [self.ids.get(piece, self.unknown) for piece in pieces]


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
            bos_id=Tokenizer.blank,
            pad_id=Tokenizer.pad,
            eos_id=Tokenizer.eos,
            unk_id=Tokenizer.unknown,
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
