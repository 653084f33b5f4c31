"""Where each utterance's samples or features are, as stage 2 found them. It is memory-mapped."""

from pathlib import Path
from typing import Any

import numpy as np

from stpt.audio import fbank
from stpt.audio.reading import (
    MAX_UTTERANCE_SECONDS,
    RATE,
    open_file,
    read_span,
)
from stpt.core.errors import UserError
from stpt.core.outputs import read_stamp
from stpt.storage.archives import read_matrix
from stpt.storage.store import Store, map_array

_PLACE = ["samples", "file", "start", "archive", "offset"]
ROW = np.dtype([(name, "<i8") for name in (*_PLACE, "fingerprint")])
ROWS = "rows.bin"
NOWHERE = -1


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
        if archive == NOWHERE:
            return fbank.fbank(self.samples(row, first, count))
        matrix = read_matrix(self.folder / self._files.text(archive), offset)
        frames = fbank.count_frames(np.asarray(length if count is None else count))
        return matrix[first // fbank.SHIFT :][:frames]
