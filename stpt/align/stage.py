"""Stage 4: aligns a set and counts how much of it was aligned."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import batched, islice
from pathlib import Path
from typing import Any

import numpy as np

from stpt.align.alignment import Aligner, Request
from stpt.align.matching import Mismatch, timeline
from stpt.audio.reading import MAX_UTTERANCE_SECONDS
from stpt.core.digests import digest
from stpt.core.errors import UserError
from stpt.core.outputs import NOTES, Jobs, Note, Output, Shard, read_notes
from stpt.storage.alignments import NO_WORD, STORES, AlignmentStore, Timeline
from stpt.storage.datadir import ALIGNMENT, DataDir
from stpt.storage.dump import Dump, alignment_dir, token_dir
from stpt.storage.store import Store, StoreWriter, concatenate_stores
from stpt.text.g2p import Pronunciation
from stpt.text.lexicon import EVENTS, read_lexicon, starts_spoken_word
from stpt.text.prepare import LEXICON, load_vocabulary
from stpt.text.symbols import SILENCE, WORD_START

log = logging.getLogger(__name__)

MFA_MODEL = Path("mfa", "model.zip")
_MFA_TRAINING_UTTERANCES = 50_000
_ROWS_AT_ONCE = 100_000
"""Each call starts MFA again, or reads all of Kaldi's files again."""


class AlignedSet:
    """A data directory with its outputs of stages 2 and 3."""

    def __init__(self, folder: Path, dump: Dump) -> None:
        self.data, self.tokens = DataDir(folder), token_dir(dump.text, folder.name)
        self.vocabulary = load_vocabulary(dump.text)
        self.corpus = dump.labelled(folder.name, self.vocabulary)[0]
        self.folder = alignment_dir(dump.text, folder.name)
        self.given = folder / ALIGNMENT
        self.has_words = Store.exists(self.tokens / "words")
        assert self.corpus.speech is not None
        self.index = self.corpus.speech
        if self.index.stamp["ids"] != digest(self.data.ids()):
            raise UserError(f"the utterances of {folder} have changed; run again from stage 2")
        self.inputs = [self.index.stamp["inputs"], self.corpus.content, self.tokens / LEXICON]
        self._ids = {symbol: number for number, symbol in enumerate(self.vocabulary.phonemes)}

    @cached_property
    def lexicon(self) -> dict[str, Pronunciation]:
        return {w: s for w, s in read_lexicon(self.tokens / LEXICON).items() if w not in EVENTS}

    def requests(self, start: int = 0, stop: int | None = None) -> Iterator[Request]:
        transcripts = Store(self.tokens / "words")
        entries = self.data.entries(start, stop, *self.data.path.glob("utt2spk"))
        for row, (key, segment, _, speaker) in enumerate(entries, start):
            words = [word for word in transcripts.text(row).split() if word in self.lexicon]
            yield Request(self.index, row, words, "".join(speaker) or key, segment)

    def align(self, aligner: Aligner, identity: list[Any], min_coverage: float, jobs: Jobs) -> None:
        """`identity` is whatever decides the aligner's output (see `digest`)."""
        is_given = self.given.exists()
        if not (is_given or self.has_words):
            log.info("%s has no transcripts to align", self.data.path)
            return

        def make(shard: Shard) -> Iterator[Note]:
            start, stop = shard.span(len(self.index))
            lines = self._given(start, stop) if is_given else self._aligned(start, stop, aligner)
            with ExitStack() as stack:
                writers = [
                    stack.enter_context(StoreWriter(shard.folder / store, dtype))
                    for store, dtype in STORES.items()
                ]
                for row, line in enumerate(lines, start):
                    if isinstance(line, str):
                        yield Note(self.index.ids.text(row), f"not aligned: {line}")
                    columns: Sequence[Any] = Timeline([], [], []) if isinstance(line, str) else line
                    for writer, column in zip(writers, columns, strict=True):
                        writer.append(column)

        def merge(shards: list[Path], merged: Path) -> dict[str, Any]:
            concatenate_stores(shards, merged)
            stores = (merged / f"{store}.{dtype}" for store, dtype in STORES.items())
            facts = {"made_from": self.corpus.content, "content": digest(*stores)}
            return facts | self._coverage(merged, min_coverage)

        inputs = [*self.inputs, *([self.given] if is_given else identity)]
        Output(self.folder, *inputs).build(jobs, make, merge)

    def _aligned(self, start: int, stop: int | None, aligner: Aligner) -> Iterator[Timeline | str]:
        """Each row's timeline, or why it has none."""
        for requests in batched(self.requests(start, stop), _ROWS_AT_ONCE):
            results = aligner([r for r in requests if not obstacle(r)], self.lexicon)
            for request in requests:
                if (reason := obstacle(request)) or not (alignment := next(results)):
                    yield reason or "the aligner gave nothing"
                    continue
                try:
                    spoken = [self.lexicon[word] for word in request.words]
                    yield timeline(alignment, spoken, request.seconds, self._ids)
                except Mismatch as mismatch:
                    yield str(mismatch)

    def _given(self, start: int, stop: int | None) -> Iterator[Timeline | str]:
        for key, _, _, (line,) in self.data.entries(start, stop, self.given):
            fields = line.split()
            try:
                phonemes, ends = [self._ids[p] for p in fields[::2]], list(map(float, fields[1::2]))
                if len(phonemes) != len(ends) or np.diff([0, *ends, 1]).min() < 0:
                    raise ValueError("its ends do not rise from 0 to 1")
            except (KeyError, ValueError) as error:
                raise UserError(
                    f"{self.given}: {key}: {error}; give each stress-marked "
                    "phoneme its end, as a share of the utterance"
                ) from None
            words = _number_words(fields[::2])
            yield Timeline(phonemes, [*ends[:-1], 1.0], words) if ends else "none is given"

    def _coverage(self, folder: Path, minimum: float) -> dict[str, int]:
        aligned = int(np.count_nonzero(AlignmentStore(folder).lengths()))
        reasons = Counter(note.reason for note in read_notes(folder))
        wanted = len(self.index) - reasons.pop(f"not aligned: {_NO_WORDS}", 0)
        summary = f"{aligned} of {wanted} transcribed utterances of {self.data.path} were aligned"
        if aligned < minimum * wanted:
            cause = reasons.most_common(1)[0][0].removeprefix("not aligned: ")
            raise UserError(
                f"only {summary}; for most of the rest, {cause}; check the transcripts listed "
                f"in {folder / NOTES}, or lower --min_coverage from {minimum:g}"
            )
        log.info("%s (%.1f%%)", summary, 100 * aligned / max(1, wanted))
        return {"aligned": aligned, "transcribed": wanted}


_NO_WORDS = "the transcript has no words"


def _number_words(symbols: list[str]) -> list[int]:
    """A silence is part of a word if the word goes on after it."""
    numbers = (np.cumsum(list(map(starts_spoken_word, symbols))) - 1).tolist()
    goes_on = False
    for place, symbol in reversed(list(enumerate(symbols))):
        if symbol != SILENCE:
            goes_on = not symbol.startswith(WORD_START)
        if not (goes_on or starts_spoken_word(symbol)):
            numbers[place] = NO_WORD
    return numbers


def obstacle(request: Request) -> str | None:
    if not request.words:
        return _NO_WORDS
    if not request.seconds:
        return "the audio is empty"
    return (
        f"it is over {MAX_UTTERANCE_SECONDS} s" if request.seconds > MAX_UTTERANCE_SECONDS else None
    )


def train_mfa(sets: Sequence[Path], dump: Dump, config: Path | None, processes: int) -> None:
    """Trains on an even sample of the sets."""
    from stpt.align.mfa import train_model

    transcribed = [each for each in (AlignedSet(path, dump) for path in sets) if each.has_words]
    inputs = [part for each in transcribed for part in each.inputs]
    output = Output(dump.text / MFA_MODEL.parent, *inputs, config)
    if output.is_current:
        log.info("%s is up to date", output.path)
        return
    step = 1 + sum(len(each.index) for each in transcribed) // _MFA_TRAINING_UTTERANCES
    sample = (r for each in transcribed for r in islice(each.requests(), 0, None, step))
    if not (requests := [request for request in sample if not obstacle(request)]):
        raise UserError(f"{sets[0]} has no transcribed speech to train MFA on; add a text file")
    lexicon = {word: spoken for each in transcribed for word, spoken in each.lexicon.items()}
    with output.writing() as folder:
        train_model(requests, lexicon, folder / MFA_MODEL.name, config, processes)
