"""`stpt data check`: every problem of some data directories, in one run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from stpt.audio.reading import MAX_UTTERANCE_SECONDS, RATE, open_entry
from stpt.core.errors import UserError, some
from stpt.corpora.indexing import sample_span
from stpt.storage.datadir import DataDir
from stpt.text.lexicon import cmu_dictionary
from stpt.text.moses import as_written
from stpt.text.normalise import english_words

type Report = dict[str, Any]

_UNKNOWN_WORDS_SHOWN = 20


class _Checker:
    def __init__(self, folder: Path) -> None:
        self.errors: list[str] = []
        self.warnings: list[str] = []
        self.data = DataDir(folder, on_problem=self.errors.append)
        paths = [*sorted(folder.glob("text*")), *folder.glob("utt2spk")]
        self.entries = list(self.data.entries(0, None, *paths))
        ids = [entry.id for entry in self.entries]
        self.texts = {
            path.name: dict(
                zip(ids, as_written(path, [e.values[column] for e in self.entries]), strict=True)
            )
            for column, path in enumerate(paths)
        }
        self.speakers = set(self.texts.pop("utt2spk", {}).values()) - {""}

    @contextmanager
    def _noting(self, key: str) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.errors.append(f"{self.data.listing}: {key}: {error}")

    def _header(self, recording: str, audio: str) -> tuple[int, int] | None:
        with self._noting(recording), open_entry(audio) as file:
            return (RATE, 0) if file is None else (file.samplerate, file.frames)
        return None

    def audio(self) -> Report:
        used = {entry.segment.recording: entry.audio for entry in self.entries}
        with ThreadPoolExecutor() as pool:
            headers = dict(zip(used, pool.map(self._header, used, used.values()), strict=True))
        seconds = []
        for key, segment, _, _ in self.entries:
            if header := headers[segment.recording]:
                with self._noting(segment.recording):
                    start, stop = sample_span(key, segment, *header)
                    seconds.append(max(0, min(stop, header[1]) - start) / header[0])
                    if not 0 < seconds[-1] <= MAX_UTTERANCE_SECONDS:
                        self.warnings.append(f"{key} is {seconds[-1]:.0f} s long")
        spread = np.quantile(seconds or [0], [0, 0.5, 1]).round(3).tolist()
        return {
            "hours": sum(seconds) / 3600,
            "seconds": dict(zip(("shortest", "median", "longest"), spread, strict=True)),
            "sample_rates": dict(Counter(header[0] for header in headers.values() if header)),
        }

    def text(self, language: str) -> Report:
        for name, texts in self.texts.items():
            self.warnings += [f"{key} has no {name}" for key, text in texts.items() if not text]
        if language != "en" or not (path := self.data.text_file(language, language)):
            return {}
        transcripts = self.texts[path.name].values()
        words = (word for text in transcripts for word in english_words(text.lower()))
        unknown = Counter(word for word in words if word not in cmu_dictionary())
        return {"unknown_words": dict(unknown.most_common(_UNKNOWN_WORDS_SHOWN))}


def check(folders: Sequence[Path], language: str = "en", quick: bool = False) -> Report:
    """With `quick`, only the listings are read."""
    checkers = {str(folder): _Checker(folder) for folder in folders}
    sets = {}
    for name, checker in checkers.items():
        facts: Report = {"utterances": len(checker.entries), "speakers": len(checker.speakers)}
        if not quick:
            facts |= (checker.audio() if checker.data.has_audio else {}) | checker.text(language)
        sets[name] = facts | {"errors": sorted(set(checker.errors)), "warnings": checker.warnings}
    overlaps = [
        f"{first} and {second} share {kind}: {some(sorted(common))}"
        for first, second in combinations(() if quick else checkers, 2)
        for kind, common in _shared(checkers[first], checkers[second]).items()
        if common
    ]
    usable = not any(checker.errors for checker in checkers.values())
    return {"usable": usable, "sets": sets, "overlaps": overlaps}


def _shared(first: _Checker, second: _Checker) -> dict[str, set[str]]:
    """Audio and sentences are named by their ids in `second`."""
    spans = defaultdict(list)
    for _, (_, start, end), source, _ in first.entries:
        spans[source].append((start, np.inf if end is None else end))
    audio = {
        key
        for key, (_, start, end), source, _ in second.entries
        for low, high in spans.get(source, ())
        if start < high and (end is None or low < end)
    }
    known = {text.casefold() for texts in first.texts.values() for text in texts.values()} - {""}
    sentences = {
        k for texts in second.texts.values() for k, t in texts.items() if t.casefold() in known
    }
    return {"audio": audio, "sentences": sentences, "speakers": first.speakers & second.speakers}


def describe(report: Report) -> Iterator[str]:
    for name, facts in report["sets"].items():
        yield f"{name}: {facts['utterances']} utterances, {facts['speakers']} speakers"
        if "hours" in facts:
            lengths = ", ".join(f"{kind} {value:g} s" for kind, value in facts["seconds"].items())
            rates = ", ".join(f"{rate} Hz ({n})" for rate, n in facts["sample_rates"].items())
            yield f"  {facts['hours']:.2f} hours; {lengths}; {rates}"
        if facts.get("unknown_words"):
            yield f"  pronunciations will be guessed for: {', '.join(facts['unknown_words'])}"
        for kind in ("warning", "error"):
            yield from (f"  {kind}: {message}" for message in facts[f"{kind}s"])
    yield from (f"warning: {overlap}" for overlap in report["overlaps"])
