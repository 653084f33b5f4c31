"""Stage 2: where each utterance's samples or features are, in memory-mapped form.

16 kHz mono WAV and FLAC files are read in place. Anything else is decoded once, into one
16-bit file per shard.
"""

import logging
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import kaldiio
import numpy as np
import soundfile

from stpt.data import fbank
from stpt.data.audio import (
    MAX_UTTERANCE_SECONDS,
    RATE,
    is_pipe,
    open_entry,
    open_file,
    read_span,
    to_int16,
)
from stpt.data.datadir import DataDir, Segment
from stpt.data.store import Store, map_array, write_texts
from stpt.errors import UserError
from stpt.files import digest, read_lines, version, write_lines
from stpt.stage import Jobs, Note, Output, Shard, read_stamp

log = logging.getLogger(__name__)

MAX_OVERRUN_SECONDS = 0.5
"""A segment that ends less than this past its recording is clamped, as in Kaldi."""

_PLACE = ["samples", "file", "start", "archive", "offset"]
ROW = np.dtype([(name, "<i8") for name in (*_PLACE, "fingerprint")])
ROWS, _CONVERTED, _FEATURES = "rows.bin", "audio.w64", "feats.ark"
_NOWHERE = -1
_FINGERPRINT_SAMPLES = 1024


class SpeechIndex:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stamp = read_stamp(folder, stage=2)
        self.ids = Store(folder / "ids")
        self._files = Store(folder / "files")
        self._rows = map_array(folder / ROWS, ROW)
        self.lengths = self._rows["samples"]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)

    def __len__(self) -> int:
        return len(self._rows)

    def refuse_overlong(self) -> None:
        if self.lengths[row := int(self.lengths.argmax())] > MAX_UTTERANCE_SECONDS * RATE:
            raise UserError(
                f"{self.folder}: {self.ids.text(row)} is over {MAX_UTTERANCE_SECONDS} s; cut it "
                "with a segments file, or use `stpt translate`, which cuts recordings itself"
            )

    def samples(self, row: int, first: int = 0, count: int | None = None) -> np.ndarray:
        if not self.stamp["audio"]:
            raise UserError(f"{self.folder} has features but no audio, which this step needs")
        length, file, start, *_ = self._rows[row].item()
        count = length if count is None else count
        if not count:
            return np.zeros(0, np.float32)
        path = self.folder / self._files.text(file)
        with open_file(path) as opened:
            if opened is None or opened.frames < start + length:
                raise UserError(f"{path} has changed since it was indexed; run stage 2 again")
            return read_span(opened, start + first, count)

    def fbank(self, row: int, first: int = 0, count: int | None = None) -> np.ndarray:
        """`first` and `count` are in samples."""
        length, _, _, archive, offset, _ = self._rows[row].item()
        if archive == _NOWHERE:
            return fbank.fbank(self.samples(row, first, count))
        matrix = _read_matrix(self.folder / self._files.text(archive), offset)
        frames = fbank.count_frames(np.asarray(length if count is None else count))
        return matrix[first // fbank.SHIFT :][:frames]


def _read_matrix(archive: Path, offset: int) -> np.ndarray:
    # Not kaldiio.load_mat, which would run a name that ends in "|" and unpickle an entry.
    with archive.open("rb") as file:
        file.seek(offset)
        if file.read(2) != b"\0B":
            raise UserError(f"{archive}:{offset} is not a binary Kaldi matrix; correct feats.scp")
        file.seek(offset)
        return kaldiio.matio.read_matrix_or_vector(file).astype(np.float32)


def build_index(data: DataDir, folder: Path, jobs: Jobs, features: bool = False) -> None:
    """With `features`, filterbanks are computed too and stored in Kaldi archives."""
    entries = data.recordings.values()
    paths = set(entries if data.has_audio else (entry.rpartition(":")[0] for entry in entries))
    versions = [version(Path(path)) for path in sorted(paths) if not is_pipe(path)]

    def make(shard: Shard) -> Iterator[Note]:
        ids = shard.select(data.ids)
        with ExitStack() as stack:
            indexer = _Indexer(data, shard, ids, features, stack)
            yield from indexer.index_audio() if data.has_audio else indexer.index_features()
        indexer.rows.tofile(shard.folder / ROWS)
        write_lines(shard.folder / "files.txt", indexer.files)

    def merge(shards: list[Path], merged: Path) -> dict[str, Any]:
        files: list[str] = []
        parts = []
        for shard in shards:
            part = np.fromfile(shard / ROWS, ROW)
            for column in ("file", "archive"):
                part[column][part[column] != _NOWHERE] += len(files)
            parts.append(part)
            files.extend(read_lines(shard / "files.txt"))
        rows = np.concatenate(parts)
        rows.tofile(merged / ROWS)
        write_texts(merged / "ids", data.ids)
        write_texts(merged / "files", files)
        if features and data.has_audio:
            places = (f"{folder.absolute() / files[r['archive']]}:{r['offset']}" for r in rows)
            write_lines(merged / "feats.scp", map(" ".join, zip(data.ids, places, strict=True)))
        hours = float(rows["samples"].sum()) / RATE / 3600
        log.info("%s: %d utterances, %.2f hours", folder, len(rows), hours)
        content = digest(data.ids, rows["samples"].tolist(), rows["fingerprint"].tolist())
        return {"ids": digest(data.ids), "content": content, "audio": data.has_audio}

    Output(folder, *data.audio_files, versions, features).build(jobs, make, merge)


class _Indexer:
    """Fills the rows of one shard."""

    def __init__(
        self, data: DataDir, shard: Shard, ids: Sequence[str], features: bool, stack: ExitStack
    ) -> None:
        self.data, self.shard, self.ids, self.stack = data, shard, ids, stack
        self.rows = np.zeros(len(ids), ROW)
        self.rows["file"] = self.rows["archive"] = _NOWHERE
        self.files: dict[str, int] = {}
        self.converted: soundfile.SoundFile | None = None
        self.archive: IO[bytes] | None = None
        if features and data.has_audio:
            self.archive = stack.enter_context((shard.folder / _FEATURES).open("wb"))

    def _file_number(self, path: Path) -> int:
        return self.files.setdefault(str(path), len(self.files))

    def _own_file_number(self, name: str) -> int:
        return self._file_number(Path(f"shard.{self.shard.index + 1}", name))

    def index_features(self) -> Iterator[Note]:
        for row, key in zip(self.rows, self.ids, strict=True):
            name, _, offset = self.data.recordings[key].rpartition(":")
            if not offset.isdecimal():
                raise UserError(f"{self.data.listing}: {key}: write `id archive.ark:offset`")
            matrix = _read_matrix(Path(name), int(offset))
            shape, row["fingerprint"] = matrix.shape, zlib.crc32(matrix.tobytes())
            if shape[1:] != (fbank.BINS,):
                raise UserError(f"{self.data.listing}: {key} is {shape}; use 80-bin filterbanks")
            if shape[0]:
                row["samples"] = fbank.WINDOW + (shape[0] - 1) * fbank.SHIFT
                row["archive"] = self._file_number(Path(name).absolute())
                row["offset"] = int(offset)
            else:
                yield Note(key, "the audio is empty")

    def index_audio(self) -> Iterator[Note]:
        by_recording = defaultdict(list)
        for number, key in enumerate(self.ids):
            by_recording[self.data.segments[key].recording].append(number)
        for recording, numbers in by_recording.items():
            entry = self.data.recordings[recording]
            numbers.sort(key=lambda number: self.data.segments[self.ids[number]].start)
            try:
                with open_entry(entry) as file:
                    fingerprint = _fingerprint(file)
                    for number in numbers:
                        start = self.data.segments[self.ids[number]].start
                        self.rows[number]["fingerprint"] = fingerprint + round(start * RATE)
                        yield from self._index_segment(number, entry, file)
            except UserError as error:
                raise UserError(f"{self.data.listing}: {recording}: {error}") from None

    def _index_segment(
        self, number: int, entry: str, file: soundfile.SoundFile | None
    ) -> Iterator[Note]:
        key, row = self.ids[number], self.rows[number]
        rate, frames = (RATE, 0) if file is None else (file.samplerate, file.frames)
        start, stop = sample_span(key, self.data.segments[key], rate, frames)
        if stop > frames:
            yield Note(key, "the segment was clamped to the end of its recording")
        count = max(0, min(stop, frames) - start)
        samples = np.zeros(0, np.float32)
        if file is None or not count:
            yield Note(key, "the audio is empty")
        elif _is_readable_in_place(file, entry):
            row["samples"], row["start"] = count, start
            row["file"] = self._file_number(Path(entry).absolute())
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


def _is_readable_in_place(file: soundfile.SoundFile, entry: str) -> bool:
    """A pipe's or a video's audio is in a temporary file."""
    form = Path(file.name), file.samplerate, file.channels
    return form == (Path(entry), RATE, 1) and file.subtype.startswith("PCM")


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
