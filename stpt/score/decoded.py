"""Scores one decoded set: the folder `EXPERIMENT/DECODING/SET`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from stpt.core.digests import digest
from stpt.core.files import read_json, write_json
from stpt.core.outputs import STAMP, read_stamp
from stpt.score import metrics
from stpt.score.bootstrap import Resampler
from stpt.score.pairs import match_by_id
from stpt.storage.model_folder import MODEL
from stpt.text.corpus import TextCorpus

log = logging.getLogger(__name__)

SCORES = "scores.json"
_EXTREMES = 5


def decoded_sets(decoding: Path) -> list[Path]:
    return sorted(stamp.parent for stamp in decoding.glob(f"[!.]*/{STAMP}"))


def is_outdated(folder: Path) -> bool:
    """Whether the experiment's model or the set's audio has changed since `folder` was decoded."""
    facts = read_stamp(folder, stage=9)
    model, audio = folder.parents[1] / MODEL / STAMP, Path(facts["audio"], STAMP)
    return (model.exists() and read_json(model)["inputs"] != facts["model"]) or (
        audio.exists() and read_json(audio)["content"] != facts["audio_content"]
    )


def standing_scores(root: Path, pattern: str = "*/*/[!.]*") -> dict[Path, dict[str, Any]]:
    """The `SCORES` of each decoded set under `root` that matches, unless an input has changed."""
    found = {}
    for path in sorted(root.glob(f"{pattern}/{SCORES}")):
        stored = read_json(path)
        reference = Path(stored["reference"])
        is_edited = reference.exists() and digest(reference) != stored["reference_digest"]
        if not (is_edited or is_outdated(path.parent)):
            found[path.parent] = stored
    return found


def result_rows(standing: dict[Path, dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {"experiment": folder.absolute().parts[-3], "decoding": folder.parts[-2], **row}
        for folder, stored in standing.items()
        for row in stored["scores"]
    ]


class DecodedSet:
    def __init__(self, folder: Path, data_root: Path) -> None:
        self.folder, self.facts = folder, read_stamp(folder, stage=9)
        self.language, source = self.facts["language"], self.facts["source_language"]
        self.corpus = TextCorpus(data_root / self.facts["set"], source, [self.language])
        self.is_translation = self.language != source
        is_text = self.facts.get("is_text", True)  # Phonemes have no reference.
        self.reference = self.corpus.files.get(self.language) if is_text else None
        references = self.corpus.column(self.language)
        self.ids = list(references)
        said = self.corpus.column(source) if self.is_translation else {}
        self.said = [said.get(key, "") for key in self.ids]
        self.pairs = match_by_id(references, self.reference or self.corpus.folder, folder / "text")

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
                "%s has no reference for %s, which is not scored", self.corpus.folder, self.folder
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
        origin = {"reference": str(self.reference), "reference_digest": digest(self.reference)}
        examples = self._extremes(resampler, statistics)
        write_json(self.folder / SCORES, {**origin, "scores": rows, "examples": examples})

    def _extremes(self, resampler: Resampler, statistics: np.ndarray) -> dict[str, Any]:
        scores = np.array([resampler.score(counts, short=True) for counts in statistics])
        # Among equals, longer references show more.
        order = np.lexsort((statistics[:, 1], scores if self.is_translation else -scores)).tolist()
        worst, best = order[:_EXTREMES], order[_EXTREMES:][::-1][:_EXTREMES]

        def describe(row: int) -> dict[str, Any]:
            return {"id": self.ids[row], "row": row, "score": scores[row], **self.example(row)}

        ranked = {"worst": list(map(describe, worst)), "best": list(map(describe, best))}
        return {"metric": resampler.metric, "audio": self.facts["audio"], **ranked}
