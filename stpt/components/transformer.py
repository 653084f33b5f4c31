"""The Transformer layer."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.components.layer import LayerConfig, LayerType, Stack
from stpt.nn.attention import attend
from stpt.nn.compilable import Compilable
from stpt.nn.dropout import dropout
from stpt.nn.packed import Layout, Sequences
from stpt.nn.positions import rotate

type Sublayer = Callable[[Tensor], Tensor]

ACTIVATIONS: dict[str, Sublayer] = {"gelu": F.gelu, "relu": torch.relu_, "swish": F.silu}


def _projection(width: int, parts: int, gain: float) -> nn.Linear:
    """`parts` square projections in one matrix, each initialised as if it stood alone."""
    linear = nn.Linear(width, parts * width)
    for part in linear.weight.data.chunk(parts):
        nn.init.xavier_uniform_(part, gain)
    return linear


class _Attention(nn.Module):
    def __init__(self, config: LayerConfig) -> None:
        super().__init__()
        self.heads, self.head_width = config.heads, config.width // config.heads
        self.rate = config.attention_dropout
        self.out = _projection(config.width, 1, gain=1.0)
        nn.init.zeros_(self.out.bias)

    def split(self, projected: Tensor) -> tuple[Tensor, ...]:
        """One [..., heads, head width] tensor for each projection in `projected`."""
        return projected.unflatten(-1, (-1, self.heads, self.head_width)).unbind(-3)

    def merge(self, attended: Tensor) -> Tensor:
        return self.out(attended.flatten(-2))


class SelfAttention(_Attention):
    def __init__(self, config: LayerConfig) -> None:
        super().__init__(config)
        self.qkv = _projection(config.width, 3, gain=2**-0.5)

    def forward(self, x: Tensor, layout: Layout, causal: bool, rotary: bool = False) -> Tensor:
        q, k, v = self.split(self.qkv(x))
        if rotary:
            q, k = rotate(q, layout.position), rotate(k, layout.position)
        rate = self.rate if self.training else 0.0
        return self.merge(attend(q, k, v, layout, layout, causal, rate))


class CrossAttention(_Attention):
    def __init__(self, config: LayerConfig) -> None:
        super().__init__(config)
        self.q = _projection(config.width, 1, gain=2**-0.5)
        self.kv = _projection(config.width, 2, gain=2**-0.5)

    def forward(self, x: Tensor, layout: Layout, memory: Tensor, memory_layout: Layout) -> Tensor:
        (q,), (k, v) = self.split(self.q(x)), self.split(self.kv(memory))
        rate = self.rate if self.training else 0.0
        return self.merge(attend(q, k, v, layout, memory_layout, False, rate))


class TransformerLayer(Compilable):
    def __init__(self, config: LayerConfig, causal: bool = False, cross: bool = False) -> None:
        super().__init__()
        self.causal, self.pre_norm = causal, config.pre_norm
        self.rate, self.activation_rate = config.dropout, config.activation_dropout
        self.activation = ACTIVATIONS[config.activation]
        self.attention = SelfAttention(config)
        self.attention_norm = nn.LayerNorm(config.width)
        if cross:
            self.cross_attention = CrossAttention(config)
            self.cross_attention_norm = nn.LayerNorm(config.width)
        self.expand = nn.Linear(config.width, config.ffn)
        self.contract = nn.Linear(config.ffn, config.width)
        self.ffn_norm = nn.LayerNorm(config.width)

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        residual_dropout: bool = True,
        memory: Sequences | None = None,
    ) -> Tensor:
        return self.run_sublayers(
            x,
            lambda h: self.attention(h, layout, self.causal),
            (lambda h: self.cross_attention(h, layout, *memory)) if memory else None,
            self.rate if residual_dropout else 0.0,
        )

    def run_sublayers(
        self, x: Tensor, attention: Sublayer, cross_attention: Sublayer | None, rate: float = 0.0
    ) -> Tensor:
        """The layer, around given attention functions: decoding brings ones with a cache."""
        x = self._residual(x, self.attention_norm, attention, rate)
        if cross_attention is not None:
            x = self._residual(x, self.cross_attention_norm, cross_attention, rate)
        return self._residual(x, self.ffn_norm, self._feed_forward, rate)

    def _feed_forward(self, x: Tensor) -> Tensor:
        hidden = self.activation(self.expand(x))
        return self.contract(dropout(hidden, self.activation_rate, self.training))

    def _residual(self, x: Tensor, norm: nn.Module, sublayer: Sublayer, rate: float) -> Tensor:
        if self.pre_norm:
            return x + dropout(sublayer(norm(x)), rate, self.training)
        return norm(x + dropout(sublayer(x), rate, self.training))


class Transformer(LayerType):
    def build(self, shape: LayerConfig) -> TransformerLayer:
        return TransformerLayer(shape)


def transformer_stack(shape: LayerConfig, depth: int, layerdrop: float = 0.0) -> Stack:
    return Stack(shape, (TransformerLayer(shape) for _ in range(depth)), layerdrop)
