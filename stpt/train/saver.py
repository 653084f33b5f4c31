"""Writes checkpoints in the background, so that training waits only for a copy."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from stpt.methods.folder import Weights
from stpt.train import checkpoint
from stpt.train.progress import Progress


class Saver:
    def __init__(self, folder: Path) -> None:
        self.folder, self.saved_at = folder, time.monotonic()
        self._pool = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def save(self, progress: Progress, model: Weights, optimiser: Weights) -> None:
        self.wait()
        copies = (
            {k: t.to("cpu", copy=True) for k, t in each.items()} for each in (model, optimiser)
        )
        frozen = progress.model_copy(deep=True)
        self._writing = self._pool.submit(checkpoint.write_checkpoint, self.folder, frozen, *copies)
        self.saved_at = time.monotonic()

    def is_overdue(self, minutes: float) -> bool:
        """Also raises the error of a write that has failed since the last call."""
        if self._writing and self._writing.done():
            self.wait()
        return not self._writing and time.monotonic() - self.saved_at > 60 * minutes

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def close(self) -> None:
        self._pool.shutdown()
