"""Scores as Markdown."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from stpt.score.metrics import NAMES


def escape(text: object) -> str:
    return "".join(f"\\{c}" if c in "\\|<>[]*`&" else c for c in str(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    cells = [list(header), *(list(map(escape, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        yield f"| {' | '.join(map(str.ljust, row, widths))} |"


def score_table(results: list[dict[str, Any]]) -> Iterator[str]:
    keys = ("experiment", "decoding", "test_set", "language", "utterances")
    rows: dict[tuple[Any, ...], dict[str, str]] = {}
    for result in results:
        scores = rows.setdefault(tuple(result[key] for key in keys), {})
        scores[result["metric"]] = f"{result['score']:.1f}"
    used = [metric for metric in NAMES if any(metric in scores for scores in rows.values())]
    header = [key.replace("_", " ").capitalize() for key in keys] + [NAMES[m] for m in used]
    return table(header, ([*key, *(own.get(m, "") for m in used)] for key, own in rows.items()))


def signatures(results: list[dict[str, Any]]) -> list[str]:
    found = {(r["metric"], r["signature"]) for r in results if "signature" in r}
    return [f"- {NAMES[metric]}: `{signature}`" for metric, signature in sorted(found)]
