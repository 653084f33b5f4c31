"""Opens synthetic indexes of 10 million segments and 40 million sentences with the real loader."""

import multiprocessing
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.machine import isolated
from benchmarks.synthetic import LANGUAGE, READ_SPEECH, SyntheticDump
from stpt.audio.reading import RATE
from stpt.storage.dump import token_dir
from stpt.storage.index import ROW, ROWS
from stpt.storage.store import StoreWriter
from stpt.train.config import TrainConfig
from stpt.train.experiment import Experiment
from stpt.train.feed import Share
from stpt.train.job import TrainingJob
from stpt.train.loader import UpdateFactory
from stpt.train.runtime import Runtime

_SEGMENTS, _SENTENCES, _SEGMENT_SECONDS = 10_000_000, 40_000_000, 21.6
_SETTINGS = {
    "model": {"method": "stpt"},
    "subtasks": {
        "ssl": {"seconds": 656},
        "s2t": {"seconds": 47},
        "t2t": {"tokens": 6144, "noise": "bart"},
    },
    "max_updates": 800_000,
    "runtime": {"workers": 1, "compile": True, "pack_seconds": 700},
}


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="stpt-benchmark-") as root:
        spec = _write_indexes(Path(root))
        return {
            "workload": "scale",
            "hours": _SEGMENTS * _SEGMENT_SECONDS / 3600,
            "sentences": _SENTENCES,
            **{f"update {n}": isolated(_first_batch, spec, n) for n in (0, 500_000)},
        }


def _write_indexes(root: Path) -> TrainingJob:
    """Every segment is a stretch of one file, and the token files are sparse."""
    data, rng = SyntheticDump(root, 10_000, "phonemes"), np.random.default_rng(0)
    data.add_speech("train", READ_SPEECH, 200)
    data.add_speech("unlabelled", replace(READ_SPEECH, draw_seconds=lambda _: 40), 0, count=1)
    data.add_sentences("text", 1)

    rows = np.repeat(np.fromfile(data.dump.audio / "unlabelled" / ROWS, ROW), _SEGMENTS)
    rows["samples"] = RATE * rng.uniform(4, 2 * _SEGMENT_SECONDS - 4, _SEGMENTS)
    rows.tofile(data.dump.audio / "unlabelled" / ROWS)
    with StoreWriter(data.dump.audio / "unlabelled" / "ids", "uint8") as ids:
        ids.extend_flat(np.full(_SEGMENTS, ord("u")), np.ones(_SEGMENTS, int))
    subwords = np.clip(rng.lognormal(np.log(20), 0.6, _SENTENCES), 3, 120).astype(np.int64)
    tokens = token_dir(data.dump.text, "text")
    for store, lengths in (("source", 3 * subwords), (f"target.{LANGUAGE}", subwords)):
        np.cumsum(lengths).tofile(tokens / f"{store}.ends")
        os.truncate(tokens / f"{store}.uint16", 2 * lengths.sum())
    folders = {name: root / name for name in ("folder", "audio", "text")}
    sets = {"train": ["train"], "unlabelled": ["unlabelled"], "text_only": ["text"]}
    return TrainingJob(config=TrainConfig.check(_SETTINGS, "scale"), **folders, **sets)


def _first_batch(spec: TrainingJob, update: int) -> dict[str, float]:
    """From opening the experiment, imports apart."""
    started = time.perf_counter()
    experiment = Experiment(spec)
    runtime = Runtime.resolve(spec.config.runtime, torch.device("cpu"))
    factory = UpdateFactory(experiment.feeds, experiment.total_updates, runtime, Share())
    factory.plan_batches(lambda feed: feed.objective.budget)
    updates = factory.build_iter(update)
    next(updates)
    seconds = time.perf_counter() - started
    (worker,) = multiprocessing.active_children()
    lines = Path(f"/proc/{worker.pid}/smaps_rollup").read_text().splitlines()
    private = sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty"))
    updates.close()
    return {"seconds_to_first_batch": seconds, "private_gb_of_a_worker": private * 1024 / 1e9}
