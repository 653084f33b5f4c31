"""One update. Nothing here waits for the device."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from stpt.core.errors import UserError, some
from stpt.models.base import Model
from stpt.nn.device import autocast
from stpt.objectives.batch import Pack
from stpt.train.config import TrainConfig
from stpt.train.loader import Packs
from stpt.train.meter import Meter
from stpt.train.ranks import Ranks
from stpt.train.runtime import Runtime


def accumulate_gradient(
    model: Model, packs: Packs, config: TrainConfig, runtime: Runtime, ranks: Ranks, meter: Meter
) -> None:
    """This rank's part of the gradient, already divided by the counts of all ranks."""
    names = list(config.subtasks.active)
    own = [sum(model.count(name, pack) for key, pack in packs if key == name) for name in names]
    counts = dict(zip(names, ranks.sum(own), strict=True))
    for name, pack in packs:
        with naming_pack(name, pack), runtime.products(config.model.width):
            with autocast(runtime.device, runtime.bf16):
                loss, stats, count = model(**{name: pack})
            divisor = sum(counts.values()) if config.denominator == "shared" else counts[name]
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
def naming_pack(name: str, pack: Pack) -> Iterator[None]:
    batch = f"a {name} pack of {pack.seconds:.0f} s ({some(pack.ids)})"
    try:
        yield
    except torch.OutOfMemoryError:
        raise UserError(
            f"out of memory on {batch}; lower runtime.pack_seconds or runtime.pack_tokens, "
            "which leaves the update's size as it is"
        ) from None
    except RuntimeError as error:
        error.add_note(f"This happened on {batch}.")
        raise
