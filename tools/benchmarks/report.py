"""Runs a workload and describes the result."""

import platform
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.workloads import WORKLOADS
from stpt.config.train import TrainConfig
from stpt.device import has_bf16
from stpt.train import launch
from stpt.train.history import read_history
from stpt.train.spec import RunSpec


def measure(
    name: str, device: torch.device, updates: int | None, overrides: list[str]
) -> dict[str, Any]:
    workload, on_gpu = WORKLOADS[name], device.type == "cuda"
    warm_up = 10 if on_gpu else 1
    with tempfile.TemporaryDirectory(prefix="stpt-benchmark-") as folder:
        root = Path(folder)
        settings, sets = workload.prepare(root, 1 if on_gpu else workload.cpu_scale)
        total = warm_up + (updates or (50 if on_gpu else 5))
        settings |= {"max_updates": total, "valid_every": total, "runtime": {"log_every": warm_up}}
        config = TrainConfig.load(None, overrides, settings)
        folders = {name: root / name for name in ("folder", "audio", "text")}
        launch.train(RunSpec(config=config, **folders, **sets), gpus=int(on_gpu))
        first, *timed = read_history(root / "folder")
    steps = [b["update"] - a["update"] for a, b in zip([first, *timed], timed, strict=False)]
    seconds = [n * record["seconds_per_update"] for n, record in zip(steps, timed, strict=True)]
    audio = sum(s * r["audio_seconds_per_second"] for s, r in zip(seconds, timed, strict=True))
    speed, memory = audio / sum(seconds), peak_memory(device)
    rate = matrix_rate(device)
    return {
        "workload": name,
        "device": describe(device),
        "audio_seconds_per_second": speed,
        "warm_up_seconds": first["update"] * first["seconds_per_update"],
        "peak_memory_gb": memory,
        "matrix_gflops": rate,
        "share_of_matrix_rate": speed * workload.gflop_per_audio_second / rate,
    }


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    return f"{platform.machine()} CPU, {torch.get_num_threads()} threads, torch {torch.__version__}"


def peak_memory(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e9
    unit = 1 if platform.system() == "Darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def matrix_rate(device: torch.device) -> float:
    """GFLOP/s in a large product, in the precision that training uses."""
    size, repeats = (8192, 20) if device.type == "cuda" else (2048, 5)
    dtype = torch.bfloat16 if has_bf16(device) else torch.float32
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    (matrix @ matrix)[0, 0].item()
    started = time.perf_counter()
    for _ in range(repeats):
        product = matrix @ matrix
    product[0, 0].item()
    return 2 * size**3 * repeats / (time.perf_counter() - started) / 1e9


def as_text(result: dict[str, Any], indent: str = "") -> str:
    lines = []
    for key, value in result.items():
        if isinstance(value, dict):
            lines += [f"{indent}{key}", as_text(value, indent + "  ")]
        else:
            shown = f"{value:.4g}" if isinstance(value, float) else value
            lines.append(f"{indent + key.replace('_', ' '):<34}{shown}")
    return "\n".join(lines)
