"""Stage 9: decodes a set. Every utterance gets a line."""

import logging
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from stpt.config.decode import DecodeConfig
from stpt.data.audio import RATE
from stpt.data.datadir import DataDir
from stpt.data.index import SpeechIndex
from stpt.decode.pack import find_lm, model_files
from stpt.errors import UserError
from stpt.files import digest, read_json, read_table, write_table
from stpt.progress import terminal
from stpt.stage import STAMP, Jobs, Note, Output, Shard
from stpt.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from stpt.decode.search import Search

log = logging.getLogger(__name__)

_TABLES = ("text", "token", "score")


class SetDecoder:
    """Loads the model when a shard first needs it, so that finished work costs no import."""

    def __init__(self, model: Path, config: DecodeConfig, device: str, lm: Path | None) -> None:
        self.vocabulary = Vocabulary.load(model)
        self.identity = digest(*model_files(model, find_lm(model, lm)), config.model_dump())
        self.model_stamp = read_json(model / STAMP)["inputs"] if (model / STAMP).exists() else None

        @cache
        def search() -> "Search":
            from stpt.decode.speech2text import Speech2Text

            return Speech2Text.from_pretrained(model, device, lm, **config.model_dump()).search

        self._search = search

    def decode_set(self, data: DataDir, audio: Path, root: Path, jobs: Jobs) -> None:
        """Into each language that the set has references for; without any, into all."""
        known, source = self.vocabulary.languages, self.vocabulary.source_language
        languages = [language for language in known if data.text_file(language, source)] or known
        index = SpeechIndex(audio / data.path.name)
        if index.stamp["ids"] != digest(data.ids):
            raise UserError(f"the utterances of {data.path} have changed; run stage 2 again")
        index.refuse_overlong()
        for language in languages:
            name = data.path.name + (f".{language}" if len(languages) > 1 else "")
            self._decode(index, language, root / name, jobs)

    def _decode(self, index: SpeechIndex, language: str, folder: Path, jobs: Jobs) -> None:
        def make(shard: Shard) -> list[Note]:
            # Every nth by length, so that jobs finish together.
            rows = np.argsort(index.lengths, kind="stable")[shard.index :: shard.count]
            tables: list[dict[str, str]] = [{} for _ in _TABLES]
            for key, values in self._lines(index, rows, language):
                for table, value in zip(tables, values, strict=True):
                    table[key] = value
            for name, table in zip(_TABLES, tables, strict=True):
                write_table(shard.folder / name, table)
            return []

        def merge(shards: list[Path], merged: Path) -> dict[str, Any]:
            for name in _TABLES:
                tables = [read_table(shard / name) for shard in shards]
                write_table(merged / name, {k: v for table in tables for k, v in table.items()})
            return {
                "set": index.folder.name,
                "language": language,
                "source_language": self.vocabulary.source_language,
                "audio": str(index.folder),
                "audio_content": index.stamp["content"],
                "model": self.model_stamp,
            }

        inputs = [self.identity, self.model_stamp, index.stamp["inputs"], language]
        Output(folder, *inputs).build(jobs, make, merge)

    def _lines(
        self, index: SpeechIndex, rows: np.ndarray, language: str
    ) -> Iterator[tuple[str, tuple[str, str, str]]]:
        search, lengths = self._search(), index.lengths[rows]
        started = time.perf_counter()
        found = search(
            lengths, lambda item: search.features.from_index(index, rows[item]), language
        )
        for item, (best, *_) in tqdm(found, "decoding", len(rows), **terminal()):
            pieces = " ".join(self.vocabulary.pieces[token] for token in best.tokens[:-1])
            text = self.vocabulary.decode(best.tokens)
            yield index.ids.text(rows[item]), (text, pieces, f"{best.score:.4f}")
        speed = lengths.sum() / RATE / (time.perf_counter() - started)
        log.info("decoded %d utterances at %.0f times real time", len(rows), speed)
