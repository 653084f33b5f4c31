"""Turns an experiment's snapshots into its model."""

import logging
from pathlib import Path

import numpy as np

from stpt.core.errors import UserError
from stpt.core.outputs import Output
from stpt.storage.model_folder import MODEL, WEIGHTS
from stpt.storage.tensors import read_tensors, write_tensors
from stpt.text.vocabulary import Vocabulary
from stpt.train.progress import Progress, read_progress, snapshot_file

log = logging.getLogger(__name__)


def average(folder: Path, progress: Progress | None = None) -> None:
    """Writes the mean of the chosen snapshots."""
    progress = progress or read_progress(folder)
    if progress is None or not progress.snapshots:
        raise UserError(f"{folder} has no validated snapshot; train it first")
    updates = progress.choose(progress.snapshots)
    output = Output(folder / MODEL, updates, progress.inputs)
    if output.is_current:
        return
    total: dict[str, np.ndarray] = {}
    for update in updates:
        for key, weight in read_tensors(snapshot_file(folder, update), "np").items():
            total[key] = total.get(key, 0) + weight.astype(np.float64)
    mean = {key: np.asarray(weight / len(updates), np.float32) for key, weight in total.items()}
    with output.writing(updates=updates) as model:
        progress.description.save(model)
        Vocabulary.load(folder).save(model)
        write_tensors(model / WEIGHTS, mean, library="np")
    log.info("%s: the mean of updates %s", output.path, ", ".join(map(str, updates)))
