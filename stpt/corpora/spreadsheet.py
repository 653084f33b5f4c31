"""Rows of CSV, TSV and JSON Lines files as people save them. Cells stay text."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from stpt.core.errors import UserError
from stpt.core.files import read_lines
from stpt.core.unicode import tidy

type Rows = Iterator[tuple[int, dict[str, str]]]
"""Each row's line number, and its cells by `column_key`."""

_DELIMITERS = "\t;,|"
_AUDIO_NAME = re.compile(r"\.(wav|flac|mp[34]|ogg|opus|m4a|sph)\b", re.IGNORECASE)
_MAX_TITLE_LINES = 50
_MAX_LINES_IN_A_CELL = 50


def column_key(name: str) -> str:
    """`Start time (s)`, `start_time` and `StartTime` are one name."""
    return re.sub(r"[\W_]+", "", re.sub(r"\((s|sec|secs|seconds)\)", "", tidy(name).lower()))


def read_rows(path: Path, is_key_column: Callable[[str], bool]) -> Rows:
    """The header is the first row with a cell that `is_key_column`."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UserError(f"{path} is a workbook; save its sheet as CSV UTF-8")
    lines = list(read_lines(path))
    if len(lines) == 1:  # Excel's "CSV (Macintosh)" ends lines with a carriage return alone.
        lines = lines[0].split("\r")
    first = next(filter(None, map(str.strip, lines)), "")
    if path.suffix.lower() in (".json", ".jsonl") or first.startswith("{"):
        return _json_rows(path, lines)
    for number, line in enumerate(lines[:_MAX_TITLE_LINES]):
        splits = [(_split([line], each) or line.split(each), each) for each in _DELIMITERS]
        cells, delimiter = max(splits, key=lambda split: len(split[0]))
        header = list(map(column_key, cells))
        if any(map(is_key_column, header)):
            return _table_rows(path, lines, number + 1, header, delimiter)
    raise UserError(f"{path} has no column named audio or path; name it with --column audio=NAME")


def _split(lines: list[str], delimiter: str) -> list[str] | None:
    """The cells of one record, or None if its quotes do not close properly."""
    try:
        record = ["\n".join(lines).replace("\r", " ")]
        return next(csv.reader(record, delimiter=delimiter, strict=True, skipinitialspace=True), [])
    except csv.Error:
        return None


def _table_rows(
    path: Path, lines: list[str], start: int, header: list[str], delimiter: str
) -> Rows:
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path}:{start}: two columns are named '{repeated[0]}'; rename one")
    is_quoted = "clientid" not in header  # Common Voice's quotes belong to its sentences.
    while start < len(lines):
        cells, count = lines[start].split(delimiter), 1
        if is_quoted and '"' in lines[start]:
            cells, count = _quoted_record(lines, start, len(header), delimiter) or (cells, 1)
        if any(map(str.strip, cells[len(header) :])):
            raise UserError(
                f"{path}:{start + 1} has more cells than the header; "
                f"put quotes around any cell that holds {delimiter!r}"
            )
        if any(map(str.strip, cells)) and list(map(column_key, cells)) != header:
            yield start + 1, dict(zip(header, cells + [""] * len(header), strict=False))
        start += count


def _quoted_record(
    lines: list[str], start: int, columns: int, delimiter: str
) -> tuple[list[str], int] | None:
    """The cells and the number of lines. None: the quote is never closed, and is kept as typed."""
    for stop in range(start + 1, min(len(lines), start + _MAX_LINES_IN_A_CELL) + 1):
        record = lines[start:stop]
        if (cells := _split(record, delimiter)) is not None:
            # Lines that are each a whole row stay rows, even if a later one ends in a quote.
            filled = list(filter(str.strip, record))
            are_rows = columns > 1 and all(line.count(delimiter) == columns - 1 for line in filled)
            names_audio = sum(bool(_AUDIO_NAME.search(line)) for line in filled) > 1
            return None if len(filled) > 1 and (are_rows or names_audio) else (cells, len(record))
    return None


def _json_rows(path: Path, lines: list[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line, parse_int=str, parse_float=str, strict=False).items()
        except (ValueError, AttributeError):
            raise UserError(f"{path}:{number} is not a JSON object; write one a line") from None
        yield number, {column_key(key): _json_cell(value) for key, value in record}


def _json_cell(value: object) -> str:
    if isinstance(value, dict):  # Hugging Face datasets write audio as {"path": ...}.
        value = value.get("path")
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
