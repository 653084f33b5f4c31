"""Reading text files, and writing any file so that it is either whole or absent."""

import gzip
import json
import operator
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import islice, pairwise, starmap, zip_longest
from pathlib import Path
from typing import Any, TextIO

from stpt.core.digests import version
from stpt.core.errors import UserError, refuse
from stpt.core.unicode import tidy


def read_lines(path: Path, skip: int = 0) -> Iterator[str]:
    """Lines of a UTF-8 file, plain or gzip. Only a line feed ends a line, if the file has any."""
    with _reading(path) as file:
        for number, line in enumerate(islice(file, skip, None), skip):
            if number == 0 and line.endswith("\r"):  # The file has no line feed at all.
                yield from line[:-1].split("\r")
            else:
                yield line.rstrip("\r\n")


def count_lines(path: Path) -> int:
    """Quickly, by its line feeds."""
    with _reading(path) as file:
        return sum(block.count(b"\n") for block in iter(partial(file.buffer.read, 1 << 20), b""))


@contextmanager
def _reading(path: Path) -> Iterator[TextIO]:
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="\n") as file:
            yield file
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (EOFError, gzip.BadGzipFile):
        raise UserError(f"{path} is not a whole gzip file; fetch it again") from None


def read_parallel(*paths: Path, skip: int = 0) -> Iterator[tuple[str, ...]]:
    """Lines of files that are parallel by line. Extra blank lines at the end are ignored."""
    for row in zip_longest(*(read_lines(path, skip) for path in paths)):
        if None not in row:
            yield row
        elif any(line and line.strip() for line in row):
            counts = ", ".join(f"{p} has {sum(1 for _ in read_lines(p))}" for p in paths)
            raise UserError(f"parallel files need the same number of lines, but {counts}")


def read_entries(path: Path) -> Iterator[tuple[str, int, str]]:
    """The id, line number and value of each line of an `id value` file. A value may be empty."""
    for number, line in enumerate(read_lines(path), 1):
        if fields := line.split(maxsplit=1):
            yield tidy(fields[0]), number, fields[1].strip() if len(fields) > 1 else ""


def _repeated(path: Path, key: str, number: int) -> str:
    return f"{path}:{number}: the id '{key}' is repeated; give each line its own"


def read_table(path: Path, on_problem: Callable[[str], None] = refuse) -> dict[str, str]:
    table: dict[str, str] = {}
    for key, number, value in read_entries(path):
        if key in table:
            on_problem(_repeated(path, key, number))
        table[key] = value
    return table


def stream_table(
    path: Path, on_problem: Callable[[str], None] = refuse
) -> Iterator[tuple[str, str]]:
    """In the order of the ids. A file that is already sorted, as Kaldi's are, is never held."""
    is_sorted = _is_sorted(path, version(path))
    previous = None
    for key, number, value in read_entries(path) if is_sorted else sorted(read_entries(path)):
        if key == previous:
            on_problem(_repeated(path, key, number))
        else:
            yield key, value
        previous = key


@lru_cache(maxsize=64)
def _is_sorted(path: Path, _version: object) -> bool:
    return all(starmap(operator.le, pairwise(read_entries(path))))


def read_tsv(path: Path, required: Iterable[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Numbered rows of a table with a header and no quoting, as fairseq and Common Voice write."""
    rows = ((n, line.split("\t")) for n, line in enumerate(read_lines(path), 1) if line.strip())
    header = [cell.strip().lower() for cell in next(rows, (0, []))[1]]
    if missing := [name for name in required if name not in header]:
        raise UserError(
            f"{path} has no column '{missing[0]}'; its first line must name the columns, "
            "with tabs between them"
        )
    for number, cells in rows:
        if any(map(str.strip, cells[len(header) :])):
            raise UserError(f"{path}:{number} has more cells than the header; remove the extra tab")
        yield number, dict(zip(header, cells + [""] * len(header), strict=False))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_table(path: Path, table: dict[str, str]) -> None:
    """Code-point order is the byte order of UTF-8, which is how `LC_ALL=C sort` orders ids."""
    write_lines(path, (f"{key} {table[key]}".rstrip() for key in sorted(table)))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}); restore or remake it") from None


def write_json(path: Path, value: Any) -> None:
    write_lines(path, [json.dumps(value, indent=1, ensure_ascii=False)])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name for a file or folder, which becomes `path` if all goes well."""
    with temporary_beside(path) as temporary:
        yield temporary
        publish(temporary, path)


@contextmanager
def temporary_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary
    finally:
        remove(temporary)


def publish(finished: Path, path: Path) -> None:
    """Moves a file or folder into place, once its contents are on the disk."""
    for file in filter(Path.is_file, [finished, *finished.rglob("*")]):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
    previous = path.with_name(f".{path.name}.old")
    if finished.is_dir() and path.is_dir():
        remove(previous)
        path.rename(previous)
    finished.replace(path)
    remove(previous)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stpt", name)
