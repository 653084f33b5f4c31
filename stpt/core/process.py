"""This process's cores and memory allocator."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Only for stpt's own processes, not a library user's; and before NumPy is imported."""
    # NumPy's products here are small, and its idle threads would spin on PyTorch's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collections take a quarter of the time of importing torch, or of listing a large corpus.
    gc.set_threshold(200_000)
    if platform.libc_ver()[0] == "glibc":
        # It would hand each large tensor back to the kernel, and fault the next one in anew.
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)


def available_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none.
    return len(affinity(0)) if affinity else os.cpu_count() or 1
