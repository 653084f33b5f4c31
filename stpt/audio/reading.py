"""Audio from files, pipes and arrays, as 16 kHz mono float32 in [-1, 1]."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from stpt.core.errors import UserError

RATE = 16_000
MAX_UTTERANCE_SECONDS = 300
"""For what is aligned, validated or decoded in one piece: the cost grows with its square."""
_BLOCK_SECONDS = 30
_IN_ARCHIVE = re.compile(r"(.+):(\d+)")


def is_pipe(entry: str) -> bool:
    return entry.endswith("|")


def entry_file(entry: str) -> Path:
    """The file of a listing's `path` or `archive:offset`."""
    return Path(match[1] if (match := _IN_ARCHIVE.fullmatch(entry)) else entry)


@contextmanager
def open_entry(entry: str) -> Iterator[soundfile.SoundFile | None]:
    """Opens a `wav.scp` value. This is the only place where a pipe is run."""
    with ExitStack() as stack:
        path = Path(entry)
        if is_pipe(entry):
            output = stack.enter_context(tempfile.NamedTemporaryFile(prefix="stpt-pipe-"))
            command = ["bash", "-o", "pipefail", "-c", entry[:-1]]
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE
            )
            if done.returncode:
                complaint = " ".join(done.stderr.decode(errors="replace").split())[-300:]
                raise UserError(f"`{entry}` failed with status {done.returncode}: {complaint}")
            path = Path(output.name)
        elif (match := _IN_ARCHIVE.fullmatch(entry)) and not path.exists():
            path = Path(stack.enter_context(tempfile.NamedTemporaryFile(prefix="stpt-ark-")).name)
            path.write_bytes(_archived_file(Path(match[1]), int(match[2])))
        yield stack.enter_context(open_file(path, entry))


def _archived_file(archive: Path, offset: int) -> bytes:
    """From Kaldi's `wav.ark`, or ESPnet's `flac.ark`, which frames a file of any format."""
    if not archive.is_file():
        raise UserError(f"the archive {archive} does not exist; correct the path")
    with archive.open("rb") as file:
        file.seek(offset)
        head = file.read(8)
        if head.startswith(b"RIFF"):
            start, size = offset, 8 + int.from_bytes(head[4:], "little")
        elif head.startswith(b"AUDIO") and len(head) > 5:
            file.seek(offset + 6)
            size = int.from_bytes(file.read(head[5]), "little")
            start = file.tell()
        else:
            raise UserError(f"no audio starts at {archive}:{offset}; correct wav.scp")
        if start + size > archive.stat().st_size:
            raise UserError(f"{archive} ends within the audio at {offset}; copy it again")
        file.seek(start)
        return file.read(size)


@contextmanager
def open_file(path: Path, name: str | None = None) -> Iterator[soundfile.SoundFile | None]:
    """Yields None for a file of no bytes, which counts as audio of no length."""
    if not path.is_file():
        raise UserError(f"the audio file {path} does not exist; correct the path")
    if not path.stat().st_size:
        yield None
        return
    try:
        with ExitStack() as stack:
            yield stack.enter_context(_open_any(path, stack))
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise UserError(f"cannot read {name or path} ({reason}); convert it to WAV") from None


def _open_any(path: Path, stack: ExitStack) -> soundfile.SoundFile:
    try:
        return soundfile.SoundFile(path)
    except soundfile.LibsndfileError:
        from stpt.audio.video import extract_audio

        extracted = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stpt-")), "audio")
        if not extract_audio(path, extracted, RATE):
            raise
        return soundfile.SoundFile(extracted)


def read_span(file: soundfile.SoundFile, start: int, frames: int) -> np.ndarray:
    """`start` and `frames` count samples at the file's own rate."""
    if file.tell() != start:
        file.seek(start)
    return conform(file.read(frames, dtype="float32"), file.samplerate)


def stream_file(file: soundfile.SoundFile) -> Iterator[np.ndarray]:
    """The whole file, in blocks, so that its length costs no memory. It cannot be read again."""
    resampler = soxr.ResampleStream(file.samplerate, RATE, 1)
    # Or soundfile would seek after each read, which costs an MP3 file a frame.
    file.seekable = lambda: False
    while len(block := file.read(_BLOCK_SECONDS * file.samplerate, dtype="float32")):
        yield resampler.resample_chunk(conform(block, RATE))
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def read_audio(path: Path) -> np.ndarray:
    with open_file(path) as file:
        return np.zeros(0, np.float32) if file is None else read_span(file, 0, file.frames)


def conform(samples: np.ndarray, rate: float) -> np.ndarray:
    """Takes [samples] or [samples, channels], as floats or as integers of full scale."""
    if samples.dtype.kind == "u":
        samples = samples / np.float32(1 << 8 * samples.itemsize - 1) - 1
    elif samples.dtype.kind == "i":
        samples = samples / np.float32(-np.iinfo(samples.dtype).min)
    if samples.ndim == 2:
        samples = samples.mean(axis=1)
    samples = samples.astype(np.float32, copy=False)
    if not np.isfinite(samples).all():
        samples = np.nan_to_num(samples, posinf=1.0, neginf=-1.0)
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)


def change_speed(samples: np.ndarray, speed: float) -> np.ndarray:
    return samples if speed == 1 else soxr.resample(samples, RATE * speed, RATE, "MQ")


def to_int16(samples: np.ndarray) -> np.ndarray:
    """Audio that exceeds full scale is turned down, not clipped."""
    peak = np.abs(samples).max(initial=1.0)
    return np.rint(samples * (32768 / peak)).clip(-32768, 32767).astype(np.int16)
