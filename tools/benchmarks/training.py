"""Times `stpt train`'s own code, and peers on the very same examples."""

import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.machine import at_best_settings, isolated, now, peak_memory, summarise
from benchmarks.workloads import WORKLOADS
from stpt.nn.device import autocast, has_bf16
from stpt.objectives.batch import Example
from stpt.storage.history import read_history
from stpt.storage.sampling import batch_by_size
from stpt.train import launch
from stpt.train.config import TrainConfig
from stpt.train.experiment import Experiment
from stpt.train.feed import Share
from stpt.train.job import TrainingJob
from stpt.train.progress import read_progress

PEERS = {"stpt": ["padded"], "stemm": ["padded"], "s2t": ["transformers", "espnet"]}


def measure(
    name: str, device: torch.device, peers: bool, updates: int | None, overrides: list[str]
) -> dict[str, Any]:
    workload, on_gpu = WORKLOADS[name], device.type == "cuda"
    warm_up, updates = (10, updates or 30) if on_gpu else (1, updates or 4)
    with tempfile.TemporaryDirectory(prefix="stpt-benchmark-") as root:
        settings, sets = workload.prepare(Path(root), 1 if on_gpu else workload.cpu_scale)
        total = warm_up + updates
        settings |= {"max_updates": total, "valid_every": total, "runtime": {"log_every": warm_up}}
        folders = {name: Path(root, name) for name in ("folder", "audio", "text")}
        spec = TrainingJob(config=TrainConfig.load(None, overrides, settings), **folders, **sets)
        ours = isolated(_time_ours, spec, device)
        timed, sizes = range(warm_up, total), workload.peer_batch_seconds[device.type]
        theirs = {
            peer: isolated(_time_peer, f"{peer} {name}", spec, timed, sizes, device, ours["bf16"])
            for peer in PEERS[name] * peers
        }
    return {"workload": name} | summarise(device, workload.gflop_per_audio_second, ours, theirs)


def _time_ours(spec: TrainingJob, device: torch.device) -> dict[str, float]:
    started = time.time()
    launch.train(spec, gpus=int(device.type == "cuda"))
    history = read_history(spec.folder)
    seconds = audio = waited = 0.0
    for before, record in pairwise(history):
        elapsed = (record["update"] - before["update"]) * record["seconds_per_update"]
        seconds, audio = seconds + elapsed, audio + elapsed * record["audio_seconds_per_second"]
        waited += elapsed * record["share_waiting_for_data"]
    progress, precision = read_progress(spec.folder), spec.config.runtime.precision
    is_faster = has_bf16(device) or bool(progress and progress.bf16_is_faster)
    return {
        "bf16": precision == "bf16" or (precision == "auto" and is_faster),
        "audio_seconds_per_second": audio / seconds,
        "share_waiting_for_data": waited / seconds,
        "warm_up_seconds": history[0]["time"] - started,
        "peak_memory_gb": peak_memory(device),
    }


def _time_peer(
    name: str,
    spec: TrainingJob,
    updates: range,
    sizes: tuple[int, ...],
    device: torch.device,
    bf16: bool,
) -> dict[str, float]:
    """In stpt's precision, at its best batch size. Batches are sorted, and held on the device."""
    from benchmarks.peers import MODELS, pad

    feeds = Experiment(spec).feeds
    examples = {
        subtask: [each for update in updates for each in feed.examples(update, Share())]
        for subtask, feed in feeds.items()
    }
    audio = sum(example.seconds for own in examples.values() for example in own)
    model = MODELS[name]().to(device).train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def update(batches: list[tuple[str, dict[str, torch.Tensor]]]) -> None:
        for subtask, batch in batches:
            with autocast(device, bf16):
                loss = getattr(model, subtask)(batch)
            (loss / 1000).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimiser.step()
        optimiser.zero_grad()

    def speed(size: int) -> float:
        batches = [
            (subtask, pad([own[item] for item in group], device))
            for subtask, own in examples.items()
            for group in batch_by_size(np.array(list(map(_seconds, own))), size)
        ]
        # A GPU library plans each new shape once; a long run would have met them all.
        update(batches if device.type == "cuda" else batches[-1:])
        started = now(device)
        for number in range(len(updates)):
            update(batches[number :: len(updates)])
        return audio / (now(device) - started)

    return at_best_settings(speed, sizes, device, narrow=name.endswith("s2t"))


def _seconds(example: Example) -> float:
    """A sentence takes the room of the speech with as many frames as it has tokens."""
    return example.seconds or example.footprint.source / 50
