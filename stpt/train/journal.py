"""Tells how a run is going: the log, a progress bar, TensorBoard and `history.jsonl`."""

import json
import logging
import time
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from stpt.core.files import write_lines
from stpt.core.progress import terminal
from stpt.storage.history import HISTORY, read_history

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, folder: Path, first_update: int, total_updates: int) -> None:
        self.path, self.total = folder / HISTORY, total_updates
        # What a killed run logged after its last checkpoint is about to happen again.
        kept = [record for record in read_history(folder) if record["update"] <= first_update]
        write_lines(self.path, map(json.dumps, kept))
        self.board = SummaryWriter(str(folder / "tensorboard"), purge_step=first_update + 1)
        self.bar = tqdm(desc=folder.name, initial=first_update, total=total_updates, **terminal())

    def advance(self) -> None:
        self.bar.update()

    def training(self, update: int, values: dict[str, float]) -> None:
        left = timedelta(seconds=round((self.total - update) * values["seconds_per_update"]))
        audio, tokens = values["audio_seconds_per_second"], values["tokens_per_second"]
        speed = f"{audio:.0f} audio s/s" if audio else f"{tokens:.0f} tokens/s"
        skipped = f" | {values['skipped']:.0f} skipped" if values["skipped"] else ""
        self._record(
            "train", update, values, f" | lr {values['lr']:.2e} | {speed}{skipped} | {left} left"
        )
        losses = {key[:-5]: f"{v:.2f}" for key, v in values.items() if key.endswith("/loss")}
        self.bar.set_postfix(losses, refresh=False)

    def validation(self, update: int, values: dict[str, float], warnings: list[str]) -> None:
        self._record("valid", update, values, "", warnings=warnings)
        for warning in warnings:
            log.warning("%s", warning)

    def close(self) -> None:
        self.board.close()
        self.bar.close()

    def _record(
        self, phase: str, update: int, values: dict[str, float], tail: str, **extra: list[str]
    ) -> None:
        by_subtask = defaultdict(list)
        for key, value in values.items():
            self.board.add_scalar(f"{phase}/{key}", value, update)
            subtask, slash, name = key.partition("/")
            if slash:
                by_subtask[subtask].append(f"{name} {value:.3f}")
        summary = "".join(
            f" | {subtask} {' '.join(parts)}" for subtask, parts in by_subtask.items()
        )
        with logging_redirect_tqdm():
            log.info("%s %d/%d%s%s", phase, update, self.total, summary, tail)
        with self.path.open("a") as file:
            print(
                json.dumps(
                    {"phase": phase, "update": update, "time": time.time(), **values, **extra}
                ),
                file=file,
            )
