"""How far a run has come. It is the checkpoint's metadata, and is read without torch."""

import json
from pathlib import Path
from typing import Any, Literal

import safetensors
from pydantic import BaseModel, PositiveInt

from stpt.core.errors import UserError
from stpt.core.settings import Section
from stpt.storage.model_folder import FORMAT_VERSION, Description, check_version

CHECKPOINT, SNAPSHOTS = "checkpoint.safetensors", "snapshots"


class AverageConfig(Section):
    """Which validated snapshots are kept, and averaged into the run's model."""

    count: PositiveInt = 10
    of: Literal["last", "best"] = "last"


class Progress(BaseModel):
    """With the weights and the optimiser's state, all that resuming needs: the data, the noise
    and the learning rate are functions of the update's number."""

    format_version: int = FORMAT_VERSION
    config: dict[str, Any]
    """A `TrainConfig`."""
    description: Description
    """Of the model that the run will give."""
    inputs: dict[str, str]
    """Digests of what the run was started on."""
    bf16_is_faster: bool | None = None
    """On the CPU, if that has been tried. A resumed run keeps its precision."""
    update: int = 0
    losses: dict[int, float] = {}
    """The validation loss at each validated update."""
    snapshots: list[int] = []

    def add_snapshot(self, loss: float) -> None:
        self.losses[self.update] = loss
        self.snapshots = self.choose([*self.snapshots, self.update])

    def choose(self, updates: list[int]) -> list[int]:
        """The ones to average."""
        ranked, average = (
            sorted(set(updates), reverse=True),
            AverageConfig(**self.config["average"]),
        )
        if average.of == "best":
            ranked.sort(key=self.losses.__getitem__)
        return sorted(ranked[: average.count])

    def is_finished(self, total_updates: int, patience: int | None) -> bool:
        losses = list(self.losses.values())
        since_best = len(losses) - 1 - losses.index(min(losses)) if losses else 0
        return self.update >= total_updates or (patience is not None and since_best >= patience)


def snapshot_file(folder: Path, update: int) -> Path:
    return folder / SNAPSHOTS / f"{update}.safetensors"


def read_progress(folder: Path) -> Progress | None:
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    try:
        with safetensors.safe_open(path, "np") as file:
            stored = json.loads((file.metadata() or {}).get("progress", "{}"))
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}); restore it, or delete {folder}") from None
    check_version(stored, path)
    return Progress.model_validate(
        _from_format_1(stored) if stored["format_version"] == 1 else stored
    )


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It had no description, and on a CPU it trained in float32."""
    config = stored["config"]
    description = {
        "model": config["model"],
        "untrained": stored["untrained"],
        "source_eos": (config["subtasks"]["t2t"] or {}).get("source_eos"),
    }
    return stored | {
        "format_version": FORMAT_VERSION,
        "description": description,
        "bf16_is_faster": False,
    }
