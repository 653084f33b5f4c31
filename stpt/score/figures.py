"""Figures as SVG, and where an experiment keeps those of its analyses."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from stpt.core.files import read_json, replacing, write_json
from stpt.core.outputs import STAMP
from stpt.storage.model_folder import MODEL

_ANALYSIS = "analysis"


def as_svg[T](plot: Callable[[T], Figure], content: T) -> bytes:
    # Words and ids are the user's: a `$` in one is not mathematics.
    with rc_context({"svg.fonttype": "none", "font.size": 9, "text.parse_math": False}):
        plot(content).savefig(image := io.BytesIO(), format="svg", bbox_inches="tight")
    return image.getvalue()


def save_analysis(experiment: Path, name: str, result: dict[str, Any], image: bytes) -> Path:
    path = experiment / _ANALYSIS / f"{name}.svg"
    with replacing(path) as temporary:
        temporary.write_bytes(image)
    write_json(path.with_suffix(".json"), {"model": _model_of(experiment), **result})
    return path


def standing_analyses(root: Path) -> Iterator[Path]:
    """The figures under `root` that show their experiment's present model."""
    for path in sorted(root.glob(f"*/{_ANALYSIS}/*.json")):
        figure = path.with_suffix(".svg")
        if figure.exists() and read_json(path).get("model") == _model_of(path.parents[1]):
            yield figure


def _model_of(experiment: Path) -> str:
    stamp = experiment / MODEL / STAMP
    return read_json(stamp)["inputs"] if stamp.exists() else ""
