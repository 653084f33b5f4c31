"""Choosing a device and its precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch

from stpt.core.errors import UserError

_WIDE = 256
"""oneDNN compiles a kernel for each shape, which a narrower model's products do not repay."""


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """By default, a GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (number or "0").isdecimal():
        raise UserError(f"unknown device '{name}'; use cpu, cuda or cuda:N")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise UserError(f"PyTorch finds no GPU {name}; use the CPU (--ngpu 0, --device cpu)")
    return torch.device(name)


def has_bf16(device: torch.device) -> bool:
    """Ampere and later cards; they also have flash attention."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def cpu_has_bf16() -> bool:
    """With AVX512-BF16 or AMX. Other processors emulate it, ten times as slowly."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def autocast(device: torch.device, bf16: bool) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16) if bf16 else nullcontext()


def onednn_matmuls(device: torch.device, width: int = _WIDE) -> AbstractContextManager[object]:
    """On AMD's AVX-512 cores, oneDNN multiplies float32 twice as fast as MKL. PyTorch calls it
    only when it is allowed to round to bf16, so that is allowed where oneDNN is seen not to."""
    is_worthwhile = device.type == "cpu" and width >= _WIDE and _onednn_keeps_float32()
    return _through_onednn() if is_worthwhile else nullcontext()


@contextmanager
def _through_onednn() -> Iterator[None]:
    settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, settings.fp32_precision = settings.fp32_precision, "bf16"
    try:
        yield
    finally:
        settings.fp32_precision = before


@cache
def _onednn_keeps_float32() -> bool:
    matrix = torch.randn(512, 512, generator=torch.Generator().manual_seed(0))
    with torch.autocast("cpu", enabled=False), _through_onednn():
        return torch.equal(matrix @ torch.eye(len(matrix)), matrix)
