"""Stage 2: checks a data directory's audio, and writes its index.

16 kHz mono WAV and FLAC files are read in place. Anything else is decoded once, into one
16-bit file per shard.
"""

import logging
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import batched, groupby
from pathlib import Path
from typing import IO, Any

import kaldiio
import numpy as np
import soundfile

from stpt.audio import fbank
from stpt.audio.reading import RATE, entry_file, is_pipe, open_entry, read_span, to_int16
from stpt.core.digests import digest, version
from stpt.core.errors import UserError
from stpt.core.files import read_entries, write_lines
from stpt.core.outputs import Jobs, Note, Output, Shard
from stpt.storage.archives import read_matrix
from stpt.storage.datadir import DataDir, Entry, Segment
from stpt.storage.index import NOWHERE, ROW, ROWS
from stpt.storage.store import Store, StoreWriter, concatenate_stores, map_array

log = logging.getLogger(__name__)

MAX_OVERRUN_SECONDS = 0.5
"""A segment that ends less than this past its recording is clamped, as in Kaldi."""
_CONVERTED, _FEATURES = "audio.w64", "feats.ark"
_ROWS_AT_ONCE = 50_000
_FINGERPRINT_SAMPLES = 1024


def build_index(data: DataDir, folder: Path, jobs: Jobs, features: bool = False) -> None:
    """With `features`, filterbanks are computed too and stored in Kaldi archives."""
    entries = (data.resolve(entry) for _, _, entry in read_entries(data.listing))
    files = (entry_file(entry) for entry in entries if not is_pipe(entry))
    versions = (version(file) for file, _ in groupby(files))

    def make(shard: Shard) -> Iterator[Note]:
        with ExitStack() as stack:
            indexer = _Indexer(data, shard, features, stack)
            for batch in batched(data.entries(*shard.span(data.rough_count())), _ROWS_AT_ONCE):
                yield from indexer.index(batch)

    def merge(shards: list[Path], merged: Path) -> dict[str, Any]:
        concatenate_stores(shards, merged)
        _concatenate_rows(shards, merged / ROWS)
        rows, ids, files = (
            map_array(merged / ROWS, ROW),
            Store(merged / "ids"),
            Store(merged / "files"),
        )
        if features and data.has_audio:
            archive = cache(lambda number: folder.absolute() / files.text(number))
            lines = (
                f"{key} {archive(row['archive'])}:{row['offset']}"
                for key, row in zip(ids.texts(), rows, strict=True)
            )
            write_lines(merged / "feats.scp", lines)
        hours = float(rows["samples"].sum()) / RATE / 3600
        log.info("%s: %d utterances, %.2f hours", folder, len(rows), hours)
        content = digest(ids.texts(), map(int, rows["samples"]), map(int, rows["fingerprint"]))
        return {"ids": digest(ids.texts()), "content": content, "audio": data.has_audio}

    Output(folder, *data.audio_files, versions, features).build(jobs, make, merge)


def _concatenate_rows(shards: list[Path], path: Path) -> None:
    files = 0
    with path.open("wb") as merged:
        for shard in shards:
            rows = map_array(shard / ROWS, ROW)
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                part = rows[start : start + _ROWS_AT_ONCE].copy()
                for column in ("file", "archive"):
                    part[column][part[column] != NOWHERE] += files
                merged.write(part.data)
            files += len(Store(shard / "files"))


class _Indexer:
    """Writes one shard, a batch of utterances at a time."""

    def __init__(self, data: DataDir, shard: Shard, features: bool, stack: ExitStack) -> None:
        self.data, self.shard, self.stack = data, shard, stack
        self.rows = stack.enter_context((shard.folder / ROWS).open("wb"))
        self.ids = stack.enter_context(StoreWriter(shard.folder / "ids", "uint8"))
        self.files = stack.enter_context(StoreWriter(shard.folder / "files", "uint8"))
        self.files_written = 0
        self.new_files: dict[str, int] = {}
        self.converted: soundfile.SoundFile | None = None
        self.archive: IO[bytes] | None = None
        if features and data.has_audio:
            self.archive = stack.enter_context((shard.folder / _FEATURES).open("wb"))

    def index(self, entries: Sequence[Entry]) -> Iterator[Note]:
        rows = np.zeros(len(entries), ROW)
        rows["file"] = rows["archive"] = NOWHERE
        pairs = zip(entries, rows, strict=True)
        yield from self._index_audio(pairs) if self.data.has_audio else self._index_features(pairs)
        self.rows.write(rows.data)
        self.ids.extend_texts(entry.id for entry in entries)
        self.files.extend_texts(self.new_files)
        self.files_written += len(self.new_files)
        self.new_files.clear()

    def _file_number(self, path: Path | str) -> int:
        return self.new_files.setdefault(str(path), self.files_written + len(self.new_files))

    def _own_file_number(self, name: str) -> int:
        return self._file_number(Path(f"shard.{self.shard.index + 1}", name))

    def _index_features(self, pairs: Iterable[tuple[Entry, np.void]]) -> Iterator[Note]:
        for (key, _, place, _), row in pairs:
            name, _, offset = place.rpartition(":")
            if not offset.isdecimal():
                raise UserError(f"{self.data.listing}: {key}: write `id archive.ark:offset`")
            matrix = read_matrix(Path(name), int(offset))
            shape, row["fingerprint"] = matrix.shape, zlib.crc32(matrix.tobytes())
            if shape[1:] != (fbank.BINS,):
                raise UserError(f"{self.data.listing}: {key} is {shape}; use 80-bin filterbanks")
            if shape[0]:
                row["samples"] = fbank.WINDOW + (shape[0] - 1) * fbank.SHIFT
                row["archive"] = self._file_number(Path(name).absolute())
                row["offset"] = int(offset)
            else:
                yield Note(key, "the audio is empty")

    def _index_audio(self, pairs: Iterable[tuple[Entry, np.void]]) -> Iterator[Note]:
        by_recording = defaultdict(list)
        for entry, row in pairs:
            by_recording[entry.segment.recording, entry.audio].append((entry, row))
        for (recording, audio), own in by_recording.items():
            try:
                with open_entry(audio) as file:
                    fingerprint, place = _fingerprint(file), _place_to_read(file, audio)
                    for entry, row in sorted(own, key=lambda pair: pair[0].segment.start):
                        row["fingerprint"] = fingerprint + round(entry.segment.start * RATE)
                        yield from self._index_segment(entry, row, file, place)
            except UserError as error:
                raise UserError(f"{self.data.listing}: {recording}: {error}") from None

    def _index_segment(
        self, entry: Entry, row: np.void, file: soundfile.SoundFile | None, place: str | None
    ) -> Iterator[Note]:
        key = entry.id
        rate, frames = (RATE, 0) if file is None else (file.samplerate, file.frames)
        start, stop = sample_span(key, entry.segment, rate, frames)
        if stop > frames:
            yield Note(key, "the segment was clamped to the end of its recording")
        count = max(0, min(stop, frames) - start)
        samples = np.zeros(0, np.float32)
        if file is None or not count:
            yield Note(key, "the audio is empty")
        elif place:
            row["samples"], row["start"] = count, start
            row["file"] = self._file_number(place)
            if self.archive:
                samples = read_span(file, start, count)
        else:
            samples = self._convert(row, read_span(file, start, count))
        if self.archive:
            row["archive"] = self._own_file_number(_FEATURES)
            row["offset"] = self.archive.tell() + len(key.encode()) + 1
            kaldiio.save_ark(self.archive, {key: fbank.fbank(samples)})

    def _convert(self, row: np.void, samples: np.ndarray) -> np.ndarray:
        if self.converted is None:
            path = self.shard.folder / _CONVERTED
            self.converted = self.stack.enter_context(soundfile.SoundFile(path, "w", RATE, 1))
        row["samples"], row["start"] = len(samples), self.converted.tell()
        row["file"] = self._own_file_number(_CONVERTED)
        stored = to_int16(samples)
        self.converted.write(stored)
        return stored / np.float32(32768)


def _fingerprint(file: soundfile.SoundFile | None) -> int:
    """Tells recordings apart wherever they are kept, without reading them whole."""
    if file is None:
        return 0
    file.seek(file.frames // 2)
    return zlib.crc32(file.read(_FINGERPRINT_SAMPLES, dtype="int16").tobytes())


def _place_to_read(file: soundfile.SoundFile | None, entry: str) -> str | None:
    """None if the audio must be converted. A pipe's or a video's is in a temporary file."""
    if file is None or not file.subtype.startswith("PCM"):
        return None
    form = Path(file.name), file.samplerate, file.channels
    return str(Path(entry).absolute()) if form == (Path(entry), RATE, 1) else None


def sample_span(key: str, segment: Segment, rate: int, frames: int) -> tuple[int, int]:
    # Times are truncated to samples; the margin undoes their rounding to decimal digits.
    start = int(segment.start * rate + 0.01)
    stop = frames if segment.end is None else int(segment.end * rate + 0.01)
    if max(start, stop) > frames + MAX_OVERRUN_SECONDS * rate:
        raise UserError(
            f"the segment {key} reaches {max(start, stop) / rate:.2f} s but the recording ends "
            f"at {frames / rate:.2f} s; correct the segments file"
        )
    return start, stop
