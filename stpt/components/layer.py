"""The interface of an encoder's layers, and a stack of them."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from stpt.core.choices import Extension
from stpt.core.registry import Registry
from stpt.core.settings import Rate, Section
from stpt.nn.compilable import Compilable
from stpt.nn.dropout import dropout
from stpt.nn.packed import Layout, Masks, Sequences


class LayerConfig(Section):
    """What the layers of one stack have in common."""

    must_match = ("heads", "activation", "pre_norm")

    width: PositiveInt = 768
    heads: PositiveInt = 8
    ffn: PositiveInt = 3072
    activation: Literal["gelu", "relu", "swish"] = "gelu"
    pre_norm: bool = True
    """LayerNorm before each sublayer; false puts it after, as in wav2vec 2.0 Base."""
    dropout: Rate = 0.1
    attention_dropout: Rate = 0.1
    activation_dropout: Rate = 0.0

    @property
    def has_dropout(self) -> bool:
        return bool(self.dropout or self.attention_dropout or self.activation_dropout)

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width {self.width} must be even and a multiple of heads")
        return self


class LayerType(Extension):
    registry = Registry(
        "layers",
        transformer="stpt.components.transformer:Transformer",
        conformer="stpt.components.conformer:Conformer",
    )

    @abstractmethod
    def build(self, shape: LayerConfig) -> Compilable:
        """A module that is called as `layer(x, layout, residual_dropout)`, and returns `x`."""

    def check_shape(self, shape: LayerConfig) -> None:
        """Raises ValueError if such layers cannot have it."""


@dataclass
class ForwardPass:
    """One forward_pass of a training batch through a model's encoders."""

    masks: Masks = field(default_factory=Masks)
    rng: np.random.Generator | None = None
    """Draws LayerDrop, on the host."""
    residual_dropout: bool = True
    """False leaves it out of the speech encoder, as STPT's SSL does."""
    layers: list[Sequences] = field(default_factory=list)
    """Each encoder layer adds its output here, even one that is dropped."""


class Stack(nn.Module):
    """Layers and one more LayerNorm: after pre-norm layers, or before post-norm ones."""

    def __init__(
        self, shape: LayerConfig, layers: Iterable[nn.Module], layerdrop: float = 0.0
    ) -> None:
        super().__init__()
        self.shape, self.layerdrop = shape, layerdrop
        self.layers = nn.ModuleList(layers)
        self.norm = nn.LayerNorm(shape.width)

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        forward_pass: ForwardPass | None = None,
        residual_dropout: bool = True,
        **inputs: Any,
    ) -> Tensor:
        """Every layer also gets `inputs`."""
        x = self.first_norm(x.float(), residual_dropout)  # The sum stays float32 under autocast.
        rng = forward_pass.rng if forward_pass and self.training and self.layerdrop else None
        for layer in self.layers:
            if not (rng and rng.random() < self.layerdrop):
                x = layer(x, layout, residual_dropout, **inputs)
            if forward_pass:
                forward_pass.layers.append((x, layout))
        return self.final_norm(x)

    def first_norm(self, x: Tensor, residual_dropout: bool = True) -> Tensor:
        if self.shape.pre_norm:
            return x
        return dropout(self.norm(x), self.shape.dropout, self.training and residual_dropout)

    def final_norm(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.shape.pre_norm else x
