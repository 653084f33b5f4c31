"""Token embeddings and positions."""

import math

import torch
from torch import Tensor, nn

from stpt.config.model import TextModelConfig
from stpt.nn.dropout import dropout
from stpt.nn.packed import Compilable
from stpt.text.symbols import PAD

_FIRST_POSITION = 2  # As in fairseq, whose tables keep two rows for padding.


def embedding_table(size: int, width: int) -> nn.Embedding:
    table = nn.Embedding(size, width)
    nn.init.normal_(table.weight, std=width**-0.5)
    nn.init.zeros_(table.weight[PAD])
    return table


def sinusoids(position: Tensor, width: int) -> Tensor:
    half = width // 2
    steps = torch.arange(half, device=position.device, dtype=torch.float32)
    angles = position[..., None] * torch.exp(steps * (-math.log(10_000) / max(1, half - 1)))
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class InputLayer(Compilable):
    """Scales vectors by the root of their width and adds positions; then LayerNorm, dropout."""

    def __init__(self, config: TextModelConfig, learned: bool = True) -> None:
        super().__init__()
        self.width, self.rate = config.width, config.dropout
        self.positions = None
        if learned and config.positions == "learned":
            self.positions = embedding_table(config.max_tokens + _FIRST_POSITION, config.width)
        self.norm = nn.LayerNorm(config.width) if config.embedding_norm else nn.Identity()

    def forward(self, vectors: Tensor, position: Tensor) -> Tensor:
        position = position + _FIRST_POSITION
        if self.positions is None:
            positions = sinusoids(position, self.width)
        else:
            # Filler, and dev sentences (which are never filtered), may outrun the table.
            positions = self.positions(position.clamp(max=self.positions.num_embeddings - 1))
        x = self.norm(vectors.float() * math.sqrt(self.width) + positions)
        return dropout(x, self.rate, self.training)


class TokenInput(nn.Module):
    def __init__(self, config: TextModelConfig, symbols: int) -> None:
        super().__init__()
        self.table = embedding_table(symbols, config.width)
        self.input = InputLayer(config)

    def forward(self, ids: Tensor, position: Tensor) -> Tensor:
        return self.input(self.table(ids), position)
