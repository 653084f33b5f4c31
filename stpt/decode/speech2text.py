"""Inference from Python."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from stpt.audio.reading import RATE, conform, open_file, read_span, stream_file, to_int16
from stpt.audio.voice import cut_at_pauses, find_speech, is_silent, trim_dead_air
from stpt.core.errors import UserError
from stpt.decode.search import Search
from stpt.decode.subtitles import format_subtitles

type Audio = str | os.PathLike[str] | np.ndarray

_MARGIN_SECONDS = 0.1
"""Kept on each side of a stretch of speech."""
_GROUP_SECONDS = 1800
"""Short clips are held in memory, and searched together, up to this much."""
_MAX_CHANNELS = 64


class Alternative(NamedTuple):
    text: str
    score: float
    """The mean log-probability of its tokens."""


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    nbest: list[Alternative]
    """One for each beam, best first; or one in all, from a transcript's CTC head."""

    @property
    def text(self) -> str:
        return self.nbest[0].text


@dataclass(frozen=True)
class Result:
    segments: list[Segment]
    """One for a short clip, many for a long recording, and none for silence."""

    @property
    def text(self) -> str:
        return " ".join(filter(None, (segment.text for segment in self.segments)))

    @property
    def score(self) -> float | None:
        scores = [segment.nbest[0].score for segment in self.segments]
        return sum(scores) / len(scores) if scores else None

    def subtitles(self, format: str = "srt") -> str:
        """`format` is srt or vtt."""
        return format_subtitles(((s.start, s.end, s.text) for s in self.segments), format)


class _Recording(NamedTuple):
    spans: list[tuple[float, float]]
    read: Callable[[float, float], np.ndarray]


class Speech2Text:
    """`Speech2Text.from_pretrained("exp/packed")("talk.mp3").text`"""

    def __init__(self, search: Search) -> None:
        self.search, self.vocabulary = search, search.model.vocabulary

    @classmethod
    def from_pretrained(
        cls,
        path: str | os.PathLike[str],
        device: str | None = None,
        lm: str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> Self:
        """`path` is a folder or a Hugging Face name. `lm` and `settings` override what the model
        was packed with."""
        return cls(Search.load(Path(path), settings, device, Path(lm) if lm else None))

    def __call__(self, audio: Audio, rate: int = RATE, language: str | None = None) -> Result:
        """`audio` is a file, or samples at `rate`: [samples] or [samples, channels]."""
        return self.batch([audio], rate, language)[0]

    def batch(
        self, audios: Iterable[Audio], rate: int = RATE, language: str | None = None
    ) -> list[Result]:
        return list(self.results(audios, rate, language))

    def results(
        self, audios: Iterable[Audio], rate: int = RATE, language: str | None = None
    ) -> Iterator[Result]:
        """In order, as they become ready."""
        language = self._choose_language(language)
        group: list[_Recording] = []
        seconds = 0.0
        for audio in audios:
            with ExitStack() as stack:
                recording, needs_file = self._open(audio, rate, stack)
                group.append(recording)
                seconds += sum(end - start for start, end in recording.spans)
                if needs_file or seconds > _GROUP_SECONDS:
                    yield from self._decode(group, language)
                    group, seconds = [], 0.0
        yield from self._decode(group, language)

    def _choose_language(self, language: str | None) -> str:
        languages = self.vocabulary.languages
        if language is None and len(languages) > 1:
            raise UserError(f"this model writes {', '.join(languages)}; choose one (--lang)")
        return language or languages[0]

    def _open(self, audio: Audio, rate: int, stack: ExitStack) -> tuple[_Recording, bool]:
        """Also says whether the recording is on disk, and must be decoded before `stack` closes."""
        if isinstance(audio, np.ndarray):
            if audio.ndim not in (1, 2) or audio.shape[1:] > (_MAX_CHANNELS,):
                raise UserError(f"the samples are {audio.shape}; give [samples, channels]")
            return self._in_memory(conform(audio, rate)), False
        file = stack.enter_context(open_file(Path(audio)))
        if file is None:
            return self._in_memory(np.zeros(0, np.float32)), False
        if (seconds := file.frames / file.samplerate) <= self.search.config.segment_seconds:
            return self._in_memory(read_span(file, 0, file.frames)), False
        # Pieces are read back from a copy: seeking in compressed audio is slow and inexact.
        copy = stack.enter_context(tempfile.TemporaryFile(prefix="stpt-"))  # noqa: SIM115

        def copied_blocks() -> Iterator[np.ndarray]:
            for block in stream_file(file):
                copy.write(to_int16(block).data)
                yield block

        def read(start: float, end: float) -> np.ndarray:
            copy.seek(2 * round(start * RATE))
            return conform(
                np.frombuffer(copy.read(2 * round((end - start) * RATE)), np.int16), RATE
            )

        return _Recording(self._cut(copied_blocks(), seconds), read), True

    def _in_memory(self, samples: np.ndarray) -> _Recording:
        seconds = len(samples) / RATE
        if seconds > self.search.config.segment_seconds:
            spans = self._cut(np.array_split(samples, 1 + int(seconds) // 30), seconds)
        else:
            spans = [] if is_silent(samples) else [(0.0, seconds)]
        return _Recording(
            spans, lambda start, end: samples[round(start * RATE) : round(end * RATE)]
        )

    def _cut(self, blocks: Iterable[np.ndarray], seconds: float) -> list[tuple[float, float]]:
        config = self.search.config
        cuts = cut_at_pauses(find_speech(blocks), config.segment_seconds, config.pause_seconds)
        edges = np.array([0.0, *(edge for cut in cuts for edge in cut), seconds])
        # A margin takes at most half of the pause beside it, so that cues never overlap.
        margins = np.minimum(_MARGIN_SECONDS, np.diff(edges)[::2] / 2)
        starts, ends = edges[1:-1:2] - margins[:-1], edges[2::2] + margins[1:]
        return list(zip(starts.tolist(), ends.tolist(), strict=True))

    def _decode(self, group: list[_Recording], language: str) -> Iterator[Result]:
        items = [(recording, span) for recording in group for span in recording.spans]
        lengths = np.array([(end - start) * RATE for _, (start, end) in items], int)

        def load(item: int) -> np.ndarray:
            recording, span = items[item]
            samples = recording.read(*span)
            is_piece = len(recording.spans) > 1
            return self.search.features.from_samples(
                trim_dead_air(samples) if is_piece else samples
            )

        tokenizer = self.vocabulary.tokenizer(language)
        found = {
            item: [Alternative(tokenizer.decode(tokens), score) for tokens, score in nbest]
            for item, nbest in self.search(lengths, load, language)
        }
        in_order = map(found.pop, range(len(items)))
        for recording in group:
            yield Result([Segment(*span, next(in_order)) for span in recording.spans])
