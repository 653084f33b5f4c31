"""Token embeddings and positions."""

import math
from typing import TYPE_CHECKING

from torch import Tensor, nn

from stpt.nn.compilable import Compilable
from stpt.nn.dropout import dropout
from stpt.nn.positions import sinusoids

if TYPE_CHECKING:
    from stpt.components.config import ModelConfig

_FIRST_POSITION = 2  # As in fairseq, whose tables keep two rows for padding.


def embedding_table(size: int, width: int, pad: int) -> nn.Embedding:
    table = nn.Embedding(size, width)
    nn.init.normal_(table.weight, std=width**-0.5)
    nn.init.zeros_(table.weight[pad])
    return table


class InputLayer(Compilable):
    """Scales vectors by the root of their width and adds positions; then LayerNorm, dropout."""

    def __init__(self, config: "ModelConfig", learned: bool = True) -> None:
        super().__init__()
        self.width, self.rate = config.width, config.dropout
        self.positions = None
        if learned and config.positions == "learned":
            self.positions = embedding_table(
                config.max_tokens + _FIRST_POSITION, config.width, pad=1
            )
        self.norm = nn.LayerNorm(config.width) if config.embedding_norm else nn.Identity()

    def forward(self, vectors: Tensor, position: Tensor) -> Tensor:
        position = position + _FIRST_POSITION
        if self.positions is None:
            positions = sinusoids(position, self.width)
        else:
            # Padding, and dev sentences (which are never filtered), may outrun the table.
            positions = self.positions(position.clamp(max=self.positions.num_embeddings - 1))
        x = self.norm(vectors.float() * math.sqrt(self.width) + positions)
        return dropout(x, self.rate, self.training)


class TokenInput(nn.Module):
    def __init__(self, config: "ModelConfig", symbols: int, pad: int) -> None:
        super().__init__()
        self.table = embedding_table(symbols, config.width, pad)
        self.input = InputLayer(config)

    def forward(self, ids: Tensor, position: Tensor) -> Tensor:
        return self.input(self.table(ids), position)
