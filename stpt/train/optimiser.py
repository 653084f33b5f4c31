"""AdamW over one flat buffer: clipping, reducing and stepping are one operation each."""

import math

import torch
from torch import Tensor, nn

from stpt.train.config import OptimConfig

_ALIGNMENT = 64  # Elements. Kernels want every parameter to start on an aligned address.


class FlatAdamW(torch.optim.AdamW):
    """Makes the model's trainable parameters and their gradients views of two buffers."""

    def __init__(self, model: nn.Module, config: OptimConfig) -> None:
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        sizes = [_ALIGNMENT * math.ceil(each.numel() / _ALIGNMENT) for each in parameters]
        self.weights = nn.Parameter(parameters[0].new_zeros(sum(sizes)))
        self.gradient = self.weights.grad = torch.zeros_like(self.weights)
        places = zip(self.weights.data.split(sizes), self.gradient.split(sizes), strict=True)
        for parameter, (weights, gradient) in zip(parameters, places, strict=True):
            size = parameter.numel()
            parameter.data = weights[:size].view_as(parameter).copy_(parameter.data)
            parameter.grad = gradient[:size].view_as(parameter)
        super().__init__(
            [self.weights], config.lr, config.betas, weight_decay=config.weight_decay, fused=True
        )
        self.clip = config.clip
        # Made now, not at the first step, so that a rehearsal meets their memory.
        moments = {name: torch.zeros_like(self.gradient) for name in ("exp_avg", "exp_avg_sq")}
        self.state[self.weights] = {"step": self.gradient.new_zeros(()), **moments}

    def apply(self, lr: float) -> Tensor:
        """Steps, unless the gradient is not finite, and clears it. Returns its norm."""
        norm = torch.dot(self.gradient, self.gradient).sqrt()
        # The fused kernel reads these two on the device, so the host need not.
        self.found_inf = (~norm.isfinite()).float()
        self.grad_scale = (norm / self.clip).clamp(min=1) if self.clip else None
        self.param_groups[0]["lr"] = lr
        self.step()
        self.gradient.zero_()
        return norm

    def tensors(self) -> dict[str, Tensor]:
        return dict(self.state[self.weights])

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for key, tensor in self.state[self.weights].items():
            tensor.copy_(tensors[key])


def learning_rate(config: OptimConfig, update: int, total_updates: int) -> float:
    """`update` counts from 1."""
    if update <= config.warmup:
        return config.lr * update / config.warmup
    if config.schedule == "inverse_sqrt":
        return config.lr * math.sqrt(max(1, config.warmup) / update)
    left = (total_updates - update) / (total_updates - config.warmup)
    return config.final_lr + (config.lr - config.final_lr) * left
