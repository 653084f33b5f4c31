"""The optimiser. It works on flat buffers, so clipping and reducing are one operation each."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from stpt.train.config import OptimConfig, ParameterGroup
from stpt.train.groups import Treatment, treatments
from stpt.train.muon import Matrix, muon_step
from stpt.train.ranks import Ranks

_ALIGNMENT = 64  # Elements. Kernels want every parameter to start on an aligned address.


class FlatAdamW(torch.optim.AdamW):
    """Makes the model's trainable parameters and their gradients views of two buffers, in the
    model's order. AdamW sees each stretch of equally treated parameters as one tensor. Muon's
    matrices are kept from it, and have their momentum in the place of its first moment."""

    def __init__(
        self, model: nn.Module, config: OptimConfig, groups: Sequence[ParameterGroup] = ()
    ) -> None:
        treated = treatments(model, config, groups)
        trained = [(p, treated[name]) for name, p in model.named_parameters() if p.requires_grad]
        sizes = [_ALIGNMENT * math.ceil(each.numel() / _ALIGNMENT) for each, _ in trained]
        # The moments are made now, not at the first step, so that a rehearsal meets their memory.
        self.weights, self.gradient, *moments = (
            trained[0][0].new_zeros(sum(sizes)) for _ in range(4)
        )
        self.moments = dict(zip(("exp_avg", "exp_avg_sq"), moments, strict=True))
        places = map(slice, accumulate([0, *sizes]), accumulate(sizes))
        self._matrices: dict[tuple[Treatment, torch.Size], list[Matrix]] = defaultdict(list)
        stretches: dict[Treatment, list[slice]] = defaultdict(list)
        for (parameter, treatment), place in zip(trained, places, strict=True):
            matrix = self._adopt(parameter, place)
            if treatment.by_muon:
                self._matrices[treatment, matrix.weight.shape].append(matrix)
            elif stretches[treatment] and stretches[treatment][-1].stop == place.start:
                stretches[treatment].append(slice(stretches[treatment].pop().start, place.stop))
            else:
                stretches[treatment].append(place)

        self._stretches: dict[Tensor, slice] = {}
        settings: list[dict[str, Any]] = []
        for treatment, own in stretches.items():
            tensors = {nn.Parameter(self.weights[place]): place for place in own}
            settings.append({"params": list(tensors), "peak": treatment.lr, **treatment._asdict()})
            self._stretches.update(tensors.items())
        settings = settings or [{"params": [], "peak": config.lr}]  # All of them may be Muon's.
        super().__init__(settings, config.lr, config.betas, fused=True)
        for tensor, place in self._stretches.items():
            state = {name: moment[place] for name, moment in self.moments.items()}
            self.state[tensor] = {"step": self.gradient.new_zeros(()), **state}
        self.config = config
        self._thawing = [(p, each.frozen_until) for p, each in trained if each.frozen_until]
        self.begin_update(1)

    def _adopt(self, parameter: nn.Parameter, place: slice) -> Matrix:
        """Moves it into the buffers."""
        buffers = self.weights, self.gradient, self.moments["exp_avg"]
        weight, gradient, momentum = (each[place][: parameter.numel()] for each in buffers)
        parameter.data = weight.view_as(parameter).copy_(parameter.data)
        parameter.grad = gradient.view_as(parameter)
        rows = parameter.shape[0] if parameter.dim() else 1
        return Matrix(*(each.view(rows, -1) for each in (weight, gradient, momentum)))

    def begin_update(self, update: int) -> None:
        """Freezes or thaws parameters before the forward pass. `update` counts from 1."""
        self._update = update
        for parameter, frozen_until in self._thawing:
            parameter.requires_grad_(update > frozen_until)
        for group in self.param_groups:
            for tensor in group["params"]:  # AdamW passes over a tensor without a gradient.
                is_frozen = update <= group["frozen_until"]
                tensor.grad = None if is_frozen else self.gradient[self._stretches[tensor]]

    def apply(self, lr: float, ranks: Ranks | None = None) -> Tensor:
        """Steps, unless the gradient is not finite, and clears it. Returns its norm. `lr` is that
        of the parameters that have none of their own."""
        norm, clip = torch.dot(self.gradient, self.gradient).sqrt(), self.config.clip
        # The fused kernel reads these two on the device, so the host need not.
        self.found_inf = (~norm.isfinite()).float()
        self.grad_scale = (norm / clip).clamp(min=1) if clip else None
        for group in self.param_groups:
            group["lr"] = lr * (group["peak"] / self.config.lr)
        self.step()
        scale = torch.ones_like(norm) if self.grad_scale is None else 1 / self.grad_scale
        for (own, _), matrices in self._matrices.items():
            if self._update > own.frozen_until:
                rate = lr * (own.lr / self.config.lr)
                muon_step(
                    matrices, rate, own.weight_decay, scale, norm.isfinite(), ranks or Ranks()
                )
        self.gradient.zero_()
        return norm

    def tensors(self) -> dict[str, Tensor]:
        steps = [self.state[tensor]["step"] for tensor in self._stretches]
        return self.moments | {"step": torch.stack(steps) if steps else torch.zeros(1)}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for name, moment in self.moments.items():
            moment.copy_(tensors[name])
        steps = tensors["step"].expand(len(self._stretches))  # Format 1 had one for them all.
        for tensor, step in zip(self._stretches, steps, strict=True):
            self.state[tensor]["step"].copy_(step)


def learning_rate(config: OptimConfig, update: int, total_updates: int) -> float:
    """`update` counts from 1."""
    if update <= config.warmup:
        return config.lr * update / config.warmup
    if config.schedule == "inverse_sqrt":
        return config.lr * math.sqrt(max(1, config.warmup) / update)
    left = (total_updates - update) / (total_updates - config.warmup)
    return config.final_lr + (config.lr - config.final_lr) * left
