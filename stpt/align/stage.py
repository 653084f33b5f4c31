"""Stage 4: aligns a set and counts how much of it was aligned."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stpt.align.alignment import Aligner
from stpt.align.labels import STORES, AlignmentStore, Timeline, alignment_dir, timeline
from stpt.data.audio import RATE
from stpt.data.corpus import Dump
from stpt.data.index import SpeechIndex
from stpt.data.store import Store, StoreWriter, concatenate_stores
from stpt.errors import UserError
from stpt.files import digest
from stpt.stage import NOTES, Jobs, Note, Output, Shard
from stpt.text.lexicon import EVENTS, read_lexicon
from stpt.text.prepare import LEXICON, load_vocabulary, token_dir

log = logging.getLogger(__name__)

MAX_SECONDS = 300
"""The time and memory that an alignment takes grow with the square of its length."""


@dataclass(frozen=True)
class _Request:
    index: SpeechIndex
    row: int
    words: list[str]

    @property
    def id(self) -> str:
        return self.index.ids.text(self.row)

    @property
    def seconds(self) -> float:
        return int(self.index.lengths[self.row]) / RATE

    def samples(self) -> np.ndarray:
        return self.index.samples(self.row)


def align_set(
    name: str, dump: Dump, aligner: Aligner, identity: list[Any], min_coverage: float, jobs: Jobs
) -> None:
    """`identity` is whatever decides the aligner's output (see `digest`)."""
    vocabulary = load_vocabulary(dump.text)
    corpus, tokens = dump.labelled(name, vocabulary)[0], token_dir(dump.text, name)
    if corpus.speech is None or corpus.source is None:
        log.info("%s has no transcribed speech to align", name)
        return
    index, transcripts = corpus.speech, Store(tokens / "words")
    ids = {symbol: number for number, symbol in enumerate(vocabulary.phonemes)}

    def make(shard: Shard) -> Iterator[Note]:
        lexicon = {w: s for w, s in read_lexicon(tokens / LEXICON).items() if w not in EVENTS}
        requests = [
            _Request(
                index, row, [word for word in transcripts.text(row).split() if word in lexicon]
            )
            for row in shard.select(range(len(index)))
        ]
        obstacles = list(map(_obstacle, requests))
        possible = [r for r, obstacle in zip(requests, obstacles, strict=True) if not obstacle]
        results = aligner(possible, lexicon)
        with ExitStack() as stack:
            writers = [
                stack.enter_context(StoreWriter(shard.folder / store, dtype))
                for store, dtype in STORES.items()
            ]
            for request, obstacle in zip(requests, obstacles, strict=True):
                line = Timeline([], [], [])
                if not obstacle and (alignment := next(results)):
                    spoken = [lexicon[word] for word in request.words]
                    line = timeline(alignment, spoken, request.seconds, ids)
                else:
                    yield Note(request.id, f"not aligned: {obstacle or 'the aligner failed'}")
                for writer, column in zip(writers, line, strict=True):
                    writer.append(column)

    def merge(shards: list[Path], merged: Path) -> dict[str, Any]:
        concatenate_stores(shards, merged)
        aligned = int(np.count_nonzero(AlignmentStore(merged).lengths()))
        transcribed = int(np.count_nonzero(transcripts.lengths()))
        coverage = aligned / max(1, transcribed)
        summary = f"{aligned} of {transcribed} transcribed utterances of {name} were aligned"
        if coverage < min_coverage:
            raise UserError(
                f"only {summary} (see {merged / NOTES}); check that the transcripts match the "
                f"audio, or lower --min_coverage from {min_coverage:g}"
            )
        log.info("%s (%.1f%%)", summary, 100 * coverage)
        return {
            "made_from": corpus.content,
            "content": digest(*(merged / f"{store}.{dtype}" for store, dtype in STORES.items())),
            "aligned": aligned,
            "utterances": len(index),
        }

    inputs = [index.stamp["inputs"], corpus.content, tokens / LEXICON, *identity]
    Output(alignment_dir(dump.text, name), *inputs).build(jobs, make, merge)


def _obstacle(request: _Request) -> str | None:
    if not request.words:
        return "the transcript has no words"
    if not request.seconds:
        return "the audio is empty"
    return f"over {MAX_SECONDS} s" if request.seconds > MAX_SECONDS else None
