"""Dropout, and scaling of gradients."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    if not (training and rate):
        return x
    if x.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    # PyTorch's CPU kernel draws one number at a time, on one thread. NumPy's raw bits are several
    # times faster; seeding them from PyTorch leaves torch.manual_seed in charge.
    generator = np.random.SFC64(int(torch.randint(1 << 62, ())))
    draws = generator.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    threshold = min(round(rate * 65536), 65535)
    scale = np.float32(65536 / (65536 - threshold))
    return x * torch.from_numpy((draws >= threshold) * scale).view(x.shape).to(x.dtype)


def scale_gradient(x: Tensor, scale: float) -> Tensor:
    """`x` unchanged, with its gradient multiplied by `scale`."""
    if scale == 1:
        return x
    return x.detach() + scale * (x - x.detach())
