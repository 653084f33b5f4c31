"""Stage 10: scores decoded sets, and gathers all scores in `results.json` and `RESULTS.md`."""

import logging
import platform
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

from stpt.data.datadir import DataDir
from stpt.errors import UserError
from stpt.files import read_json, write_json, write_lines
from stpt.score import metrics
from stpt.score.metrics import NAMES
from stpt.score.pairs import match_by_id
from stpt.stage import NOTES, STAMP, read_notes, read_stamp
from stpt.train.history import read_history

log = logging.getLogger(__name__)

SCORES = "scores.json"


def decoded_sets(decoded: Path) -> list[Path]:
    return sorted(stamp.parent for stamp in decoded.glob(f"[!.]*/{STAMP}"))


def is_outdated(folder: Path) -> bool:
    """Whether the experiment's model has changed since `folder` was decoded with it."""
    stamp = folder.parents[1] / "model" / STAMP
    return stamp.exists() and read_json(stamp)["inputs"] != read_stamp(folder, stage=9)["model"]


def score_set(folder: Path, data_root: Path, normalise: bool = True) -> None:
    """`folder` is `EXPERIMENT/DECODING/SET`."""
    facts = read_stamp(folder, stage=9)
    data, language = DataDir(data_root / facts["set"]), facts["language"]
    reference = data.text_file(language, facts["source_language"])
    if reference is None:
        log.info("%s has no reference in %s, so %s is not scored", data.path, language, folder)
        return
    references = dict(zip(data.ids, data.column(reference), strict=True))
    pairs = match_by_id(references, reference, folder / "text")
    if language == facts["source_language"]:
        scores = {"wer": metrics.wer(*pairs, normalise), "cer": metrics.cer(*pairs, normalise)}
    else:
        scores = {"bleu": metrics.bleu(*pairs, language), "chrf": metrics.chrf(*pairs)}
    common = {"test_set": facts["set"], "language": language, "utterances": len(references)}
    rows = [
        {"metric": metric, "score": details.pop(metric), **common, **details}
        for metric, details in scores.items()
    ]
    write_json(folder / SCORES, rows)


def write_results(
    root: Path, decodings: Sequence[Path], data_root: Path, dump: Path | None, normalise: bool
) -> list[str]:
    """Scores `decodings`, and reports them with every earlier score that still stands."""
    for decoded in decodings:
        folders = decoded_sets(decoded)
        current = [folder for folder in folders if not is_outdated(folder)]
        if not current:
            cause = "was decoded with an older model" if folders else "holds no decoded set"
            raise UserError(f"{decoded} {cause}; run stage 9 first")
        for folder in current:
            score_set(folder, data_root, normalise)
    results = [
        {"experiment": path.parts[-4], "decoding": path.parts[-3], **row}
        for path in sorted(root.glob(f"*/*/[!.]*/{SCORES}"))
        if not is_outdated(path.parent)
        for row in read_json(path)
    ]
    write_json(root / "results.json", results)
    table = list(_table(results))
    sections = [
        _environment(),
        table,
        _signatures(results),
        _warnings(root),
        _notes(root, data_root, dump),
    ]
    write_lines(root / "RESULTS.md", ["# Results", *(x for s in sections if s for x in ["", *s])])
    return table


def _environment() -> list[str]:
    packages = ", ".join(f"{name} {version(name)}" for name in ("stpt", "espnet", "torch"))
    lines = [f"- Date: {date.today()}", f"- Python {platform.python_version()}, {packages}"]
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists():
        command = ["git", "-C", str(checkout), "describe", "--always", "--dirty"]
        lines.append(f"- Commit: {subprocess.run(command, capture_output=True, text=True).stdout}")
    return [line.strip() for line in lines]


def _cell(text: object) -> str:
    return "".join(f"\\{c}" if c in "\\|<>[]*`" else c for c in str(text))


def _table(results: list[dict[str, Any]]) -> Iterator[str]:
    keys = ("experiment", "decoding", "test_set", "language", "utterances")
    rows: dict[tuple[Any, ...], dict[str, float]] = {}
    for result in results:
        rows.setdefault(tuple(result[k] for k in keys), {})[result["metric"]] = result["score"]
    used = [metric for metric in NAMES if any(metric in scores for scores in rows.values())]
    cells = [[key.replace("_", " ").capitalize() for key in keys] + [NAMES[m] for m in used]]
    for key, scores in rows.items():
        cells.append([*map(_cell, key), *(f"{scores[m]:.1f}" if m in scores else "" for m in used)])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        yield f"| {' | '.join(map(str.ljust, row, widths))} |"


def _signatures(results: list[dict[str, Any]]) -> list[str]:
    found = {(r["metric"], r["signature"]) for r in results if "signature" in r}
    return [f"- {NAMES[metric]}: `{signature}`" for metric, signature in sorted(found)]


def _warnings(root: Path) -> list[str]:
    lines = []
    for folder in sorted(filter(Path.is_dir, root.iterdir())):
        validations = [record for record in read_history(folder) if record["phase"] == "valid"]
        for warning in validations[-1]["warnings"] if validations else []:
            lines.append(f"- {_cell(folder.name)}: {warning}")
    return ["## Warnings", "", *lines] if lines else []


def _notes(root: Path, data: Path, dump: Path | None) -> list[str]:
    files = [
        *data.glob(f"*/{NOTES}"),
        *(dump.glob(f"**/[!.]*/{NOTES}") if dump else []),
        *root.glob(f"*/{NOTES}"),
    ]
    lines = [
        f"| {_cell(path)} | {_cell(reason)} | {count} |"
        for path in sorted(files)
        if not path.parent.name.startswith("shard.")
        for reason, count in Counter(note.reason for note in read_notes(path.parent)).items()
    ]
    header = ["## Left out or repaired", "", "| Listed in | Reason | Items |", "|---|---|---|"]
    return header + lines if lines else []


def examples(decoded: Path, data_root: Path, count: int) -> Iterator[str]:
    """A few outputs of the last set in `decoded`, beside their inputs and references."""
    folder = decoded_sets(decoded)[-1]
    facts = read_stamp(folder, stage=9)
    data, source = DataDir(data_root / facts["set"]), facts["source_language"]
    columns = {"said": data.column(data.text_file(source, source))}
    if facts["language"] != source:
        columns["reference"] = data.column(data.text_file(facts["language"], source))
    columns["output"] = data.column(folder / "text")
    for row in range(0, len(data.ids), max(1, len(data.ids) // count))[:count]:
        yield ""
        yield from (f"{name:>9}: {column[row]}" for name, column in columns.items())
