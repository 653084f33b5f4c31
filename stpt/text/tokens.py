"""Writes one shard's token stores."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from stpt.data.datadir import PHONEMES
from stpt.data.store import StoreWriter
from stpt.errors import UserError
from stpt.stage import Note
from stpt.text import lexicon
from stpt.text.corpus import Row, TextCorpus
from stpt.text.g2p import Pronunciation
from stpt.text.language import spoken_language
from stpt.text.symbols import UNK
from stpt.text.vocabulary import Vocabulary


class TokenWriter:
    """`source` and `target.LANG`; for speech, also the `words` to align."""

    def __init__(
        self,
        folder: Path,
        corpus: TextCorpus,
        vocabulary: Vocabulary,
        entries: dict[str, Pronunciation],
        stack: ExitStack,
    ) -> None:
        def store(name: str, symbols: int) -> StoreWriter:
            dtype = "uint8" if symbols <= 1 << 8 else "uint16" if symbols <= 1 << 16 else "int32"
            return stack.enter_context(StoreWriter(folder / name, dtype))

        self.corpus, self.vocabulary = corpus, vocabulary
        self.in_phonemes = vocabulary.source_units == "phonemes"
        self.language = spoken_language(vocabulary.source_language, entries, self.in_phonemes)
        self.targets = {
            language: store(f"target.{language}", len(vocabulary.pieces))
            for language in vocabulary.languages
            if language in corpus.files
        }
        self.has_given_phonemes = self.in_phonemes and PHONEMES in corpus.files
        transcribed = (
            vocabulary.source_units != "none" and vocabulary.source_language in corpus.files
        )
        self.source = self.words = None
        if transcribed or self.has_given_phonemes:
            self.source = store("source", len(vocabulary.source_symbols))
        if transcribed and corpus.data:
            self.words = store("words", 256)
        self.spoken_words: set[str] = set()
        self._phoneme_ids = {symbol: number for number, symbol in enumerate(vocabulary.phonemes)}
        self._encoded: dict[str, bytes] = {}

    def lexicon(self) -> dict[str, Pronunciation]:
        return {word: self.language.pronounce(word) for word in self.spoken_words}

    def write(self, rows: Sequence[Row]) -> Iterator[Note]:
        for language, writer in self.targets.items():
            tokens, lengths = self.vocabulary.encode([row[language] for _, row in rows])
            writer.extend_flat(tokens, lengths)
            yield from _note_empty(rows, lengths, f"the target in {language} is empty")
        if self.source is None:
            return
        spoken = self.vocabulary.source_language
        transcripts = [self.language.words(row.get(spoken, "")) for _, row in rows]
        if self.in_phonemes:
            tokens, lengths = self._encode_phonemes(rows, transcripts)
        else:
            tokens, lengths = self.vocabulary.encode(list(map(" ".join, transcripts)))
        self.source.extend_flat(tokens, lengths)
        yield from _note_empty(rows, lengths, "the transcript has no words")
        if self.words:
            lines = [" ".join(words).lower() for words in transcripts]
            self.words.extend_texts(lines)
            self.spoken_words.update(*map(str.split, lines))

    def _encode_phonemes(
        self, rows: Sequence[Row], transcripts: list[list[str]]
    ) -> tuple[np.ndarray, list[int]]:
        if self.has_given_phonemes:
            encoded = [self._encode_given(key, row[PHONEMES]) for key, row in rows]
        else:
            known = self._encoded
            for word in set().union(*transcripts).difference(known):
                symbols = lexicon.word_symbols(self.language.pronounce(word.lower()))
                ids = [self._phoneme_ids.get(symbol, UNK) for symbol in symbols]
                known[word] = np.array(ids, np.uint16).tobytes()
            encoded = [b"".join(map(known.__getitem__, words)) for words in transcripts]
        return np.frombuffer(b"".join(encoded), np.uint16), [len(row) // 2 for row in encoded]

    def _encode_given(self, key: str, phonemes: str) -> bytes:
        try:
            return np.array([self._phoneme_ids[p] for p in phonemes.split()], np.uint16).tobytes()
        except KeyError as unknown:
            raise UserError(
                f"{self.corpus.files[PHONEMES]}: {key}: {unknown} is not in the inventory; "
                "write stress-marked ARPAbet, such as `▁K AE1 T`"
            ) from None


def _note_empty(rows: Sequence[Row], lengths: list[int], reason: str) -> Iterator[Note]:
    return (Note(key, reason) for (key, _), size in zip(rows, lengths, strict=True) if not size)
