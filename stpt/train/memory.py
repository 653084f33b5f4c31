"""Fits batches to the GPU's memory, and tries the largest before the run starts."""

from typing import Any

import torch
from torch import Tensor

from stpt.components.model import Model
from stpt.nn.device import autocast
from stpt.nn.transfer import TensorBuffer
from stpt.train.feed import Feed
from stpt.train.runtime import Runtime
from stpt.train.step import naming_batch

_USABLE_SHARE = 0.5
"""Of the memory left after the weights. The rest is for padding and for the backward pass."""
_BYTES_PER_PARAMETER = 18
"""The weight, its bf16 copy, its gradient and Adam's two moments."""


def fit_batch_limit(model: Model, feed: Feed, runtime: Runtime, memory: int) -> float:
    """The largest batch, in the feed's own unit, that trains within `memory` bytes."""
    own = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}

    def saved_bytes(copies: int) -> int:
        """What autograd keeps for the backward pass: a little more than compiled layers do."""
        storages = {}

        def note(tensor: Tensor) -> Any:
            storage = tensor.untyped_storage()
            storages[storage.data_ptr()] = 0 if storage.data_ptr() in own else storage.nbytes()
            return tensor.detach()

        batch = TensorBuffer(feed.heaviest(copies)).to(runtime.device)
        hooks = torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor)
        with naming_batch(feed.name, batch), hooks, autocast(runtime.device, runtime.bf16):
            model(**{feed.name: batch})
        return sum(storages.values())

    model.train()
    per_item = saved_bytes(2) - saved_bytes(1)  # The difference leaves out copies of weights.
    free = memory - _BYTES_PER_PARAMETER * sum(p.numel() for p in model.parameters())
    return feed.largest_size * max(1, _USABLE_SHARE * free / max(1, per_item))


def rehearse(model: Model, feed: Feed, runtime: Runtime, limit: float) -> None:
    """Runs a full batch of the longest item, and leaves a gradient to be cleared."""
    batch = TensorBuffer(feed.heaviest(feed.most_copies(limit))).to(runtime.device)
    model.train()
    with naming_batch(feed.name, batch):
        with autocast(runtime.device, runtime.bf16):
            loss = model(**{feed.name: batch})[0]
        if loss.requires_grad:
            loss.backward()
