"""What a run stores: the checkpoint to resume from, snapshots, and their average."""

import json
import logging
from pathlib import Path

import safetensors
import torch
from pydantic import BaseModel

from stpt.core.errors import UserError
from stpt.core.files import remove, replacing
from stpt.core.outputs import Output
from stpt.models.folder import Weights, read_tensors, save_model, write_tensors
from stpt.storage.model_folder import FORMAT_VERSION, MODEL, Description, check_version
from stpt.text.vocabulary import Vocabulary
from stpt.train.config import TrainConfig

log = logging.getLogger(__name__)

CHECKPOINT, SNAPSHOTS = "checkpoint.safetensors", "snapshots"
_OPTIMISER = "optimiser/"


class Progress(BaseModel):
    """With the weights and the optimiser's state, all that resuming needs: the data, the noise
    and the learning rate are functions of the update's number."""

    format_version: int = FORMAT_VERSION
    config: TrainConfig
    inputs: dict[str, str]
    """Digests of what the run was started on."""
    untrained: tuple[str, ...]
    update: int = 0
    losses: dict[int, float] = {}
    """The validation loss at each validated update."""
    snapshots: list[int] = []

    def add_snapshot(self, loss: float) -> None:
        self.losses[self.update] = loss
        self.snapshots = self.choose([*self.snapshots, self.update])

    def choose(self, updates: list[int]) -> list[int]:
        """The ones to average."""
        ranked = sorted(set(updates), reverse=True)
        if self.config.average.of == "best":
            ranked.sort(key=self.losses.__getitem__)
        return sorted(ranked[: self.config.average.count])

    def is_finished(self, total_updates: int, patience: int | None) -> bool:
        losses = list(self.losses.values())
        since_best = len(losses) - 1 - losses.index(min(losses)) if losses else 0
        return self.update >= total_updates or (patience is not None and since_best >= patience)


def read_progress(folder: Path) -> Progress | None:
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    try:
        with safetensors.safe_open(path, "pt") as file:
            stored = json.loads((file.metadata() or {}).get("progress", "{}"))
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}); restore it, or delete {folder}") from None
    check_version(stored, path)
    return Progress.model_validate(stored)


def read_checkpoint(folder: Path) -> tuple[Weights, Weights]:
    """The model's weights and the optimiser's state."""
    tensors, _ = read_tensors(folder / CHECKPOINT)
    keys = [key for key in tensors if key.startswith(_OPTIMISER)]
    optimiser = {key.removeprefix(_OPTIMISER): tensors.pop(key) for key in keys}
    return tensors, optimiser


def write_checkpoint(folder: Path, progress: Progress, model: Weights, optimiser: Weights) -> None:
    """Whenever this is interrupted, a checkpoint and every snapshot that it names are whole."""
    if progress.update in progress.snapshots:
        with replacing(_snapshot(folder, progress.update)) as temporary:
            write_tensors(temporary, model)
    tensors = model | {_OPTIMISER + key: tensor for key, tensor in optimiser.items()}
    with replacing(folder / CHECKPOINT) as temporary:
        write_tensors(temporary, tensors, {"progress": progress.model_dump_json()})
    kept = {_snapshot(folder, update) for update in progress.snapshots}
    for leftover in {*folder.glob(f"{SNAPSHOTS}/*"), *folder.glob(".*tmp*")} - kept:
        remove(leftover)


def _snapshot(folder: Path, update: int) -> Path:
    return folder / SNAPSHOTS / f"{update}.safetensors"


def average(folder: Path, progress: Progress | None = None) -> None:
    """Writes the experiment's model: the mean of its chosen snapshots."""
    progress = progress or read_progress(folder)
    if progress is None or not progress.snapshots:
        raise UserError(f"{folder} has no validated snapshot; train it first")
    updates = progress.choose(progress.snapshots)
    output = Output(folder / MODEL, updates, progress.inputs)
    if output.is_current:
        return
    total: Weights = {}
    for update in updates:
        for key, weight in read_tensors(_snapshot(folder, update))[0].items():
            total[key] = total.get(key, 0) + weight.double()
    mean = {key: (weight / len(updates)).to(torch.float32) for key, weight in total.items()}
    t2t = progress.config.subtasks.t2t
    description = Description(
        model=progress.config.model,
        untrained=progress.untrained,
        source_eos=t2t.source_eos if t2t else None,
    )
    with output.writing(updates=updates) as model:
        save_model(model, description, Vocabulary.load(folder), mean)
    log.info("%s: the mean of updates %s", output.path, ", ".join(map(str, updates)))
