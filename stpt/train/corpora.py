"""Which prepared sets a subtask reads, and what is measured of them before training."""

import logging
from collections.abc import Sequence

import numpy as np

from stpt.audio.fbank import BINS
from stpt.objectives.objective import LACKS, Objective
from stpt.storage.dump import Corpus, Dump
from stpt.storage.index import SpeechIndex
from stpt.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_CMVN_UTTERANCES = 5000


def open_corpora(
    dump: Dump, names: Sequence[str], objective: Objective, vocabulary: Vocabulary
) -> list[Corpus]:
    if objective.uses == {"speech"}:
        return list(map(dump.unlabelled, names))
    aligned, units = "alignment" in objective.uses, next(iter(objective.transcript_units), None)
    corpora = []
    for name in names:
        by_language = dump.labelled(name, vocabulary, aligned, units)
        if missing := [part for part in sorted(objective.needs) if not by_language[0].has(part)]:
            log.info("%s has %s, so a subtask passes over it", name, LACKS[missing[0]])
            continue
        corpora += by_language if "target" in objective.needs else by_language[:1]
    return corpora


def global_cmvn(dump: Dump, names: Sequence[str]) -> np.ndarray:
    """[2, bins]: the mean and deviation of each filterbank, over an even sample of the sets."""
    indexes = [SpeechIndex(dump.audio / name) for name in names]
    step = max(1, sum(map(len, indexes)) // _CMVN_UTTERANCES)
    frames, sums = 0, np.zeros((2, BINS))
    for index in indexes:
        for row in range(0, len(index), step):
            matrix = index.fbank(row).astype(np.float64)
            frames += len(matrix)
            sums += matrix.sum(axis=0), np.square(matrix).sum(axis=0)
    mean, power = sums / max(1, frames)
    return np.stack([mean, np.sqrt(np.maximum(power - mean**2, 1e-8))]).astype(np.float32)
