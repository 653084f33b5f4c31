"""The Conformer layer (Gulati et al., 2020, arXiv 2005.08100), over packed frames.

Three things differ from the paper. LayerNorm replaces BatchNorm, so that no utterance depends on
its batch mates. Positions are rotary, which any attention kernel can take. And one LayerNorm ends
the stack, not each layer, which lets a short run start at a high learning rate.
"""

from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.components.layer import LayerConfig, LayerType
from stpt.components.transformer import ACTIVATIONS, SelfAttention
from stpt.nn.compilable import Compilable
from stpt.nn.convolution import convolve_apart
from stpt.nn.dropout import dropout
from stpt.nn.packed import Layout


class Conformer(LayerType):
    kernel: PositiveInt = 15
    """Frames that the depthwise convolution spans."""
    macaron: bool = True
    """Half a feed-forward step before the attention and half after; false leaves one, after."""

    def check_shape(self, shape: LayerConfig) -> None:
        if not shape.pre_norm:
            raise ValueError("a Conformer layer needs pre_norm: true")
        if shape.width // shape.heads % 2:
            raise ValueError("a Conformer layer needs heads of even width; change width or heads")

    def build(self, shape: LayerConfig) -> "ConformerLayer":
        return ConformerLayer(self, shape)


class _FeedForward(nn.Module):
    def __init__(self, shape: LayerConfig) -> None:
        super().__init__()
        self.activation, self.rate = ACTIVATIONS[shape.activation], shape.activation_dropout
        self.norm = nn.LayerNorm(shape.width)
        self.expand = nn.Linear(shape.width, shape.ffn)
        self.contract = nn.Linear(shape.ffn, shape.width)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.activation(self.expand(self.norm(x)))
        return self.contract(dropout(hidden, self.rate, self.training))


class _Convolution(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate = nn.Linear(width, 2 * width)
        self.depthwise = nn.Conv1d(width, width, kernel, groups=width)
        self.depthwise_norm = nn.LayerNorm(width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, frames: Layout) -> Tensor:
        x, taps = F.glu(self.gate(self.norm(x))), self.depthwise
        x = convolve_apart(x, frames, taps.weight, taps.bias, taps.groups)
        return self.out(F.silu(self.depthwise_norm(x.float())))


class ConformerLayer(Compilable):
    def __init__(self, config: Conformer, shape: LayerConfig) -> None:
        super().__init__()
        self.rate, self.step = shape.dropout, 0.5 if config.macaron else 1.0
        self.first_feed_forward = _FeedForward(shape) if config.macaron else None
        self.attention_norm = nn.LayerNorm(shape.width)
        self.attention = SelfAttention(shape)
        self.convolution = _Convolution(shape.width, config.kernel)
        self.feed_forward = _FeedForward(shape)

    def forward(self, x: Tensor, frames: Layout, residual_dropout: bool = True) -> Tensor:
        def dropped(change: Tensor) -> Tensor:
            return dropout(change, self.rate, self.training and residual_dropout)

        if self.first_feed_forward:
            x = x.add(dropped(self.first_feed_forward(x)), alpha=self.step)
        x = x + dropped(self.attention(self.attention_norm(x), frames, causal=False, rotary=True))
        x = x + dropped(self.convolution(x, frames))
        return x.add(dropped(self.feed_forward(x)), alpha=self.step)
