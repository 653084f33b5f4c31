"""Collects another toolkit's tensors under our names, and notices any that are left over."""

import re
from pathlib import Path

import torch
from torch import Tensor

from stpt.core.errors import UserError, some
from stpt.methods.folder import Weights

FAIRSEQ_LAYER = {
    "attention": "self_attn",
    "attention_norm": "self_attn_layer_norm",
    "cross_attention": "encoder_attn",
    "cross_attention_norm": "encoder_attn_layer_norm",
    "expand": "fc1",
    "contract": "fc2",
    "ffn_norm": "final_layer_norm",
}


class Renamer:
    def __init__(self, theirs: Weights, origin: Path | str) -> None:
        self.theirs, self.origin = theirs, origin
        self.ours: Weights = {}
        self._taken: set[str] = set()

    def has(self, prefix: str) -> bool:
        return any(key == prefix or key.startswith(f"{prefix}.") for key in self.theirs)

    def count(self, prefix: str) -> int:
        """How many numbered modules there are under `prefix`."""
        pattern = re.compile(rf"{re.escape(prefix)}\.(\d+)\.")
        return len({match[1] for key in self.theirs if (match := pattern.match(key))})

    def take(self, key: str) -> Tensor:
        if key not in self.theirs:
            raise UserError(f"{self.origin} has no tensor {key}; stpt cannot import this variant")
        self._taken.add(key)
        return self.theirs[key].float().clone(memory_format=torch.contiguous_format)

    def tensor(self, ours: str, theirs: str) -> None:
        self.ours[ours] = self.take(theirs)

    def module(self, ours: str, *theirs: str) -> None:
        """A weight and perhaps a bias. Several modules are stacked into one."""
        for kind in ("weight", "bias"):
            if kind == "weight" or f"{theirs[0]}.bias" in self.theirs:
                self.ours[f"{ours}.{kind}"] = torch.cat([self.take(f"{t}.{kind}") for t in theirs])

    def stack(
        self, ours: str, layers: str, norm: str, names: dict[str, str] = FAIRSEQ_LAYER
    ) -> None:
        self.module(f"{ours}.norm", norm)
        for depth in range(self.count(layers)):
            for own_name, their_name in names.items():
                own, their = f"{ours}.layers.{depth}.{own_name}", f"{layers}.{depth}.{their_name}"
                if own_name == "attention":
                    self._attention(own, their, ["qkv"])
                elif own_name == "cross_attention" and self.has(their):
                    self._attention(own, their, ["q", "kv"])
                elif self.has(their):
                    self.module(own, their)

    def _attention(self, ours: str, theirs: str, fused: list[str]) -> None:
        self.module(f"{ours}.out", f"{theirs}.out_proj")
        for name in fused:
            self.module(f"{ours}.{name}", *(f"{theirs}.{part}_proj" for part in name))

    def finish(self, ignored: str) -> Weights:
        """A tensor that was not taken must match `ignored`, or be a copy of one that was."""
        taken = [self.theirs[key] for key in self._taken]
        left = [
            key
            for key, tensor in self.theirs.items()
            if key not in self._taken
            and not re.search(ignored, key)
            and not any(t.shape == tensor.shape and torch.equal(t, tensor) for t in taken)
        ]
        if left:
            raise UserError(f"{self.origin} has {some(left)}; stpt cannot import this variant")
        return self.ours
