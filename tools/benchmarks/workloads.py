"""What each workload trains: the published sizes, scaled down in proportion on a CPU."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.synthetic import READ_SPEECH, TALKS, SyntheticDump
from stpt.components.wav2vec_encoder import WAV2VEC2_BASE


class Workload(NamedTuple):
    prepare: Callable[[Path, float], tuple[dict[str, Any], dict[str, Any]]]
    """Writes the data for a scale; returns the training configuration and the sets."""
    cpu_scale: float
    gflop_per_audio_second: float
    peer_batch_seconds: dict[str, tuple[int, ...]]
    """The batch sizes that each peer is tried with."""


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


def _stemm(root: Path, scale: float) -> tuple[dict[str, Any], dict[str, Any]]:
    data = SyntheticDump(root, 10_000, "subwords")
    data.add_speech("train", TALKS, _UPDATES_OF_DATA * 1000 * scale)
    # No LayerDrop, so that every update does the same work.
    model = {"method": "stemm", "speech_encoder": WAV2VEC2_BASE.to_dict() | {"layerdrop": 0}}
    config = {"model": model, "subtasks": {"mixup": {"seconds": 1000 * scale}}}
    return config, {"train": ["train"]}


def _s2t(root: Path, scale: float) -> tuple[dict[str, Any], dict[str, Any]]:
    data = SyntheticDump(root, 8000, "none")
    data.add_speech("train", TALKS, _UPDATES_OF_DATA * 3200 * scale, features=True)
    subtask = {"seconds": 3200 * scale, "specaugment": "lb", "label_smoothing": 0.1}
    config = {"model": {"method": "s2t"}, "subtasks": {"s2t": subtask}, "optim": {"clip": 10}}
    return config, {"train": ["train"]}


WORKLOADS = {
    "stpt": Workload(_stpt, 1 / 16, 58, {"cpu": (15, 45), "cuda": (100, 200, 400, 700)}),
    "stemm": Workload(_stemm, 1 / 25, 50, {"cpu": (10, 25), "cuda": (125, 250, 500, 1000)}),
    "s2t": Workload(_s2t, 1 / 32, 3.3, {"cpu": (12, 25, 50), "cuda": (400, 800, 1600, 3200)}),
}
