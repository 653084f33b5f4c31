"""Absolute and rotary positions."""

import math

import torch
from torch import Tensor


def _angles(position: Tensor, count: int, spread: int) -> Tensor:
    steps = torch.arange(count, device=position.device, dtype=torch.float32)
    return position[..., None] * torch.exp(steps * (-math.log(10_000) / spread))


def sinusoids(position: Tensor, width: int) -> Tensor:
    angles = _angles(position, width // 2, max(1, width // 2 - 1))
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def rotate(x: Tensor, position: Tensor) -> Tensor:
    """Turns the queries or keys `x` [rows, heads, head width] by their positions, so that their
    products depend on how far apart they are (Su et al., 2021, arXiv 2104.09864)."""
    half = x.shape[-1] // 2
    angles = _angles(position[:, None], half, half)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)
