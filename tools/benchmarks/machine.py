"""What every measurement needs from the machine."""

import logging
import platform
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import Any

import torch

from benchmarks.cost import peak_gb
from stpt.core.process import tune_process
from stpt.nn.device import onednn_matmuls


def _prepare_process() -> None:
    tune_process()
    logging.disable(logging.WARNING)  # ESPnet's search would be slowed by its own warnings.


def isolated[T](function: Callable[..., T], *arguments: Any) -> T:
    """Runs in a new process, so that peak memory is its own. Peers get stpt's tuning too."""
    tune_process()
    with ProcessPoolExecutor(1, get_context("spawn"), _prepare_process) as pool:
        return pool.submit(function, *arguments).result()


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    return f"{platform.machine()} CPU, {torch.get_num_threads()} threads, torch {torch.__version__}"


def peak_memory(device: torch.device) -> float:
    """In GB."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e9
    return peak_gb()


def matrix_rate(device: torch.device, bf16: bool) -> float:
    """GFLOP/s in a large product, in the workload's precision."""
    size, repeats = (8192, 20) if device.type == "cuda" else (2048, 5)
    dtype = torch.bfloat16 if bf16 else torch.float32
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    with onednn_matmuls(device):
        product, seconds = matrix @ matrix, []
        for _ in range(3):
            started = now(device)
            for _ in range(repeats):
                torch.mm(matrix, matrix, out=product)
            seconds.append(now(device) - started)
    return 2 * size**3 * repeats / min(seconds) / 1e9


def at_best_settings(
    speed: Callable[[int], float], sizes: Sequence[int], device: torch.device, narrow: bool
) -> dict[str, float]:
    """With stpt's choice of matrix library. A `narrow` model may not repay it, so on a CPU it is
    also tried without."""
    with onednn_matmuls(device):
        best = _at_best_size(speed, sizes, device)
    if narrow and device.type == "cpu":
        best = max(best, _at_best_size(speed, sizes, device))
    keys = ("audio_seconds_per_second", "batch_seconds", "peak_memory_gb")
    return dict(zip(keys, best, strict=True))


def _at_best_size(
    speed: Callable[[int], float], sizes: Sequence[int], device: torch.device
) -> tuple[float, int, float]:
    """Tries rising `sizes`, until one is slower than the last or does not fit."""
    results = []
    with suppress(torch.OutOfMemoryError):
        for size in sizes:
            results.append((speed(size), size, peak_memory(device)))
            if results[-1] != max(results):
                break
    return max(results)


def summarise(
    device: torch.device, gflop: float, ours: dict[str, Any], peers: dict[str, dict[str, Any]]
) -> dict[str, Any]:
    """`gflop` is the workload's matrix operations for one second of audio."""
    speed, rate = ours["audio_seconds_per_second"], isolated(matrix_rate, device, ours["bf16"])
    result = {"device": describe(device), **ours, "matrix_gflops": rate}
    result["share_of_matrix_rate"] = speed * gflop / rate
    if peers:
        result["peers"] = {name: p["audio_seconds_per_second"] for name, p in peers.items()}
        result["times_the_fastest_peer"] = speed / max(result["peers"].values())
        result["peer_details"] = peers
    return result
