"""What the trainer and the decoder ask of a model."""

from abc import abstractmethod
from collections.abc import Collection
from typing import NamedTuple

import torch
from espnet2.train.abs_espnet_model import AbsESPnetModel
from torch import Tensor, nn

from stpt.audio.fbank import BINS
from stpt.config.model import FbankConfig, SpeechModelConfig
from stpt.config.subtasks import Decoded, S2t
from stpt.data.features import Features
from stpt.nn.ctc import ctc
from stpt.nn.decoder import Decoder
from stpt.nn.losses import Consistency, CrossEntropy
from stpt.nn.packed import Sequences, Speech
from stpt.objectives.batch import Pack
from stpt.text.vocabulary import Vocabulary


class Loss(NamedTuple):
    total: Tensor
    stats: dict[str, Tensor]
    """Means to log, such as the accuracy."""
    hidden: Tensor | None = None
    """The decoder's output, for R-Drop."""
    memory: Sequences | None = None
    """What the decoder attended to, for CTC."""


class Model(AbsESPnetModel):
    """A subtask named `x` is the method `x(pack, settings) -> Loss`."""

    decoder: Decoder

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        self.cross_entropy = CrossEntropy()
        self.consistency = Consistency()

    def forward(self, **packs: Pack) -> tuple[Tensor, dict[str, Tensor], int]:
        """ESPnet's contract, but with a summed loss: (loss, statistics, count)."""
        stats: dict[str, Tensor] = {}
        losses, total_count = [], 0
        for name, pack in packs.items():
            loss, count = self.loss(name, pack), self.count(name, pack)
            if isinstance(pack.settings, Decoded) and pack.settings.rdrop and self.training:
                loss = self._with_rdrop(loss, self.loss(name, pack), pack, pack.settings.rdrop)
            losses.append(pack.settings.weight * loss.total)
            means = {"loss": loss.total / max(1, count), **loss.stats}
            stats |= {f"{name}/{key}": mean.detach() for key, mean in means.items()}
            total_count += count
        return sum(losses[1:], losses[0]), stats, total_count

    def loss(self, subtask: str, pack: Pack) -> Loss:
        return getattr(self, subtask)(pack, pack.settings)

    def _with_rdrop(self, first: Loss, second: Loss, pack: Pack, weight: float) -> Loss:
        apart = self.consistency(
            first.hidden, second.hidden, self.decoder.output_weight, pack.target.gold
        )
        total = (first.total + second.total) / 2 + weight * apart
        return Loss(total, first.stats | {"rdrop": apart / pack.target.count})

    def collect_feats(self, **packs: Pack) -> dict[str, Tensor]:
        """ESPnet's statistics stage is not used: lengths come from the index."""
        return {}

    def count(self, subtask: str, pack: Pack) -> int:
        """What the subtask's loss is a sum over. It is known before the forward pass."""
        return pack.target.count

    def idle_parts(self, subtasks: Collection[str]) -> set[str]:
        """Top-level modules that none of `subtasks` trains."""
        return set()

    def decoder_loss(self, pack: Pack, memory: Sequences | None, settings: Decoded) -> Loss:
        hidden, weight = self.decoder(pack.target, memory), self.decoder.output_weight
        loss, correct = self.cross_entropy(
            hidden, weight, pack.target.gold, settings.label_smoothing
        )
        return Loss(loss, {"acc": correct / pack.target.count}, hidden, memory)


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
        self.ctc_head = nn.Linear(config.width, len(vocabulary.pieces)) if config.ctc_head else None

    @property
    def features(self) -> Features:
        return Features(self.config.frontend, self.cmvn.cpu().numpy() if self.has_cmvn else None)

    def loss(self, subtask: str, pack: Pack) -> Loss:
        loss, settings = super().loss(subtask, pack), pack.settings
        if not (isinstance(settings, S2t) and settings.ctc):
            return loss
        assert self.ctc_head is not None and loss.memory is not None
        (states, frames), target = loss.memory, pack.target
        log_p = self.ctc_head(states).float().log_softmax(1)
        unclosed = [count - 1 for count in pack.target_counts]
        frame_counts = self.encoded_counts(pack.frame_counts)
        losses = ctc(log_p, frames, frame_counts, target.gold, target.layout, unclosed)
        total = loss.total.lerp(losses.sum(), settings.ctc)
        stats = {"ctc": losses.sum() / target.count, "impossible": (losses == 0).float().mean()}
        return loss._replace(total=total, stats=loss.stats | stats)

    def encoded_counts(self, frame_counts: list[int]) -> list[int]:
        """The lengths that `encode` gives to utterances with this many front-end frames."""
        return frame_counts

    @abstractmethod
    def encode(self, speech: Speech) -> Sequences:
        """What the decoder attends to, from unmasked speech."""
