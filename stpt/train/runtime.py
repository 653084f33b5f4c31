"""Precision, compilation and batch sizes: how a run is computed, apart from what it computes."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from stpt.audio.reading import RATE
from stpt.core.errors import UserError
from stpt.core.process import available_cores
from stpt.nn.attention import vet_fused_attention
from stpt.nn.device import has_bf16, onednn_matmuls
from stpt.train.compiling import compile_layers, vet_compilation
from stpt.train.config import RuntimeConfig
from stpt.train.feed import Feed

_CPU_BATCH_TOKENS = 4096
_MAX_WORKERS = 8


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    bf16: bool
    compile: bool
    pack_seconds: float | None
    pack_tokens: int | None
    workers: int
    threads: int

    @classmethod
    def resolve(
        cls, config: RuntimeConfig, device: torch.device, prefer_bf16: bool = False
    ) -> Self:
        """`prefer_bf16` settles `precision: auto` on a CPU."""
        on_gpu = device.type == "cuda"
        if on_gpu and config.precision == "bf16" and not has_bf16(device):
            raise UserError("this GPU has no bf16; set runtime.precision to auto")
        cores = max(1, available_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        workers = min(_MAX_WORKERS, cores - 1) if on_gpu else 0
        workers = workers if config.workers is None else config.workers
        bf16 = config.precision == "bf16"
        if config.precision == "auto":
            bf16 = has_bf16(device) if on_gpu else prefer_bf16
        is_fused = on_gpu and vet_fused_attention(device, bf16)
        is_compiled = config.compile
        if is_compiled is None:
            is_compiled = is_fused and bf16 and vet_compilation(device, bf16)
        return cls(
            device=device,
            bf16=bf16,
            compile=is_compiled,
            pack_seconds=config.pack_seconds,
            pack_tokens=config.pack_tokens or (None if on_gpu else _CPU_BATCH_TOKENS),
            workers=workers,
            threads=config.threads or max(1, min(torch.get_num_threads(), cores - workers)),
        )

    def batch_limit(self, feed: Feed) -> float | None:
        """In the feed's own unit. None: as much as the GPU's memory allows."""
        if features := feed.context.features:
            on_cpu = self.device.type == "cpu" and features.cpu_batch_seconds
            return RATE * (self.pack_seconds or on_cpu) or None
        return self.pack_tokens

    def accelerate(self, model: nn.Module) -> None:
        torch.set_num_threads(self.threads)
        if self.compile:
            compile_layers(model)

    def matmuls(self, width: int) -> AbstractContextManager[object]:
        """The compiler makes its own choice of library."""
        return nullcontext() if self.compile else onednn_matmuls(self.device, width)

    def __str__(self) -> str:
        precision = "bf16" if self.bf16 else "float32"
        return f"{self.device.type}, {precision}, {'compiled' if self.compile else 'eager'}"
