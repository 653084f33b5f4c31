"""fairseq's manifests as data directories: S2T and S2P tables, and wav2vec lists."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import kaldiio
import numpy as np

from stpt.audio.reading import RATE
from stpt.core.errors import UserError
from stpt.core.files import read_lines, read_tsv
from stpt.core.outputs import DataOutput
from stpt.core.unicode import tidy
from stpt.storage.datadir import (
    ALIGNMENT,
    PHONEMES,
    Segment,
    Utterance,
    audio_entry,
    id_from_path,
    write_data_dir,
)
from stpt.text.symbols import WORD_START

_SLICE = re.compile(r"(.+):(\d+):(\d+)")
_NPY_MAGIC = b"\x93NUMPY"
_ARCHIVE = "feats.ark"


def _first_rows(path: Path) -> list[list[str]]:
    return [line.split("\t") for line in islice(filter(str.strip, read_lines(path)), 2)]


def is_s2t_manifest(path: Path) -> bool:
    return any("n_frames" in map(str.strip, map(str.lower, row)) for row in _first_rows(path)[:1])


def is_wav2vec_manifest(path: Path) -> bool:
    rows = _first_rows(path)
    return [len(row) for row in rows] == [1, 2] and rows[1][1].strip().isdecimal()


def read_wav2vec_manifest(path: Path) -> Iterator[Utterance]:
    """A root folder, then `relative path <tab> samples` lines."""
    lines = filter(str.strip, read_lines(path))
    root = path.parent / next(lines).strip()
    for line in lines:
        name = Path(line.partition("\t")[0])
        yield Utterance(id_from_path(name), audio_entry(root / name))


def import_s2t_manifest(
    path: Path, destination: Path, audio_root: Path, source_language: str, language: str | None
) -> None:
    """Features and audio inside zip files are copied into `destination`; the rest stays put."""
    with DataOutput(destination).writing() as folder:
        sources = _Sources(audio_root, folder, destination)
        utterances = []
        for number, row in read_tsv(path, ("id", "audio")):
            try:
                utterance = Utterance(tidy(row["id"]), "", row.get("speaker"))
                utterance.audio, utterance.segment = sources.resolve(utterance.id, row["audio"])
                _add_text(utterance, row, source_language, language)
            except UserError as error:
                raise UserError(f"{path}:{number}: {error}") from None
            utterances.append(utterance)
        if sources.matrices not in (0, len(utterances)):
            raise UserError(f"{path} mixes audio with features; import them separately")
        if sources.recordings:
            for utterance in utterances:
                utterance.segment = utterance.segment or Segment(utterance.id)
        write_data_dir(folder, utterances, "feats.scp" if sources.matrices else "wav.scp")


def _add_text(
    utterance: Utterance, row: dict[str, str], source_language: str, language: str | None
) -> None:
    target, source = row.get("tgt_text", ""), row.get("src_text")
    if "align" in row:
        phonemes, ends = target.split(), row["align"].split()
        if len(phonemes) != len(ends):
            raise UserError(f"{len(phonemes)} phonemes have {len(ends)} ends; give each one")
        utterance.extras[ALIGNMENT] = " ".join(map(" ".join, zip(phonemes, ends, strict=True)))
        utterance.extras[PHONEMES] = " ".join(each for each in phonemes if each != "<sil>")
        return
    if source is not None and source.lstrip().startswith(WORD_START):
        utterance.extras[PHONEMES] = tidy(source)  # STPT's manifests hold phonemes there.
    else:
        utterance.transcript = source
    language = language or row.get("tgt_lang", "").strip() or None
    if language is None and source:
        raise UserError("the language of tgt_text is unknown; give --tgt_lang")
    if language is None or language == (row.get("src_lang", "").strip() or source_language):
        utterance.transcript = target
    else:
        utterance.translations[language] = target


class _Sources:
    """Resolves a manifest's `audio` cells."""

    def __init__(self, root: Path, folder: Path, destination: Path) -> None:
        self.root, self.folder, self.destination = root, folder, destination
        self.matrices = self.extracted = 0
        self.recordings: dict[Path, str] = {}

    def resolve(self, key: str, cell: str) -> tuple[str, Segment | None]:
        sliced = _SLICE.fullmatch(cell.strip())
        path = self.root / (sliced[1] if sliced else cell.strip())
        if not path.is_file():
            raise UserError(f"{path} does not exist; name its folder with --audio_root")
        if path.suffix.lower() == ".npy":
            return self._store(key, path.read_bytes()), None
        if not sliced:
            return audio_entry(path), None
        start, count = int(sliced[2]), int(sliced[3])
        if path.suffix.lower() != ".zip":
            recording = self.recordings.setdefault(path, f"recording{len(self.recordings):06d}")
            return audio_entry(path), Segment(recording, start / RATE, (start + count) / RATE)
        with path.open("rb") as archive:
            archive.seek(start)
            return self._store(key, archive.read(min(count, path.stat().st_size))), None

    def _store(self, key: str, content: bytes) -> str:
        if not content.startswith(_NPY_MAGIC):
            return self._store_audio(content)
        try:
            array = np.load(io.BytesIO(content))
        except ValueError:
            raise UserError("this is not a whole array of numbers; check the offsets") from None
        with (self.folder / _ARCHIVE).open("ab") as archive:
            offset = archive.tell() + len(key.encode()) + 1
            kaldiio.save_ark(archive, {key: array.astype(np.float32)})
        self.matrices += 1
        return f"{self.destination.absolute() / _ARCHIVE}:{offset}"

    def _store_audio(self, content: bytes) -> str:
        suffix = {b"fLaC": "flac", b"RIFF": "wav", b"OggS": "ogg"}.get(content[:4])
        if suffix is None:
            raise UserError("no array or audio starts there; the zip file must be uncompressed")
        name = Path("audio", f"{self.extracted:08d}.{suffix}")
        self.extracted += 1
        (self.folder / "audio").mkdir(exist_ok=True)
        (self.folder / name).write_bytes(content)
        return audio_entry(self.destination / name)
