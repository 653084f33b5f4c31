"""Starts a run's processes on this machine, and sees that they end together."""

import contextlib
import io
import logging
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Iterator
from multiprocessing.connection import wait
from pathlib import Path

import filelock
import torch.distributed

from stpt.device import choose_device
from stpt.errors import STOP_SIGNALS, Interrupted, UserError, reporting_errors
from stpt.process import tune_process
from stpt.progress import configure_logging
from stpt.train import checkpoint
from stpt.train.experiment import Experiment
from stpt.train.spec import RunSpec

log = logging.getLogger(__name__)

_USERS_COMPILE_CACHE = os.environ.get("TORCHINDUCTOR_CACHE_DIR")  # PyTorch will set it if unset.


def train(spec: RunSpec, gpus: int = 0, processes: int = 1) -> None:
    """One process for each GPU, or `processes` on the CPU. Ends with the averaged model."""
    if gpus:
        choose_device(f"cuda:{gpus - 1}")
    spec.folder.mkdir(parents=True, exist_ok=True)
    with _sole_writer(spec):
        experiment = Experiment(spec)
        if experiment.is_finished:
            log.info("%s is already trained", spec.folder)
            checkpoint.average(spec.folder, experiment.progress)
            return
        del experiment
        if (count := gpus or processes) > 1:
            _run_ranks(spec, gpus > 0, count)
        else:
            _run_rank(spec, gpus > 0)
        checkpoint.average(spec.folder)


@contextlib.contextmanager
def _sole_writer(spec: RunSpec) -> Iterator[None]:
    try:
        lock = filelock.FileLock(spec.folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"another run is writing {spec.folder}; stop it, or use --tag") from None
    with lock:
        yield


def _run_rank(spec: RunSpec, gpu: bool) -> None:
    # PyTorch's default is under /tmp, which the next job's node would not have.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stpt", "compiled")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = _USERS_COMPILE_CACHE or str(cache)
    # Takes seconds, so only when there is work; and it lists optional packages that it lacks.
    with contextlib.redirect_stderr(io.StringIO()):
        from stpt.train.task import SpeechTextTask

    SpeechTextTask.train(spec, gpu)


def _rank_main(spec: RunSpec, gpu: bool, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    tune_process()
    configure_logging(quiet=environment["RANK"] != "0")
    with reporting_errors():
        _run_rank(spec, gpu)
    torch.distributed.destroy_process_group()


def _run_ranks(spec: RunSpec, gpu: bool, count: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": count}
    shared |= {"LOCAL_WORLD_SIZE": count, "GLOO_SOCKET_IFNAME": _loopback()}
    ranks = []
    for rank in range(count):
        variables = shared | {"RANK": rank, "LOCAL_RANK": rank}
        arguments = (spec, gpu, {name: str(value) for name, value in variables.items()})
        ranks.append(
            multiprocessing.get_context("spawn").Process(target=_rank_main, args=arguments)
        )
        ranks[-1].start()

    def forward(number: int, _: object) -> None:
        for process in ranks:
            if process.is_alive() and process.pid:
                os.kill(process.pid, number)

    handlers = {number: signal.signal(number, forward) for number in STOP_SIGNALS}
    try:
        while running := [process for process in ranks if process.exitcode is None]:
            wait([process.sentinel for process in running])
            if any(process.exitcode not in (None, 0, Interrupted.STATUS) for process in ranks):
                break
        statuses = [process.exitcode for process in ranks]
    finally:
        for process in ranks:
            process.kill()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for rank, status in enumerate(statuses):
        if status and status < 0:
            raise UserError(f"rank {rank} was killed by signal {-status}; run again to resume")
    if failures := list(filter(None, statuses)):
        sys.exit(min(failures))  # The rank has said why.


def _loopback() -> str:
    return next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
