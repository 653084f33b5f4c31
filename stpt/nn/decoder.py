"""The subword decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.config.model import TextModelConfig
from stpt.nn.embedding import TokenInput
from stpt.nn.packed import Sequences, Targets
from stpt.nn.transformer import Stack


class Decoder(nn.Module):
    def __init__(self, config: TextModelConfig, symbols: int, cross: bool = True) -> None:
        super().__init__()
        self.max_tokens = config.max_tokens
        self.embedding = TokenInput(config, symbols)
        self.stack = Stack(config, config.decoder_layers, causal=True, cross=cross)
        self.projection = None
        if not config.tie_embeddings:
            self.projection = nn.Parameter(torch.randn(symbols, config.width) * config.width**-0.5)

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.table.weight if self.projection is None else self.projection

    def forward(self, targets: Targets, memory: Sequences | None = None) -> Tensor:
        """Hidden states. Losses project them, so that the projection compiles with the loss."""
        x = self.embedding(targets.ids, targets.layout.position)
        return self.stack(x, targets.layout, memory)

    def logits(self, hidden: Tensor) -> Tensor:
        return F.linear(hidden, self.output_weight)
