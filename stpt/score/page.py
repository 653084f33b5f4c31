"""`report.html`: one page that needs no other file and no network."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import soundfile
from matplotlib.figure import Figure
from rapidfuzz.distance import Levenshtein

from stpt.audio.reading import RATE
from stpt.core.errors import UserError
from stpt.core.files import read_json, write_lines
from stpt.core.outputs import STAMP
from stpt.score.figures import as_svg, standing_analyses
from stpt.score.metrics import NAMES
from stpt.storage.history import HISTORY, read_history
from stpt.storage.index import ROWS, SpeechIndex

_MAX_POINTS, _MAX_AUDIO_SECONDS = 400, 30
_SVG = "image/svg+xml"


def write_page(root: Path, dump: Path | None, **sections: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("stpt.score", "."), autoescape=True, trim_blocks=True
    )
    environment.globals.update(names=NAMES, marked=_marked, audio=_audio)
    histories = sorted(root.glob(f"*/{HISTORY}"), key=lambda path: path.stat().st_mtime)
    curves = {
        path.parent.name: _data_url(_SVG, as_svg(_curves, history))
        for path in histories
        if (history := read_history(path.parent))
    }
    analyses = [
        (path.parts[-3], path.stem, _data_url(_SVG, path.read_bytes()))
        for path in standing_analyses(root)
    ]
    stamps = sorted(dump.glob(f"*/alignments/[!.]*/{STAMP}")) if dump else []
    coverage = {path.parent: read_json(path) for path in stamps}
    page = environment.get_template("page.html").render(
        curves=curves, analyses=analyses, coverage=coverage, **sections
    )
    write_lines(root / "report.html", [page])


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _curves(history: list[dict[str, Any]]) -> Figure:
    """Each subtask's loss, in training and on the dev set."""
    keys = list({key: 0 for record in history for key in record if key.endswith("/loss")})
    figure = Figure((2.6 * len(keys), 2.1))
    figure.subplots_adjust(0.16 / len(keys), 0.2, 0.99, 0.88, 0.25)
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        for phase, label, style in (("train", "train", "-"), ("valid", "dev", ".-")):
            points = [(r["update"], r[key]) for r in history if r["phase"] == phase and key in r]
            if points := points[:: 1 + len(points) // _MAX_POINTS]:
                axes.plot(
                    *zip(*points, strict=True), style, label=label, color=f"C{len(style) - 1}"
                )
        axes.set(title=key.replace("/", " "), xlabel="update")
        axes.locator_params(nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    return figure


def _marked(text: str, other: str) -> Iterator[tuple[str, bool]]:
    """Stretches of `text`, and whether each differs from `other`."""
    words = text.split()
    for tag, start, stop, _, _ in Levenshtein.opcodes(words, other.split()).as_list():
        if stop > start:
            yield " ".join(words[start:stop]), tag != "equal"


def _audio(index: str, row: int) -> str | None:
    if not Path(index, ROWS).exists():
        return None  # Text was decoded, or the index is gone.
    try:
        speech = SpeechIndex(Path(index))
        samples = speech.samples(row, 0, min(speech.lengths[row], _MAX_AUDIO_SECONDS * RATE))
    except (UserError, IndexError):
        return None  # The set has only features, or its audio is gone.
    if not len(samples):
        return None
    soundfile.write(sound := io.BytesIO(), samples, RATE, format="MP3")
    return _data_url("audio/mpeg", sound.getvalue())
