"""The checkpoint to resume from, and the snapshots to average."""

from pathlib import Path

from stpt.core.files import remove, replacing
from stpt.methods.folder import Weights
from stpt.storage.tensors import read_tensors, write_tensors
from stpt.train.progress import CHECKPOINT, SNAPSHOTS, Progress, snapshot_file

_OPTIMISER = "optimiser/"


def read_checkpoint(path: Path) -> tuple[Weights, Weights]:
    """The model's weights and the optimiser's state."""
    tensors = read_tensors(path)
    keys = [key for key in tensors if key.startswith(_OPTIMISER)]
    optimiser = {key.removeprefix(_OPTIMISER): tensors.pop(key) for key in keys}
    return tensors, optimiser


def write_checkpoint(folder: Path, progress: Progress, model: Weights, optimiser: Weights) -> None:
    """Whenever this is interrupted, a checkpoint and every snapshot that it names are whole."""
    if progress.update in progress.snapshots:
        with replacing(snapshot_file(folder, progress.update)) as temporary:
            write_tensors(temporary, model)
    tensors = model | {_OPTIMISER + key: tensor for key, tensor in optimiser.items()}
    with replacing(folder / CHECKPOINT) as temporary:
        write_tensors(temporary, tensors, {"progress": progress.model_dump_json()})
    kept = {snapshot_file(folder, update) for update in progress.snapshots}
    for leftover in {*folder.glob(f"{SNAPSHOTS}/*"), *folder.glob(".*tmp*")} - kept:
        remove(leftover)
