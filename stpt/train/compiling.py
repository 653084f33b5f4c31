"""Compiling layers, on a card where that has first been seen to work."""

import logging
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from stpt.components.layer import LayerConfig
from stpt.components.model import Model
from stpt.components.transformer import TransformerLayer
from stpt.nn.compilable import Compilable
from stpt.nn.device import autocast
from stpt.nn.packed import Layout, LayoutShape
from stpt.nn.transfer import TensorBuffer

log = logging.getLogger(__name__)

_VARIANTS_OF_A_GRAPH = 64
"""Each subtask gives a layer its own shapes, and SSL calls it with and without gradients."""
_OPTIONS: dict[str, Any] = {"fullgraph": True, "dynamic": False}
_TRIAL_LAYER = LayerConfig(width=128, heads=2, ffn=128, dropout=0, attention_dropout=0)


def compile_layers(model: nn.Module) -> None:
    """In place: keys stay the same, and equal layers share their code."""
    torch._dynamo.config.recompile_limit = _VARIANTS_OF_A_GRAPH
    for module in model.modules():
        if isinstance(module, Compilable):
            module.compile(**_OPTIONS)
    if isinstance(model, Model):
        model.compiler = cache(partial(torch.compile, **_OPTIONS))


def stop_compiling(error: Exception) -> None:
    _warn(error)
    torch.compiler.set_stance("force_eager")


@cache
def vet_compilation(device: torch.device, bf16: bool) -> bool:
    """Whether a compiled layer on `device` agrees with the plain one in float32 on the CPU."""
    with torch.random.fork_rng(devices=[]):
        layer, x = TransformerLayer(_TRIAL_LAYER, causal=True, cross=True), torch.randn(128, 128)
    layouts = [Layout.of(each, LayoutShape(len(x), 4, 70)) for each in ([70, 1, 33], [2, 61, 41])]

    def run(device: torch.device, bf16: bool) -> Tensor:
        inputs, (own, other) = (
            x.to(device, copy=True).requires_grad_(),
            TensorBuffer(layouts).to(device),
        )
        with autocast(device, bf16):
            change = layer.to(device)(inputs, own, memory=(inputs.flip(0), other)) - inputs
        real = change[own.real]
        gradient = torch.autograd.grad(real.square().sum(), inputs)[0]
        return torch.cat([real.detach(), gradient]).cpu()

    plain = run(torch.device("cpu"), bf16=False)
    compile_layers(layer)
    try:
        if not (run(device, bf16) - plain).norm() < 0.05 * plain.norm():
            raise RuntimeError("it gives other results")
    except RuntimeError as error:
        _warn(error)
        return False
    return True


def _warn(error: Exception) -> None:
    log.warning("training without compilation: %s", str(error).strip().splitlines()[0])
