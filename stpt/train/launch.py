"""Starts a run's processes on this machine, and sees that they end together."""

import contextlib
import io
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from multiprocessing import resource_tracker
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

import filelock
import torch.distributed

from stpt.core.errors import Interrupted, UserError, reporting_errors
from stpt.core.files import cache_folder
from stpt.core.process import tune_process
from stpt.core.progress import configure_logging
from stpt.nn.device import choose_device
from stpt.train.averaging import average
from stpt.train.experiment import Experiment
from stpt.train.job import TrainingJob
from stpt.train.stopping import STOP_SIGNALS, noting_stop_requests, requeue, stop_requested

log = logging.getLogger(__name__)

_USERS_COMPILE_CACHE = os.environ.get("TORCHINDUCTOR_CACHE_DIR")  # PyTorch will set it if unset.
_LOCK_SECONDS = 6
"""A killed run's loader workers hold its lock for up to five seconds."""


def train(job: TrainingJob, gpus: int = 0, processes: int = 1, nodes: int = 1) -> None:
    """One process for each GPU, or `processes` on the CPU, on each of `nodes` machines.

    The first machine holds the experiment's lock, and ends by writing the averaged model.
    """
    if gpus:
        choose_device(f"cuda:{gpus - 1}")
    node = _node_number(nodes)
    job.folder.mkdir(parents=True, exist_ok=True)
    with noting_stop_requests(), contextlib.nullcontext() if node else _sole_writer(job):
        experiment = Experiment(job)
        finished = experiment.progress if experiment.is_finished else None
        try:
            if finished:
                log.info("%s is already trained", job.folder)
            elif (count := gpus or processes) * nodes > 1:
                del experiment  # Each rank opens its own.
                _run_ranks(job, gpus > 0, count, node, nodes)
            else:
                _run_rank(experiment, gpus > 0)
        except Interrupted:
            if node:
                return  # A failing exit would make srun kill the first node before it requeues.
            requeue()
            raise
        if not node:
            average(job.folder, finished)


def _node_number(nodes: int) -> int:
    if nodes == 1:
        return 0
    number = os.environ.get("NODE_RANK") or os.environ.get("SLURM_NODEID")
    if number is None or not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        raise UserError(
            "several nodes need cmd_backend=slurm in cmd.sh, "
            "or NODE_RANK, MASTER_ADDR and MASTER_PORT set on each"
        )
    return int(number)


@contextlib.contextmanager
def _sole_writer(job: TrainingJob) -> Iterator[None]:
    try:
        lock = filelock.FileLock(job.folder / ".lock").acquire(_LOCK_SECONDS)
    except filelock.Timeout:
        raise UserError(f"another run is writing {job.folder}; stop it, or use --tag") from None
    with lock:
        yield


def _run_rank(experiment: Experiment, gpu: bool) -> None:
    # PyTorch's default is under /tmp, which the next job's node would not have.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = _USERS_COMPILE_CACHE or str(cache_folder("compiled"))
    # Takes seconds, so only when there is work; and it lists optional packages that it lacks.
    with contextlib.redirect_stderr(io.StringIO()), _hidden("transformers"):
        from stpt.train.task import SpeechTextTask

    SpeechTextTask.train(experiment, gpu)


@contextlib.contextmanager
def _hidden(package: str) -> Iterator[None]:
    """ESPnet would spend three seconds importing this one, for adapters that are not used here."""
    is_loaded = package in sys.modules
    sys.modules.setdefault(package, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if not is_loaded:
            del sys.modules[package]


def _rank_main(job: TrainingJob, gpu: bool, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    tune_process()
    configure_logging(quiet=environment["RANK"] != "0")
    threading.Thread(target=_end_with_launcher, daemon=True).start()
    with reporting_errors(), noting_stop_requests(then_ignore=True):
        try:
            _run_rank(Experiment(job), gpu)
        except Interrupted:
            sys.exit(Interrupted.STATUS)
    torch.distributed.destroy_process_group()


def _end_with_launcher() -> None:
    """The launcher holds the lock, so no rank may write on without it."""
    if launcher := multiprocessing.parent_process():
        launcher.join()
        os._exit(1)


def _run_ranks(job: TrainingJob, gpu: bool, count: int, node: int, nodes: int) -> None:
    shared: dict[str, object] = {"WORLD_SIZE": count * nodes, "LOCAL_WORLD_SIZE": count}
    if nodes == 1:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": probe.getsockname()[1]}
        interfaces = (name for _, name in socket.if_nameindex())
        shared["GLOO_SOCKET_IFNAME"] = next(name for name in interfaces if name.startswith("lo"))
    ranks: list[BaseProcess] = []
    try:
        for local in range(count):
            variables = shared | {"RANK": node * count + local, "LOCAL_RANK": local}
            arguments = (job, gpu, {name: str(value) for name, value in variables.items()})
            process = multiprocessing.get_context("spawn").Process(
                target=_rank_main, args=arguments
            )
            with _signals_held():  # The rank inherits the block, and lifts it when it is ready.
                process.start()
            ranks.append(process)
        statuses = _supervise(ranks)
    finally:
        for rank in ranks:
            rank.kill()
    for local, status in enumerate(statuses):
        if status and status < 0:
            raise UserError(
                f"rank {node * count + local} died of signal {-status}; run again to resume"
            )
    if failures := set(filter(None, statuses)) - {Interrupted.STATUS}:
        sys.exit(min(failures))  # The rank has said why.
    if Interrupted.STATUS in statuses:
        raise Interrupted("stopped after saving; run again to resume")


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    # Slurm signals this helper too, so it inherits the block; starting it lifts SIGTERM's.
    resource_tracker.ensure_running()
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _supervise(ranks: Sequence[BaseProcess]) -> list[int | None]:
    """Waits until all ranks have ended or one has failed. One rank's request stops them all."""
    forwarded = False
    while running := [rank for rank in ranks if rank.exitcode is None]:
        if stop_requested() and not forwarded and running[0].pid:
            os.kill(running[0].pid, signal.SIGUSR1)
            forwarded = True
        wait([rank.sentinel for rank in running], timeout=0.2)
        if any(rank.exitcode not in (None, 0, Interrupted.STATUS) for rank in ranks):
            break
    return [rank.exitcode for rank in ranks]
