"""Scores one decoded set: the folder `EXPERIMENT/DECODING/SET`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stpt.config.description import MODEL
from stpt.data.datadir import DataDir
from stpt.files import read_json, write_json
from stpt.score import metrics
from stpt.score.bootstrap import Resampler
from stpt.score.pairs import match_by_id
from stpt.stage import STAMP, read_stamp

log = logging.getLogger(__name__)

SCORES, EXAMPLES = "scores.json", "examples.json"
_EXTREMES = 5


def decoded_sets(decoding: Path) -> list[Path]:
    return sorted(stamp.parent for stamp in decoding.glob(f"[!.]*/{STAMP}"))


def is_outdated(folder: Path) -> bool:
    """Whether the experiment's model has changed since `folder` was decoded with it."""
    stamp = folder.parents[1] / MODEL / STAMP
    return stamp.exists() and read_json(stamp)["inputs"] != read_stamp(folder, stage=9)["model"]


def current_scores(root: Path, pattern: str = "*/*/[!.]*") -> list[dict[str, Any]]:
    """Those of the decoded sets under `root` that match `pattern`."""
    return [
        {"experiment": path.parts[-4], "decoding": path.parts[-3], **row}
        for path in sorted(root.absolute().glob(f"{pattern}/{SCORES}"))
        if not is_outdated(path.parent)
        for row in read_json(path)
    ]


class DecodedSet:
    def __init__(self, folder: Path, data_root: Path) -> None:
        self.folder, self.facts = folder, read_stamp(folder, stage=9)
        self.data = DataDir(data_root / self.facts["set"])
        self.language, source = self.facts["language"], self.facts["source_language"]
        self.is_translation = self.language != source
        self.reference = self.data.text_file(self.language, source)
        self.said = self.data.column(
            self.data.text_file(source, source) if self.is_translation else None
        )
        references = dict(zip(self.data.ids, self.data.column(self.reference), strict=True))
        self.pairs = match_by_id(references, self.reference or self.data.listing, folder / "text")

    def example(self, row: int) -> dict[str, str]:
        return {
            "said": self.said[row],
            "reference": self.pairs[0][row],
            "output": self.pairs[1][row],
        }

    def sample(self, count: int) -> Iterator[str]:
        """A few evenly spaced outputs, beside their inputs and references."""
        for row in range(0, len(self.said), max(1, len(self.said) // count))[:count]:
            yield ""
            yield from (f"{name:>9}: {text}" for name, text in self.example(row).items() if text)

    def score(self, normalise: bool = True) -> None:
        if self.reference is None:
            log.info(
                "%s has no %s text, so %s is not scored", self.data.path, self.language, self.folder
            )
            return
        pairs = self.pairs
        if self.is_translation:
            scores = {"bleu": metrics.bleu(*pairs, self.language), "chrf": metrics.chrf(*pairs)}
        else:
            scores = {"wer": metrics.wer(*pairs, normalise), "cer": metrics.cer(*pairs, normalise)}
        resampler = Resampler(next(iter(scores)), pairs[0], self.language, normalise)
        statistics = resampler.statistics(pairs[1])
        scores[resampler.metric]["interval"] = resampler.interval(statistics)
        common = {
            "test_set": self.facts["set"],
            "language": self.language,
            "utterances": len(statistics),
        }
        rows = [{"metric": m, "score": rest.pop(m), **common, **rest} for m, rest in scores.items()]
        write_json(self.folder / EXAMPLES, self._extremes(resampler, statistics))
        write_json(self.folder / SCORES, rows)

    def _extremes(self, resampler: Resampler, statistics: np.ndarray) -> dict[str, Any]:
        scores = np.array([resampler.score(counts, short=True) for counts in statistics])
        # Among equals, longer references show more.
        order = np.lexsort((statistics[:, 1], scores if self.is_translation else -scores)).tolist()
        worst, best = order[:_EXTREMES], order[_EXTREMES:][::-1][:_EXTREMES]

        def describe(row: int) -> dict[str, Any]:
            return {"id": self.data.ids[row], "row": row, "score": scores[row], **self.example(row)}

        ranked = {"worst": list(map(describe, worst)), "best": list(map(describe, best))}
        return {"metric": resampler.metric, "audio": self.facts["audio"], **ranked}
