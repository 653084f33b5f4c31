"""One update. Nothing here waits for the device."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from stpt.components.model import Model
from stpt.core.errors import UserError, some
from stpt.nn.device import autocast
from stpt.objectives.batch import Batch
from stpt.train.config import TrainConfig
from stpt.train.loader import Batches
from stpt.train.meter import Meter
from stpt.train.ranks import Ranks
from stpt.train.runtime import Runtime


def accumulate_gradient(
    model: Model,
    batches: Batches,
    config: TrainConfig,
    runtime: Runtime,
    ranks: Ranks,
    meter: Meter,
) -> None:
    """This rank's part of the gradient, already divided by the counts of all ranks."""
    names = list(config.subtasks.active)
    own = [
        sum(batch.objective.count(batch) for key, batch in batches if key == name) for name in names
    ]
    counts = dict(zip(names, ranks.sum(own), strict=True))
    for name, batch in batches:
        with naming_batch(name, batch), runtime.matmuls(config.model.width):
            with autocast(runtime.device, runtime.bf16):
                loss, stats, count = model(**{name: batch})
            divisor = sum(counts.values()) if config.denominator == "shared" else counts[name]
            if loss.requires_grad:  # All that a subtask trains may be frozen for now.
                (loss / max(1, divisor)).backward()
        meter.add(stats, count)


def seed_dropout(device: torch.device, *keys: int) -> None:
    seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def gradient_stats(norm: Tensor) -> dict[str, Tensor]:
    return {"grad_norm": norm.nan_to_num(0, 0), "skipped": (~norm.isfinite()).float()}


@contextmanager
def naming_batch(name: str, batch: Batch) -> Iterator[None]:
    words = f"a {name} batch of {batch.seconds:.0f} s ({some(batch.ids)})"
    try:
        yield
    except torch.OutOfMemoryError:
        raise UserError(
            f"out of memory on {words}; lower runtime.pack_seconds or runtime.pack_tokens, "
            "which leaves the update's size as it is"
        ) from None
    except RuntimeError as error:
        error.add_note(f"This happened on {words}.")
        raise
