"""Writes one shard's token stores."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from stpt.core.errors import UserError
from stpt.core.outputs import Note
from stpt.storage.datadir import PHONEMES
from stpt.storage.store import StoreWriter
from stpt.text.corpus import Sentences, TextCorpus
from stpt.text.g2p import Pronunciation
from stpt.text.language import spoken_language
from stpt.text.tokenizer import Tokenizer
from stpt.text.units import PhonemeTokenizer
from stpt.text.vocabulary import Vocabulary
from stpt.text.word_cache import WordCache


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
        self._phonemes = PhonemeTokenizer(vocabulary.phonemes, vocabulary.source_language, entries)
        self.language = (
            self._phonemes.language
            if self.in_phonemes
            else spoken_language(vocabulary.source_language, entries, mark_events=False)
        )
        self.has_given_targets = (
            isinstance(vocabulary.target, PhonemeTokenizer) and PHONEMES in corpus.files
        )
        self.targets = {
            language: store(f"target.{language}", len(vocabulary.target))
            for language in vocabulary.languages
            if language in corpus.files or self.has_given_targets
        }
        self.has_given_phonemes = self.in_phonemes and PHONEMES in corpus.files
        transcribed = (
            vocabulary.source_units != "none" and vocabulary.source_language in corpus.files
        )
        self.source = self.words = None
        if transcribed or self.has_given_phonemes:
            self.source = store("source", len(vocabulary.source))
        if transcribed and corpus.data:
            self.words = store("words", 256)
        self.spoken_words: set[str] = set()
        target = vocabulary.target
        self._transcripts = WordCache(self._encode_transcript, self._needs_context)
        self._subwords = WordCache(target.encode, lambda _: not target.splits_at_spaces)

    def lexicon(self) -> dict[str, Pronunciation]:
        return {word: self.language.pronounce(word) for word in self.spoken_words}

    def write(self, batch: Sentences) -> Iterator[Note]:
        sentences = batch.sentences
        for language, writer in self.targets.items():
            if self.has_given_targets:
                tokens, lengths = self._encode_given(batch, self.vocabulary.target)
            else:
                tokens, lengths = self._subwords.encode(sentences[language])
            writer.extend_flat(tokens, lengths)
            yield from _note_empty(batch, lengths, f"the target in {language} is empty")
        if self.source is None:
            return
        transcripts = sentences.get(self.vocabulary.source_language, ())
        if self.has_given_phonemes:
            tokens, lengths = self._encode_given(batch, self._phonemes)
        else:
            tokens, lengths = self._transcripts.encode(transcripts)
        self.source.extend_flat(tokens, lengths)
        yield from _note_empty(batch, lengths, "the transcript has no words")
        if self.words:
            lines = [" ".join(self.language.words(text)).lower() for text in transcripts]
            self.words.extend_texts(lines)
            self.spoken_words.update(*map(str.split, lines))

    def _needs_context(self, transcript: str) -> bool:
        is_wordwise = self.in_phonemes or self.vocabulary.target.splits_at_spaces
        return not is_wordwise or self.language.needs_context(transcript)

    def _encode_transcript(self, text: str) -> list[int]:
        if self.in_phonemes:
            return self._phonemes.encode(text)
        return self.vocabulary.target.encode(" ".join(self.language.words(text)))

    def _encode_given(
        self, batch: Sentences, tokenizer: Tokenizer
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = []
        for key, phonemes in zip(batch.ids, batch.sentences[PHONEMES], strict=True):
            try:
                rows.append(np.array([tokenizer.ids[p] for p in phonemes.split()], int))
            except KeyError as unknown:
                raise UserError(
                    f"{self.corpus.files[PHONEMES]}: {key}: {unknown} is not in the inventory; "
                    "write stress-marked ARPAbet, such as `▁K AE1 T`"
                ) from None
        return np.concatenate(rows), np.array(list(map(len, rows)))


def _note_empty(batch: Sentences, lengths: np.ndarray, reason: str) -> Iterator[Note]:
    return (Note(str(batch.ids[row]), reason) for row in np.flatnonzero(lengths == 0).tolist())
