"""Several processes, and processes that die."""

import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import toy
import yaml
from slurm_cluster import wait_until

from stpt.core.errors import Interrupted, UserError
from stpt.objectives.s2p import S2p
from stpt.storage.history import read_history
from stpt.storage.tensors import read_tensors
from stpt.train import launch
from stpt.train.experiment import Experiment
from stpt.train.loader import UpdateFactory, ValidationFactory
from stpt.train.meter import Meter
from stpt.train.optimiser import FlatAdamW
from stpt.train.progress import CHECKPOINT, read_progress
from stpt.train.ranks import Ranks
from stpt.train.runtime import Runtime
from stpt.train.step import accumulate_gradient

pytestmark = pytest.mark.cluster

SPEECH_ENCODER = toy.SPEECH_ENCODER | {"layers": 2, "layerdrop": 0.5}
LAYERDROP = toy.NO_DROPOUT | {"speech_encoder": SPEECH_ENCODER}
RARE = {"s2p": {"seconds": 0.3}}  # Most updates have none of it, and no update has two.


def gradients(specs):
    """For each run: its first gradients, the subtasks of each, and the dev ids that it saw."""
    results, ranks = [], Ranks()
    for spec in specs:
        experiment, runtime = (
            Experiment(spec),
            Runtime.resolve(spec.config.runtime, torch.device("cpu")),
        )
        torch.manual_seed(0)
        model = experiment.build_model()
        optimiser = FlatAdamW(model, spec.config.optim)
        factory = UpdateFactory(experiment.feeds, 5, runtime, ranks.share)
        found, names = [], []
        for batches in factory.build_iter(0):
            accumulate_gradient(model, batches, spec.config, runtime, ranks, Meter())
            ranks.sum_in_place(optimiser.gradient)
            found.append(optimiser.gradient.clone())
            names.append({name for name, _ in batches})
            optimiser.gradient.zero_()
        dev = ValidationFactory(experiment.valid_feeds, runtime, ranks.share).build_iter(0)
        own = [(name, key) for (name, batch), *_ in dev for key in batch.ids]
        results.append((torch.stack(found), names, sorted(sum(ranks.gather(own), []))))  # noqa: RUF017
    return results


def as_rank(rank, specs, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    options = {"rank": rank, "world_size": 2, "timeout": timedelta(seconds=120)}
    dist.init_process_group("gloo", f"file://{folder}/rendezvous", **options)
    torch.save(gradients(specs), folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def forking():
    """New processes that have not run torch, without importing it again each time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["stpt.train.launch", "stpt.train.task"])
    return context


def test_two_processes_give_one_processs_gradients(prepared, in_subwords, tmp_path):
    small = "runtime.pack_seconds=2"
    specs = [
        toy.spec(
            prepared,
            tmp_path,
            toy.STPT | LAYERDROP | {"shared_layerdrop": 0.5},
            toy.JOINT | RARE,
            small,
        ),
        toy.spec(
            prepared, tmp_path, toy.STPT | LAYERDROP, toy.FINE_TUNING, "denominator=per_subtask"
        ),
        toy.spec(in_subwords, tmp_path, toy.STEMM | LAYERDROP, {"mixup": {"seconds": 5}}),
        toy.spec(
            prepared,
            tmp_path,
            toy.S2T | toy.NO_DROPOUT,
            {"s2t": {"seconds": 5, "specaugment": "ss"}},
        ),
    ]
    ranks = [
        multiprocessing.get_context("fork").Process(target=as_rank, args=(r, specs, tmp_path))
        for r in (0, 1)
    ]
    for rank in ranks:
        rank.start()
    expected = gradients(specs)
    for rank in ranks:
        rank.join()
    assert {"s2p" in names for names in expected[0][1]} == {True, False}
    for (found, _, dev), (single, _, whole) in zip(
        torch.load(tmp_path / "1.pt"), expected, strict=True
    ):
        assert ((found - single).norm(dim=1) < 1e-4 * single.norm(dim=1)).all()
        assert dev == whole


def test_killed_at_twenty_moments_a_run_ends_as_if_it_never_was(prepared, tmp_path, forking):
    settings = "max_updates=250 valid_every=7 average.count=3 model.shared_layerdrop=0.2"
    often = f"{settings} runtime.save_minutes=1e-9 runtime.log_every=1"
    whole, killed = (
        toy.spec(prepared, tmp_path / n, overrides=o)
        for n, o in (("whole", settings), ("killed", often))
    )
    rng, torn = random.Random(0), 0

    def is_saving():
        return any(killed.folder.glob(".checkpoint*"))

    def start(spec):
        process, started = forking.Process(target=launch.train, args=(spec,)), time.time()
        process.start()
        wait_until(lambda: any(record["time"] > started for record in read_history(spec.folder)))
        return process

    for number in range(20):
        process = start(killed)
        if number % 2:
            time.sleep(rng.uniform(0, 0.1))
        else:
            deadline = time.monotonic() + 0.3
            while not is_saving() and time.monotonic() < deadline:
                pass
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        torn += is_saving()
    assert torn
    for spec in (whole, killed):
        start(spec).join()
    for name in ("checkpoint.safetensors", "model/model.safetensors"):
        first, second = (read_tensors(spec.folder / name) for spec in (whole, killed))
        torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_a_dead_rank_ends_the_run_which_resumes_on_one_process(prepared, tmp_path):
    spec = toy.spec(prepared, tmp_path / "exp", overrides="max_updates=100000")
    (tmp_path / "train.yaml").write_text(yaml.safe_dump(spec.config.to_dict()))
    options = f"--audio {spec.audio} --text {spec.text} --train train --valid dev --nproc 2".split()
    command = [sys.executable, "-m", "stpt", "train", "exp", "--config", "train.yaml", *options]
    with (tmp_path / "log").open("w") as log:
        run = subprocess.Popen(command, cwd=tmp_path, stderr=log)
    try:
        wait_until((spec.folder / CHECKPOINT).exists)
        children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
        os.kill(int(children[-1]), signal.SIGKILL)
        assert run.wait(60) == 1
    finally:
        run.kill()
    assert "rank 1 died of signal 9" in (tmp_path / "log").read_text()
    length = read_progress(spec.folder).update + 2
    launch.train(toy.spec(prepared, spec.folder, overrides=f"max_updates={length}"))
    assert read_progress(spec.folder).update == length


def test_two_ranks_with_loader_workers_save_and_stop_on_a_signal(prepared, tmp_path, forking):
    spec = toy.spec(
        prepared,
        tmp_path,
        overrides="max_updates=100000 valid_every=100000 runtime.log_every=1 runtime.workers=1",
    )
    run = forking.Process(target=toy.train_in_two_processes, args=(spec,))
    run.start()
    try:
        wait_until(lambda: read_history(tmp_path))
        run.terminate()
        run.join(60)
        assert run.exitcode == Interrupted.STATUS
    finally:
        run.kill()
    assert read_progress(tmp_path).update == read_history(tmp_path)[-1]["update"]


def test_running_out_of_memory_names_the_batch(prepared, tmp_path, monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(S2p, "loss", exhaust)
    with pytest.raises(UserError, match=r"a s2p batch of \d s \(train-\d+.*runtime.pack_seconds"):
        launch.train(toy.spec(prepared, tmp_path))


def test_two_processes_share_muon_and_end_as_one(prepared, tmp_path):
    subtasks, found = {"s2t": {"seconds": 5}}, []
    for processes in (1, 2):
        model, settings = toy.S2T | toy.NO_DROPOUT, "optim.muon_lr=0.01 optim.lr=1e-9"
        spec = toy.spec(prepared, tmp_path / str(processes), model, subtasks, settings, valid=[])
        launch.train(spec, processes=processes)
        found.append(read_tensors(spec.folder / "model/model.safetensors"))
    torch.testing.assert_close(*found, atol=2e-4, rtol=0)
