"""Whether a CPU trains a model faster in bf16."""

import math
import platform
import time
from itertools import product

import filelock
import torch

from stpt.components.config import SpeechModelConfig
from stpt.components.layer import LayerConfig
from stpt.components.transformer import TransformerLayer
from stpt.core.digests import digest
from stpt.core.files import cache_folder, read_json, write_json
from stpt.nn.device import autocast, cpu_has_bf16, onednn_matmuls
from stpt.nn.packed import Layout
from stpt.train.experiment import Experiment
from stpt.train.ranks import Ranks

_NARROWEST = 128
"""A narrower model's time goes to everything but its matrix products."""
_LEAST_GAIN = 1.2
_TRIALS, _UTTERANCES, _FRAMES = 4, 8, 75


def prefers_bf16(experiment: Experiment, ranks: Ranks) -> bool:
    """Tried once for each run, so that resuming it does not change its arithmetic."""
    config, progress = experiment.config, experiment.progress
    shape: LayerConfig = config.model
    if isinstance(shape, SpeechModelConfig) and shape.speech_width > shape.width:
        shape = shape.encoder_config.shape(shape)
    is_possible = (
        config.runtime.precision == "auto" and shape.width >= _NARROWEST and cpu_has_bf16()
    )
    is_faster = progress.bf16_is_faster
    if is_possible and is_faster is None:
        is_faster = _remembered_gain(shape) > _LEAST_GAIN
    agreed = all(ranks.gather(is_possible and is_faster))
    if is_possible:
        progress.bf16_is_faster = agreed
    return agreed


def _remembered_gain(shape: LayerConfig) -> float:
    """Runs that are compared must not differ by the luck of a timing."""
    name = digest(platform.node(), torch.__version__, shape.width, shape.heads, shape.ffn)
    path = cache_folder("bf16") / f"{name}.json"
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write_json(path, {"gain": bf16_gain(shape)})
        return read_json(path)["gain"]


def bf16_gain(shape: LayerConfig) -> float:
    """How many times as fast one layer trains. Each trial has new lengths, as each batch has, so
    the cost of building kernels for them counts."""
    cpu, seconds = torch.device("cpu"), {False: math.inf, True: math.inf}
    with torch.random.fork_rng(devices=[]):
        layer = TransformerLayer(shape)
        for trial, bf16 in product(range(_TRIALS), seconds):
            layout = Layout.of([_FRAMES + trial + 3 * number for number in range(_UTTERANCES)])
            x, started = torch.randn(layout.rows, shape.width), time.perf_counter()
            with onednn_matmuls(cpu, shape.width):
                with autocast(cpu, bf16):
                    loss = layer(x.requires_grad_(), layout).sum()
                loss.backward()
            seconds[bf16] = min(seconds[bf16], time.perf_counter() - started)
    return seconds[False] / seconds[True]
