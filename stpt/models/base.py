"""What the trainer and the decoder ask of a model."""

from abc import abstractmethod
from collections.abc import Collection
from typing import NamedTuple

import torch
from espnet2.train.abs_espnet_model import AbsESPnetModel
from torch import Tensor

from stpt.config.model import FbankConfig, SpeechModelConfig
from stpt.config.subtasks import S2t, TextSubtask
from stpt.data.fbank import BINS
from stpt.data.features import Features
from stpt.data.packing import Pack
from stpt.nn.decoder import Decoder
from stpt.nn.losses import CrossEntropy
from stpt.nn.packed import Layout, Speech
from stpt.text.vocabulary import Vocabulary


class Loss(NamedTuple):
    total: Tensor
    stats: dict[str, Tensor]
    """Means to log, such as the accuracy."""


class Model(AbsESPnetModel):
    """A subtask named `x` is the method `x(pack, settings) -> Loss`."""

    decoder: Decoder

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.cross_entropy = CrossEntropy()

    def forward(self, **packs: Pack) -> tuple[Tensor, dict[str, Tensor], int]:
        """ESPnet's contract, but with a summed loss: (loss, statistics, count)."""
        stats: dict[str, Tensor] = {}
        losses, total_count = [], 0
        for name, pack in packs.items():
            loss, count = getattr(self, name)(pack, pack.settings), self.count(name, pack)
            losses.append(pack.settings.weight * loss.total)
            means = {"loss": loss.total / max(1, count), **loss.stats}
            stats |= {f"{name}/{key}": mean.detach() for key, mean in means.items()}
            total_count += count
        return sum(losses[1:], losses[0]), stats, total_count

    def collect_feats(self, **packs: Pack) -> dict[str, Tensor]:
        """ESPnet's statistics stage is not used: lengths come from the index."""
        return {}

    def count(self, subtask: str, pack: Pack) -> int:
        """What the subtask's loss is a sum over. It is known before the forward pass."""
        return pack.target.count

    def idle_parts(self, subtasks: Collection[str]) -> set[str]:
        """Top-level modules that none of `subtasks` trains."""
        return set()

    def decoder_loss(
        self, pack: Pack, memory: tuple[Tensor, Layout] | None, settings: S2t | TextSubtask
    ) -> Loss:
        hidden, weight = self.decoder(pack.target, memory), self.decoder.output_weight
        loss, correct = self.cross_entropy(
            hidden, weight, pack.target.gold, settings.label_smoothing
        )
        return Loss(loss, {"acc": correct / pack.target.count})


class SpeechModel(Model):
    cmvn: Tensor

    def __init__(self, config: SpeechModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.config = config
        self.has_cmvn = (
            isinstance(config.frontend, FbankConfig) and config.frontend.cmvn == "global"
        )
        if self.has_cmvn:
            self.register_buffer("cmvn", torch.stack([torch.zeros(BINS), torch.ones(BINS)]))

    @property
    def features(self) -> Features:
        return Features(self.config.frontend, self.cmvn.cpu().numpy() if self.has_cmvn else None)

    @abstractmethod
    def encode(self, speech: Speech) -> tuple[Tensor, Layout]:
        """What the decoder attends to, from unmasked speech."""
