"""What the processes of one run say to each other."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from stpt.train.feed import Share


class Ranks:
    """Host values travel over their own CPU group, so agreeing never waits for a GPU."""

    def __init__(self) -> None:
        self.many = dist.is_initialized()
        self.share = Share(dist.get_rank(), dist.get_world_size()) if self.many else Share()
        self.is_first = self.share.rank == 0
        self._host: Any = dist.new_group(backend="gloo") if self.many else None

    def sum(self, values: Sequence[float]) -> list[float]:
        if not self.many:
            return list(values)
        totals = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(totals, group=self._host)
        return totals.tolist()

    def sum_in_place(self, tensor: Tensor) -> None:
        if self.many:
            dist.all_reduce(tensor)

    def gather[T](self, value: T) -> list[T]:
        if not self.many:
            return [value]
        values: list[Any] = [None] * self.share.world
        dist.all_gather_object(values, value, group=self._host)
        return values
