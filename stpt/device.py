"""Choosing a device and its precision."""

from contextlib import AbstractContextManager, nullcontext

import torch

from stpt.errors import UserError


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


def autocast(device: torch.device, bf16: bool) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16) if bf16 else nullcontext()
