"""What each workload trains: the published sizes, scaled down in proportion on a CPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.synthetic import READ_SPEECH, SyntheticDump


class Workload(NamedTuple):
    prepare: Callable[[Path, float], tuple[dict[str, Any], dict[str, Any]]]
    """Writes the data for a scale; returns the training configuration and the sets."""
    cpu_scale: float
    gflop_per_audio_second: float


_UPDATES_OF_DATA = 6


def _stpt(root: Path, scale: float) -> tuple[dict[str, Any], dict[str, Any]]:
    data = SyntheticDump(root, 10_000, "phonemes")
    data.add_speech("train", READ_SPEECH, _UPDATES_OF_DATA * 656 * scale)
    data.add_sentences("text", 5000)
    config = {
        "model": {"method": "stpt", "heads": 12},
        "subtasks": {
            "ssl": {"seconds": 656 * scale, "min_seconds": 0},
            "s2p": {"seconds": 47 * scale},
            "s2t": {"seconds": 47 * scale},
            "t2t": {"tokens": round(6144 * scale), "noise": "bart", "corpora": "text_only"},
        },
        "optim": {"weight_decay": 0.01},
    }
    return config, {"train": ["train"], "text_only": ["text"]}


WORKLOADS = {"stpt": Workload(_stpt, 1 / 16, 58)}
