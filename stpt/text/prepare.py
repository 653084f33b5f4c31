"""Stage 3: a vocabulary, then each set's tokens in memory-mapped stores."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from stpt.data.store import StoreWriter, concatenate_stores
from stpt.errors import UserError
from stpt.files import digest
from stpt.stage import Jobs, Note, Output, Shard, read_stamp
from stpt.text import lexicon
from stpt.text.corpus import Row, TextCorpus
from stpt.text.g2p import Pronunciation
from stpt.text.normalise import english_words
from stpt.text.symbols import language_tag
from stpt.text.vocabulary import SourceUnits, Vocabulary, train_subwords

log = logging.getLogger(__name__)

VOCABULARY = "vocabulary"
LEXICON = "lexicon.txt"
MAX_TRAINING_SENTENCES = 2_000_000
"""SentencePiece holds its input in memory, so larger text is sampled evenly."""
_ROWS_AT_ONCE = 4096


def build_vocabulary(
    text_dir: Path,
    sets: Sequence[Path],
    source_language: str,
    languages: list[str],
    source_units: SourceUnits,
    kind: str,
    size: int,
    lexicon_file: Path | None = None,
) -> None:
    corpora = [TextCorpus(folder, source_language, languages) for folder in sets]
    for language in languages:
        if not any(language in corpus.files for corpus in corpora):
            raise UserError(f"{sets[0]} has no text.{language}; add it, or change --tgt_lang")
    if source_units != "none" and source_language != "en":
        raise UserError(f"transcripts must be English for this method, not '{source_language}'")
    entries = {}
    if lexicon_file:
        entries = lexicon.read_lexicon(lexicon_file)
        lexicon.check_arpabet(entries, lexicon_file)
    files = [path for corpus in corpora for path in corpus.files.values()]
    settings = [source_language, languages, source_units, kind, size, entries]
    output = Output(text_dir / VOCABULARY, *files, settings)
    if output.is_current:
        log.info("%s is up to date", output.path)
        return

    step = max(1, math.ceil(sum(corpus.count() for corpus in corpora) / MAX_TRAINING_SENTENCES))
    sentences = []
    for corpus in corpora:
        for _, row in corpus.rows(step=step):
            sentences += [row[language] for language in languages if row.get(language)]
    if not sentences:
        raise UserError(f"{files[0]} holds no sentences to learn a vocabulary from; add some")
    tags = [language_tag(language) for language in languages] if len(languages) > 1 else []
    pieces, model = train_subwords(sentences, kind, size, tags)
    phonemes = [] if source_units == "none" else lexicon.inventory(lexicon.arpabet())
    with output.writing() as folder:
        Vocabulary(pieces, languages, source_language, source_units, phonemes, model).save(folder)
        lexicon.write_lexicon(folder / LEXICON, entries)
    log.info("%s: %d subwords from %d sentences", output.path, len(pieces), len(sentences))


def load_vocabulary(text_dir: Path) -> Vocabulary:
    read_stamp(text_dir / VOCABULARY, stage=3)
    return Vocabulary.load(text_dir / VOCABULARY)


def build_tokens(folder: Path, text_dir: Path, jobs: Jobs) -> None:
    """Writes `source` and `target.LANG`; for speech, also the `words` and lexicon to align."""
    vocabulary = load_vocabulary(text_dir)
    corpus = TextCorpus(folder, vocabulary.source_language, vocabulary.languages)
    user_lexicon = text_dir / VOCABULARY / LEXICON

    def make(shard: Shard) -> Iterator[Note]:
        span = shard.select(range(corpus.count()))
        with ExitStack() as stack:
            writer = _TokenWriter(shard.folder, corpus, vocabulary, user_lexicon, stack)
            for rows in batched(corpus.rows(*_edges(span)), _ROWS_AT_ONCE):
                yield from writer.write(rows)
        lexicon.write_lexicon(shard.folder / LEXICON, writer.spoken if corpus.data else {})

    def merge(shards: list[Path], merged: Path) -> dict[str, Any]:
        concatenate_stores(shards, merged)
        entries = {}
        for shard in shards:
            entries.update(lexicon.read_lexicon(shard / LEXICON))
        lexicon.write_lexicon(merged / LEXICON, entries)
        stores = sorted(path for path in merged.iterdir() if path.name.startswith(_TOKEN_STORES))
        return {
            "ids": digest(corpus.data.ids) if corpus.data else None,
            "content": digest(*stores),
            "vocabulary": vocabulary.digest,
        }

    inputs = [*corpus.inputs, user_lexicon, vocabulary.digest, vocabulary.source_units]
    Output(token_dir(text_dir, folder.name), *inputs).build(jobs, make, merge)


_TOKEN_STORES = ("source.", "target.", "words.")


def token_dir(text_dir: Path, name: str) -> Path:
    return text_dir / "tokens" / name


def _edges(span: Sequence[int]) -> tuple[int, int]:
    return (span[0], span[-1] + 1) if span else (0, 0)


class _TokenWriter:
    def __init__(
        self,
        folder: Path,
        corpus: TextCorpus,
        vocabulary: Vocabulary,
        user_lexicon: Path,
        stack: ExitStack,
    ) -> None:
        def store(name: str, symbols: int) -> StoreWriter:
            dtype = "uint8" if symbols <= 1 << 8 else "uint16" if symbols <= 1 << 16 else "int32"
            return stack.enter_context(StoreWriter(folder / name, dtype))

        self.vocabulary = vocabulary
        self.targets = {
            language: store(f"target.{language}", len(vocabulary.pieces))
            for language in vocabulary.languages
            if language in corpus.files
        }
        self.source = self.words = None
        if vocabulary.source_units != "none" and vocabulary.source_language in corpus.files:
            self.source = store("source", len(vocabulary.source_symbols))
            self.words = store("words", 256) if corpus.data else None
            self.pronounce = lexicon.EnglishLexicon(lexicon.read_lexicon(user_lexicon))
        self.spoken: dict[str, Pronunciation] = {}
        self._phoneme_ids = {symbol: number for number, symbol in enumerate(vocabulary.phonemes)}
        self._encoded: dict[str, bytes] = {}

    def write(self, rows: Sequence[Row]) -> Iterator[Note]:
        for language, writer in self.targets.items():
            tokens, lengths = self.vocabulary.encode([row[language] for _, row in rows])
            writer.extend_flat(tokens, lengths)
            yield from _note_empty(rows, lengths, f"the target in {language} is empty")
        if self.source is None:
            return
        language = self.vocabulary.source_language
        transcripts = [english_words(row[language], mark_events=True) for _, row in rows]
        phonemes = [b"".join(map(self._encode_word, words)) for words in transcripts]
        lengths = [len(row) // 2 for row in phonemes]
        self.source.extend_flat(np.frombuffer(b"".join(phonemes), np.uint16), lengths)
        if self.words:
            self.words.extend_texts(" ".join(words).lower() for words in transcripts)
        yield from _note_empty(rows, lengths, "the transcript has no words")

    def _encode_word(self, word: str) -> bytes:
        if word not in self._encoded:
            spoken = self.spoken[word.lower()] = self.pronounce(word.lower())
            ids = [self._phoneme_ids[symbol] for symbol in lexicon.word_symbols(spoken)]
            self._encoded[word] = np.array(ids, np.uint16).tobytes()
        return self._encoded[word]


def _note_empty(rows: Sequence[Row], lengths: list[int], reason: str) -> Iterator[Note]:
    return (Note(key, reason) for (key, _), size in zip(rows, lengths, strict=True) if not size)
