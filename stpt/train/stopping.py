"""SIGUSR1 and SIGTERM ask a run to save and stop. Under Slurm, it then requeues itself."""

import logging
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGUSR1, signal.SIGTERM)

_received: list[int] = []


def stop_requested() -> bool:
    return bool(_received)


@contextmanager
def noting_stop_requests(then_ignore: bool = False) -> Iterator[None]:
    """A request that comes before the first update, or while signals were blocked, is kept.

    A rank is asked by Slurm and by its launcher, so it must `then_ignore` the later request.
    """
    before = {n: signal.signal(n, lambda number, _: _received.append(number)) for n in STOP_SIGNALS}
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        _received.clear()
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if then_ignore else handler)


def requeue() -> None:
    """Only a job that is still running: `scancel` sends SIGTERM too, and must stay final."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return
    query = ["squeue", "--noheader", "--jobs", job, "--format=%T"]
    if subprocess.run(query, capture_output=True, text=True).stdout.strip() == "RUNNING":
        log.info("requeueing job %s", job)
        subprocess.run(["scontrol", "requeue", job])
