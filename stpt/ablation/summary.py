"""An ablation's tables: each variant's mean and spread, and how it differs from the baseline."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stpt.ablation.plan import Plan
from stpt.ablation.run import Run
from stpt.core.errors import UserError
from stpt.core.files import write_json, write_lines
from stpt.score.bootstrap import Resampler, compare_over_seeds
from stpt.score.decoded import DecodedSet, decoded_sets, is_outdated
from stpt.score.metrics import NAMES
from stpt.score.tables import escape, table
from stpt.storage.history import read_history


class _Score(NamedTuple):
    score: float
    resampled: np.ndarray
    minutes: float


def summarise(plan: Plan, root: Path, data: Path) -> list[str]:
    """Writes `results.json` and `RESULTS.md` for the runs that have finished."""
    runs: dict[tuple[str, str], dict[str, dict[int, _Score]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    normalise = plan.options_of().get("normalise_wer") != "false"
    for run in (each for variant in plan.variants for each in Run.finished(plan, root, variant)):
        minutes = sum(map(_training_minutes, run.experiments()))
        for name, folder in _final_decodings(run):
            decoded = DecodedSet(folder, data)
            if decoded.reference and not is_outdated(folder):
                references, hypotheses = decoded.pairs
                metric = "bleu" if decoded.is_translation else "wer"
                resampler = Resampler(metric, references, decoded.language, normalise)
                counts = resampler.statistics(hypotheses)
                runs[name, metric][run.variant][run.seed] = _Score(
                    resampler.score(counts.sum(axis=0)), resampler.resampled(counts), minutes
                )
    if not runs:
        raise UserError(
            f"no run of this plan has finished under {root}; wait, or start the ablation"
        )
    rows, lines = [], []
    for (name, metric), variants in runs.items():
        baseline = variants.get(next(iter(plan.variants)), {})
        own = [
            {"test_set": name, "metric": metric, "variant": variant, **_row(by_seed, baseline)}
            for variant, by_seed in variants.items()
        ]
        rows += own
        header = ["Variant", NAMES[metric], "By seed", "Difference", "p", "Minutes"]
        lines += [f"## {escape(name)}", "", *table(header, [list(_cells(row)) for row in own]), ""]
    write_json(root / "results.json", rows)
    write_lines(root / "RESULTS.md", lines[:-1])
    return lines[:-1]


def _final_decodings(run: Run) -> Iterator[tuple[str, Path]]:
    """The last stage's, with the language model if there is one; then those from text."""
    experiments = run.experiments()[::-1]
    has_lm = any(folder.name.startswith("lm_") for folder in experiments)
    for suffix, label in (("_lm" * has_lm, ""), ("_text", ", from text")):
        found = (decoded_sets(folder / (run.decoding + suffix)) for folder in experiments)
        yield from ((folder.name + label, folder) for folder in next(filter(None, found), []))


def _training_minutes(experiment: Path) -> float:
    """At the median speed, so that pauses and start-up do not count."""
    logged = [record for record in read_history(experiment) if record["phase"] == "train"]
    speeds = [record["seconds_per_update"] for record in logged]
    return float(np.median(speeds)) * logged[-1]["update"] / 60 if logged else 0.0


def _row(runs: dict[int, _Score], baseline: dict[int, _Score]) -> dict[str, Any]:
    scores = [run.score for run in runs.values()]
    row = {
        "scores": {seed: run.score for seed, run in runs.items()},
        "mean": np.mean(scores),
        "deviation": np.std(scores, ddof=1) if len(scores) > 1 else None,
        "minutes": np.mean([run.minutes for run in runs.values()]),
        "difference": None,
        "p_value": None,
    }
    pairs = [(run, baseline[seed]) for seed, run in runs.items() if seed in baseline]
    if pairs and runs is not baseline:
        differences = np.array([own.score - base.score for own, base in pairs])
        resampled = np.mean([own.resampled - base.resampled for own, base in pairs], axis=0)
        row["difference"] = differences.mean()
        row["p_value"] = compare_over_seeds(differences, resampled)
    return row


def _cells(row: dict[str, Any]) -> Iterator[str]:
    def cell(key: str, form: str) -> str:
        return "" if row[key] is None else form.format(row[key])

    yield row["variant"]
    yield cell("mean", "{:.1f}") + cell("deviation", " ± {:.1f}")
    yield ", ".join(f"{score:.1f}" for score in row["scores"].values())
    yield cell("difference", "{:+.1f}")
    yield cell("p_value", "{:.3f}").replace("0.000", "< 0.001")
    yield cell("minutes", "{:.1f}")
