"""Stage 10: scores decoded sets, and writes `results.json`, `RESULTS.md` and `report.html`."""

import platform
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path

from stpt.core.errors import UserError
from stpt.core.files import write_json, write_lines
from stpt.core.outputs import NOTES, read_notes
from stpt.core.recipes import ROOT
from stpt.score.decoded import DecodedSet, decoded_sets, is_outdated, result_rows, standing_scores
from stpt.score.page import write_page
from stpt.score.tables import escape, score_table, signatures, table
from stpt.storage.history import read_history


def score_decodings(
    decodings: Sequence[Path], data_root: Path, normalise: bool
) -> list[DecodedSet]:
    scored = []
    for decoding in decodings:
        folders = decoded_sets(decoding)
        if not (current := [folder for folder in folders if not is_outdated(folder)]):
            cause = (
                "was decoded with an older model or other audio"
                if folders
                else "holds no decoded set"
            )
            raise UserError(f"{decoding} {cause}; run stage 9 first")
        for folder in current:
            scored.append(DecodedSet(folder, data_root))
            scored[-1].score(normalise)
    return scored


def write_results(root: Path, data_root: Path, dump: Path | None) -> list[str]:
    """Reports every score under `root` that still stands. Returns their table."""
    standing = standing_scores(root)
    results = result_rows(standing)
    write_json(root / "results.json", results)
    environment, warnings = list(_environment()), list(_warnings(root))
    notes, scores = list(_notes(root, data_root, dump)), list(score_table(results))

    lines = ["# Results", "", *(f"- {fact}" for fact in environment), "", *scores]
    if signed := signatures(results):
        lines += ["", *signed]
    if warnings:
        lines += ["", "## Warnings", "", *(f"- {escape(name)}: {text}" for name, text in warnings)]
    if notes:
        lines += [
            "",
            "## Left out or repaired",
            "",
            *table(["Listed in", "Reason", "Items"], notes),
        ]
    write_lines(root / "RESULTS.md", lines)

    examples = {str(f.relative_to(root)): stored["examples"] for f, stored in standing.items()}
    sections = {"environment": environment, "warnings": warnings, "notes": notes}
    write_page(root, dump, results=results, examples=examples, **sections)
    return scores


def _environment() -> Iterator[str]:
    yield f"Date: {date.today()}"
    packages = ", ".join(f"{name} {version(name)}" for name in ("stpt", "espnet", "torch"))
    yield f"Python {platform.python_version()}, {packages}"
    if (ROOT / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty"]
        yield f"Commit: {subprocess.run(command, capture_output=True, text=True).stdout.strip()}"


def _warnings(root: Path) -> Iterator[tuple[str, str]]:
    for folder in sorted(filter(Path.is_dir, root.iterdir())):
        validations = [record for record in read_history(folder) if record["phase"] == "valid"]
        for warning in validations[-1]["warnings"] if validations else []:
            yield folder.name, warning


def _notes(root: Path, data: Path, dump: Path | None) -> Iterator[tuple[Path, str, int]]:
    dumped = dump.glob(f"**/[!.]*/{NOTES}") if dump else ()
    for path in sorted([*data.glob(f"[!.]*/{NOTES}"), *dumped, *root.glob(f"*/{NOTES}")]):
        if not path.parent.name.startswith("shard."):
            for reason, count in Counter(note.reason for note in read_notes(path.parent)).items():
                yield path, reason, count
