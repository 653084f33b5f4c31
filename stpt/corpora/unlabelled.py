"""Unlabelled speech from any folder of audio, such as Libri-light."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from stpt.audio.reading import open_file, stream_file
from stpt.audio.voice import cut_at_pauses, find_speech
from stpt.core.digests import version
from stpt.core.errors import UserError
from stpt.core.files import read_json
from stpt.core.outputs import DataOutput, Note, log_notes, write_notes
from stpt.storage.datadir import Segment, Utterance, audio_entry, id_from_path, write_data_dir

AUDIO_SUFFIXES = {
    f".{name}"
    for name in (
        "aac",
        "aiff",
        "flac",
        "m4a",
        "mkv",
        "mov",
        "mp3",
        "mp4",
        "ogg",
        "opus",
        "sph",
        "wav",
        "webm",
    )
}
_MAX_PAUSE_SECONDS = 2.0


def find_audio(root: Path) -> list[Path]:
    paths = sorted(
        folder / name
        for folder, _, names in root.walk(follow_symlinks=True)
        for name in names
        if Path(name).suffix.lower() in AUDIO_SUFFIXES and not name.startswith(".")
    )
    if not paths:
        raise UserError(f"{root} holds no audio or video file; check the path")
    return paths


def prepare_unlabelled(root: Path, destination: Path, max_seconds: float, processes: int) -> None:
    """Files longer than `max_seconds` are cut at pauses, and lose their silences."""
    paths = find_audio(root)
    output = DataOutput(destination, list(map(version, paths)), max_seconds)
    if output.is_current:
        return
    notes: list[Note] = []

    def utterances() -> Iterator[Utterance]:
        with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
            cuts = pool.map(partial(_cut, max_seconds=max_seconds), paths, chunksize=16)
            for path, spans in zip(paths, cuts, strict=True):
                key = id_from_path(path.relative_to(root))
                if isinstance(spans, str):
                    notes.append(Note(key, f"left out: {spans}"))
                    continue
                for number, span in enumerate(spans):
                    segment = Segment(key, *span)
                    yield Utterance(f"{key}-{number:04d}", audio_entry(path), key, segment=segment)

    with output.writing() as folder:
        write_data_dir(folder, utterances())
        write_notes(folder, notes)
    log_notes(destination)


def _cut(path: Path, max_seconds: float) -> list[tuple[float, float]] | str:
    """The spans to keep, or why there are none."""
    try:
        with open_file(path) as file:
            if file is None:
                return "the audio is empty"
            seconds = file.frames / file.samplerate
            if seconds <= max_seconds:
                return [(0.0, seconds)]
            runs = _stored_speech(path)
            runs = find_speech(stream_file(file)) if runs is None else runs
    except UserError:
        return "the audio is unreadable"
    spans = cut_at_pauses(runs.clip(0, seconds), max_seconds, _MAX_PAUSE_SECONDS)
    return list(spans) or "no speech was found"


def _stored_speech(path: Path) -> np.ndarray | None:
    """Libri-light comes with each file's voice activity, which saves decoding 60,000 hours."""
    metadata = read_json(path.with_suffix(".json")) if path.with_suffix(".json").exists() else {}
    if isinstance(metadata, dict) and "voice_activity" in metadata:
        return np.array(metadata["voice_activity"], float).reshape(-1, 2)
    return None
