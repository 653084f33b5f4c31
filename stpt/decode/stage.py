"""Stage 9: decodes a set, from its speech or its transcripts. Every utterance gets a line."""

import logging
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from stpt.audio.reading import RATE
from stpt.core.digests import digest
from stpt.core.errors import UserError
from stpt.core.files import read_json, read_table, write_table
from stpt.core.outputs import STAMP, Jobs, Note, Output, Shard, read_stamp
from stpt.core.progress import terminal
from stpt.decode.config import DecodeConfig
from stpt.decode.packed_model import find_lm, model_files
from stpt.storage.datadir import DataDir
from stpt.storage.dump import token_dir
from stpt.storage.index import SpeechIndex
from stpt.storage.store import Store
from stpt.text.corpus import TextCorpus
from stpt.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from stpt.decode.beam import Hypothesis
    from stpt.decode.search import Search

log = logging.getLogger(__name__)

_TABLES = ("text", "token", "score")
_MAX_SOURCE_TOKENS = 4096


type Found = Iterator[tuple[int, list["Hypothesis"]]]


class _Speech:
    parts = ("speech_encoder", "decoder")

    def __init__(self, corpus: TextCorpus, dump: Path) -> None:
        self.index = SpeechIndex(dump / corpus.folder.name)
        if self.index.stamp["ids"] != digest(DataDir(corpus.folder).ids()):
            raise UserError(f"the utterances of {corpus.folder} have changed; run stage 2 again")
        self.index.refuse_overlong()
        self.folder, self.stamp = self.index.folder, self.index.stamp
        self.lengths, self.ids = self.index.lengths, list(self.index.ids.texts())

    def search(self, search: "Search", rows: np.ndarray, language: str) -> Found:
        started, lengths = time.perf_counter(), self.lengths[rows]
        yield from search(
            lengths, lambda item: search.features.from_index(self.index, rows[item]), language
        )
        speed = lengths.sum() / RATE / (time.perf_counter() - started)
        log.info("decoded %d utterances at %.0f times real time", len(rows), speed)


class _Transcripts:
    parts = ("decoder",)

    def __init__(self, corpus: TextCorpus, dump: Path, model: Path) -> None:
        self.folder = token_dir(dump, corpus.folder.name)
        self.stamp, self.ids = read_stamp(self.folder, stage=3), list(corpus.column(""))
        if self.stamp["vocabulary"] != Vocabulary.load(model).digest:
            raise UserError(f"{self.folder} has another vocabulary than {model}; name its own")
        if not Store.exists(self.folder / "source"):
            raise UserError(f"{corpus.folder} has no source text to translate; decode its audio")
        self.source = Store(self.folder / "source")
        self.lengths = self.source.lengths()
        ids = digest(self.ids) if corpus.data else None
        if len(self.lengths) != len(self.ids) or ids != self.stamp["ids"]:
            raise UserError(f"the sentences of {corpus.folder} have changed; run stage 3 again")
        if self.lengths[row := int(self.lengths.argmax())] > _MAX_SOURCE_TOKENS:
            raise UserError(
                f"{corpus.folder}: {self.ids[row]} is over {_MAX_SOURCE_TOKENS} tokens; "
                "give one sentence a line"
            )

    def search(self, search: "Search", rows: np.ndarray, language: str) -> Found:
        return search.from_text([self.source[row].astype(int) for row in rows], language)


class SetDecoder:
    """Loads the model when a shard first needs it, so that finished work costs no import."""

    def __init__(self, model: Path, config: DecodeConfig, device: str, lm: Path | None) -> None:
        self.model, self.vocabulary = model, Vocabulary.load(model)
        self.identity = digest(*model_files(model, find_lm(model, lm)), config.model_dump())
        self.model_stamp = read_json(model / STAMP)["inputs"] if (model / STAMP).exists() else None

        @cache
        def search(parts: tuple[str, ...]) -> "Search":
            from stpt.decode.search import Search

            return Search.load(model, config.model_dump(), device, lm, parts)

        self._search = search

    def decode_set(
        self, data: Path, dump: Path, root: Path, jobs: Jobs, from_text: bool = False
    ) -> None:
        """Into each language that the set has references for; without any, into all. A model
        with a transcript head transcribes it too. `dump` is stage 2's folder, or stage 3's to
        translate the set's transcripts."""
        known = self.vocabulary.languages
        corpus = TextCorpus(data, self.vocabulary.source_language, known)
        languages = [language for language in known if language in corpus.files] or known
        inputs = _Transcripts(corpus, dump, self.model) if from_text else _Speech(corpus, dump)
        for language in languages:
            name = data.name + (f".{language}" if len(languages) > 1 else "")
            self._decode(inputs, language, root / name, jobs)
        if (
            self.vocabulary.is_transcribed(spoken := self.vocabulary.source_language)
            and not from_text
        ):
            self._decode(inputs, spoken, root / f"{data.name}.{spoken}", jobs)

    def _decode(
        self, inputs: _Speech | _Transcripts, language: str, folder: Path, jobs: Jobs
    ) -> None:
        tokenizer = self.vocabulary.tokenizer(language)

        def make(shard: Shard) -> list[Note]:
            # Every nth by length, so that jobs finish together.
            rows = np.argsort(inputs.lengths, kind="stable")[shard.index :: shard.count]
            found = inputs.search(self._search(inputs.parts), rows, language)
            tables: list[dict[str, str]] = [{} for _ in _TABLES]
            for item, (best, *_) in tqdm(found, "decoding", len(rows), **terminal()):
                pieces = " ".join(tokenizer.symbols[token] for token in best.tokens[:-1])
                values = tokenizer.decode(best.tokens), pieces, f"{best.score:.4f}"
                for table, value in zip(tables, values, strict=True):
                    table[inputs.ids[rows[item]]] = value
            for name, table in zip(_TABLES, tables, strict=True):
                write_table(shard.folder / name, table)
            return []

        def merge(shards: list[Path], merged: Path) -> dict[str, Any]:
            for name in _TABLES:
                tables = [read_table(shard / name) for shard in shards]
                write_table(merged / name, {k: v for table in tables for k, v in table.items()})
            return {
                "set": inputs.folder.name,
                "language": language,
                "source_language": self.vocabulary.source_language,
                "audio": str(inputs.folder),
                "audio_content": inputs.stamp["content"],
                "model": self.model_stamp,
                "is_text": tokenizer.writes_text,
            }

        origin = [self.identity, self.model_stamp, inputs.stamp["inputs"], language]
        Output(folder, *origin).build(jobs, make, merge)
