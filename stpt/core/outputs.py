"""A stage's output folder: made in shards, published by rename, and remade only when stale."""

import glob
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from stpt.core.digests import digest
from stpt.core.errors import UserError, some
from stpt.core.files import (
    publish,
    read_json,
    read_lines,
    remove,
    replacing,
    temporary_beside,
    write_json,
    write_lines,
)

log = logging.getLogger(__name__)

STAMP = "stamp.json"
NOTES = "notes.tsv"


class Note(NamedTuple):
    """Why an utterance was left out or repaired."""

    id: str
    reason: str


@dataclass(frozen=True)
class Jobs:
    """With `number` (from 1), do that shard alone; without, do what is missing and merge."""

    count: int = 1
    number: int | None = None


@dataclass(frozen=True)
class Shard:
    folder: Path
    index: int
    count: int

    def span(self, rows: int) -> tuple[int, int | None]:
        """This shard's part of about so many `rows`. The last one reads to the end."""
        start, stop = (rows * number // self.count for number in (self.index, self.index + 1))
        return start, stop if self.index + 1 < self.count else None


class Output:
    """The folder `path`, which is a function of `inputs` (see `digest`)."""

    kind: str | None = None

    def __init__(self, path: Path, *inputs: Any) -> None:
        self.path = path
        self.inputs = digest(*inputs)
        if path.name in ("", "..") or path.is_file():
            raise UserError(f"stpt replaces its output folder whole; name a new one, not {path}")
        if not (path.is_dir() and any(path.iterdir())):
            return
        if not (path / STAMP).exists():
            raise UserError(f"{path} holds files that stpt did not write; choose another folder")
        if read_json(path / STAMP).get("kind") != self.kind:
            raise UserError(f"{path} holds another kind of output; choose another folder")

    @property
    def is_current(self) -> bool:
        stamp = self.path / STAMP
        return stamp.exists() and read_json(stamp)["inputs"] == self.inputs

    @contextmanager
    def writing(self, **facts: Any) -> Iterator[Path]:
        """Yields an empty folder to fill."""
        with replacing(self.path) as folder:
            folder.mkdir()
            yield folder
            write_json(folder / STAMP, {"inputs": self.inputs, **facts})

    def build(
        self,
        jobs: Jobs,
        make: Callable[[Shard], Iterable[Note]],
        merge: Callable[[list[Path], Path], dict[str, Any]],
    ) -> None:
        """`make` fills one shard; `merge` joins them all and returns facts for the stamp."""
        if self.is_current:
            log.info("%s is up to date", self.path)
            return
        work = self.path.with_name(f".{self.path.name}.{self.inputs}.{jobs.count}.partial")
        folders = [work / f"shard.{index + 1}" for index in range(jobs.count)]
        for index, folder in enumerate(folders):
            if jobs.number in (None, index + 1) and not folder.exists():
                with replacing(folder) as temporary:
                    temporary.mkdir()
                    write_notes(temporary, make(Shard(temporary, index, jobs.count)))
        if jobs.number is not None:
            return
        write_notes(work, (note for folder in folders for note in read_notes(folder)))
        write_json(work / STAMP, {"inputs": self.inputs, **merge(folders, work)})
        publish(work, self.path)
        for folder in folders:
            _remove_merged(self.path / folder.name)
        for abandoned in self.path.parent.glob(f".{glob.escape(self.path.name)}.{'?' * 16}.*"):
            remove(abandoned)
        log_notes(self.path)


class EditableOutput(Output):
    """A folder that users may add to or correct. Their changes are never replaced."""

    @contextmanager
    def writing(self, **facts: Any) -> Iterator[Path]:
        with temporary_beside(self.path) as folder:
            folder.mkdir()
            yield folder
            stamp = {"inputs": self.inputs, "kind": self.kind, "files": _contents(folder), **facts}
            if self._must_replace(stamp["files"]):
                write_json(folder / STAMP, stamp)
                publish(folder, self.path)
            else:
                write_json(self.path / STAMP, stamp)

    def _must_replace(self, new: dict[str, str]) -> bool:
        if not (self.path / STAMP).exists():
            return True
        written, present = read_json(self.path / STAMP)["files"], _contents(self.path)
        if new == written and written.keys() <= present.keys():
            return False
        if edited := [name for name in present if present[name] != written.get(name)]:
            raise UserError(
                f"{self.path} must be made again, which would lose your changes to "
                f"{some(edited)}; move that folder away first"
            )
        return True


class DataOutput(EditableOutput):
    kind = "data"


class ModelOutput(EditableOutput):
    kind = "model"


def _contents(folder: Path) -> dict[str, str]:
    """A digest of each entry. Of a subfolder, only its files' names and sizes are read."""
    return {
        path.name: digest(path)
        if path.is_file()
        else digest([(p.name, p.stat().st_size) for p in sorted(path.rglob("*")) if p.is_file()])
        for path in folder.iterdir()
        if path.name not in (STAMP, ".DS_Store")
    }


def _remove_merged(shard: Path) -> None:
    """Drops a shard's files that now stand, merged, one level up."""
    for file in list(shard.iterdir()):
        if (shard.parent / file.name).exists():
            remove(file)
    if not any(shard.iterdir()):
        shard.rmdir()


def read_stamp(folder: Path, stage: int) -> dict[str, Any]:
    """The facts that `stage` recorded about its output `folder`."""
    if not (folder / STAMP).exists():
        raise UserError(f"{folder} has not been made; run stage {stage} first")
    return read_json(folder / STAMP)


def write_notes(folder: Path, notes: Iterable[Note]) -> None:
    write_lines(folder / NOTES, map("\t".join, notes))


def read_notes(folder: Path) -> Iterator[Note]:
    return (Note(*line.split("\t", 1)) for line in read_lines(folder / NOTES))


def log_notes(folder: Path) -> None:
    for reason, count in Counter(note.reason for note in read_notes(folder)).most_common():
        log.info("%s: %d × %s", folder / NOTES, count, reason)
