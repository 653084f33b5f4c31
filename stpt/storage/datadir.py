"""Kaldi data directories, the interface between a corpus and the stages."""

import filecmp
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from stpt.audio.reading import entry_file, is_pipe
from stpt.core.errors import UserError, refuse
from stpt.core.files import count_lines, read_entries, read_table, stream_table, write_table
from stpt.core.outputs import DataOutput, Note, log_notes, write_notes
from stpt.core.unicode import tidy

PHONEMES = "phonemes"
"""An optional file of `id ▁K AE1 T` lines, used in place of the transcript's pronunciation."""
ALIGNMENT = "alignment"
"""An optional file of `id PHONEME END PHONEME END` lines, used in place of an aligner."""
_ROOT_TRIES = 20
"""One missing file should not make all the others look missing."""
_CASES = ("tc", "lc", "lc.rm")
"""ESPnet's: true case, lower case, and lower case without punctuation."""


class Segment(NamedTuple):
    recording: str
    start: float = 0.0
    end: float | None = None
    """None: the end of the recording."""


class Entry(NamedTuple):
    id: str
    segment: Segment
    audio: str
    """Its recording's line of the listing."""
    values: list[str]
    """From the other files that were asked for: tidy, and empty where a file has none."""


class DataDir:
    """`wav.scp` (with `segments` or not) or `feats.scp`; `text`; `text.LANG`; `utt2spk`.

    The sorted ids are the order of the rows in everything that is derived from the directory.
    """

    def __init__(self, path: Path, on_problem: Callable[[str], None] = refuse) -> None:
        """If `on_problem` returns, the faulty entry is passed over."""
        self.path, self.on_problem = path, on_problem
        self.has_audio = (path / "wav.scp").exists()
        self.listing = path / ("wav.scp" if self.has_audio else "feats.scp")
        if not self.listing.exists():
            raise UserError(f"{path} has no wav.scp; name a data directory, or run stage 1 first")
        self.is_segmented = self.has_audio and (path / "segments").exists()
        self.audio_files = [self.listing, *[path / "segments"] * self.is_segmented]

    def rough_count(self) -> int:
        return count_lines(self.audio_files[-1])

    def ids(self) -> Iterator[str]:
        return (key for key, _ in stream_table(self.audio_files[-1], self.on_problem))

    def entries(self, start: int = 0, stop: int | None = None, *files: Path) -> Iterator[Entry]:
        """Streams the utterances in rows `start` to `stop`, with their lines of `files`."""
        listing = self.audio_files[-1]
        columns = [_Column(path, listing, self.on_problem) for path in files]
        row = -1
        for row, (key, line) in enumerate(islice(stream_table(listing, self.on_problem), stop)):
            values = [column.take(key) for column in columns]
            if row >= start and (located := self._locate(key, line)):
                yield Entry(key, *located, list(map(tidy, values)))
        if stop is None:
            if row < 0:
                self.on_problem(f"{self.path} lists no utterances; check how it was made")
            for column in columns:
                column.take(None)

    @cached_property
    def _recordings(self) -> dict[str, str]:
        return read_table(self.listing, self.on_problem)

    def _locate(self, key: str, line: str) -> tuple[Segment, str] | None:
        segment = self._parse_segment(line) if self.is_segmented else Segment(key)
        if isinstance(segment, str):
            self.on_problem(f"{self.audio_files[-1]}: {key}: {segment}")
        elif audio := self._recordings[segment.recording] if self.is_segmented else line:
            return segment, self.resolve(audio)
        else:
            self.on_problem(
                f"{self.listing}: no audio is named for {segment.recording}; add its path"
            )
        return None

    def _parse_segment(self, value: str) -> Segment | str:
        """The segment, or what is wrong with it."""
        try:
            recording, *times = tidy(value).split()
            start, end = map(float, times)
        except ValueError:
            return f"write `id recording start end`, not '{value}'"
        if recording not in self._recordings:
            return f"add the recording '{recording}' to wav.scp"
        if not (0 <= start < math.inf and (start <= end < math.inf or end == -1)):
            return f"{start} to {end} s is not a span of time; correct it"
        return Segment(sys.intern(recording), start, None if end == -1 else end)

    def text_file(self, language: str, source_language: str) -> Path | None:
        """Of ESPnet's versions of a text, the one nearest to how it was written. Beside them, its
        `text` is a copy of either side, and counts only if it is no translation's."""
        tokenised = [self.path / f"text.{case}.{language}" for case in _CASES]
        if language != source_language:
            return next(filter(Path.exists, [self.path / f"text.{language}", *tokenised]), None)
        found = next(filter(Path.exists, [*tokenised, self.path / "text"]), None)
        others = [path for path in self.path.glob("text.*") if tokenised_language(path)]
        is_copy = found not in (None, *tokenised) and any(
            filecmp.cmp(self.path / "text", o) for o in others
        )
        return None if is_copy else found

    def resolve(self, audio: str) -> str:
        """A line of the listing, with a path that is right from the current folder."""
        if not _is_relative(audio) or self._root is None:
            return audio
        return str(self._root / audio)

    @cached_property
    def _root(self) -> Path | None:
        """Where relative paths start, if not here. ESPnet's start from its own recipe, which is
        one of the folders that hold the directory."""
        entries = (audio for _, _, audio in read_entries(self.listing))
        files = map(entry_file, filter(_is_relative, entries))
        owns = (self.path.absolute(), self.path.resolve())
        folders = [folder for own in owns for folder in (own, *own.parents)]
        for file in islice(files, _ROOT_TRIES):
            if file.exists():
                return None
            if root := next((folder for folder in folders if (folder / file).is_file()), None):
                return root
        return None


def _is_relative(audio: str) -> bool:
    return bool(audio) and not (audio.startswith("/") or is_pipe(audio))


def tokenised_language(path: Path) -> str | None:
    """The language of one of ESPnet's text files, such as `text.lc.rm.en`."""
    head, _, language = path.name.rpartition(".")
    return language if head in (f"text.{case}" for case in _CASES) else None


class _Column:
    """An `id value` file, read in step with the listing."""

    def __init__(self, path: Path, listing: Path, on_problem: Callable[[str], None]) -> None:
        self.path, self.listing, self.on_problem = path, listing, on_problem
        self._lines = stream_table(path, on_problem)
        self._next = next(self._lines, None)

    def take(self, key: str | None) -> str:
        """Keys must rise. None is past the last."""
        while self._next and (key is None or self._next[0] <= key):
            (own, value), self._next = self._next, next(self._lines, None)
            if own == key:
                return value
            self.on_problem(
                f"{self.path}: {own} not found in {self.listing}; "
                "use the same ids in both, with no spaces in them"
            )
        return ""


@dataclass
class Utterance:
    id: str
    audio: str
    """A path, or a command that ends in `|`."""
    speaker: str | None = None
    transcript: str | None = None
    translations: dict[str, str] = field(default_factory=dict)
    segment: Segment | None = None
    extras: dict[str, str] = field(default_factory=dict)
    """Lines for other files of the directory, by file name."""


def audio_entry(path: Path) -> str:
    """A path as `wav.scp` must hold it: absolute, on one line, and never taken for a command."""
    entry = str(path.absolute())
    if entry.endswith("|") or entry != entry.strip() or "\n" in entry:
        raise UserError(f"{entry!r} cannot be listed in wav.scp; rename the file")
    return entry


def id_from_path(relative: Path) -> str:
    return "_".join(tidy("-".join(relative.with_suffix("").parts)).split())


def write_data_dir(folder: Path, utterances: Iterable[Utterance], listing: str = "wav.scp") -> None:
    """Fills `folder`. Either every utterance has a segment or none has."""
    tables: dict[str, dict[str, str]] = defaultdict(dict, {listing: {}})
    by_speaker = defaultdict(list)
    for utterance in utterances:
        key, segment = utterance.id, utterance.segment
        speaker = "_".join((utterance.speaker or key).split())
        for name in (key, segment.recording if segment else key):
            if len(name.split()) != 1:
                raise UserError(f"the id '{name}' of {utterance.audio} must be one word; rename it")
        if key in tables["utt2spk"]:
            raise UserError(f"the id '{key}' is used twice; give each utterance its own")
        tables["utt2spk"][key] = speaker
        by_speaker[speaker].append(key)
        tables[listing][segment.recording if segment else key] = utterance.audio
        if segment:
            end = "-1" if segment.end is None else f"{segment.end:.7f}"
            tables["segments"][key] = f"{segment.recording} {segment.start:.7f} {end}"
        if utterance.transcript is not None:
            tables["text"][key] = tidy(utterance.transcript)
        for language, translation in utterance.translations.items():
            tables[f"text.{language}"][key] = tidy(translation)
        for name, value in utterance.extras.items():
            tables[name][key] = value
    tables["spk2utt"] = {speaker: " ".join(sorted(keys)) for speaker, keys in by_speaker.items()}
    for name, table in tables.items():
        write_table(folder / name, table)


def save_data_dir(path: Path, utterances: Iterable[Utterance], notes: Iterable[Note] = ()) -> None:
    """Replaces `path` once the new directory is whole."""
    with DataOutput(path).writing() as folder:
        write_data_dir(folder, utterances)
        write_notes(folder, notes)
    log_notes(path)
