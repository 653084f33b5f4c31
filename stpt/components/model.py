"""What objectives, the trainer and the search ask of a model."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from typing import Any

import torch
from espnet2.train.abs_espnet_model import AbsESPnetModel
from torch import Tensor
from torch.nn import functional as F

from stpt.components.config import ModelConfig, SpeechModelConfig
from stpt.components.decoder import Decoder
from stpt.components.encoder import Encoder
from stpt.components.frontend import Features
from stpt.components.layer import ForwardPass
from stpt.nn.packed import Layout, Sequences, Speech, Tokens
from stpt.text.vocabulary import Vocabulary


class Model(AbsESPnetModel):
    decoder: Decoder

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary
        self.compiler: Callable[[Any], Any] | None = None

    def forward(self, **batches: Any) -> tuple[Tensor, dict[str, Tensor], int]:
        """ESPnet's contract, but with a summed loss: (loss, statistics, count). Each batch is
        named after its subtask, and carries the objective that computes its loss."""
        stats: dict[str, Tensor] = {}
        losses, total_count = [], 0
        for name, batch in batches.items():
            loss, count = batch.objective.full_loss(self, batch), batch.objective.count(batch)
            losses.append(batch.objective.weight * loss.total)
            means = {"loss": loss.total / max(1, count), **loss.stats}
            stats |= {f"{name}/{key}": mean.detach() for key, mean in means.items()}
            total_count += count
        return sum(losses[1:], losses[0]), stats, total_count

    def collect_feats(self, **batches: Any) -> dict[str, Tensor]:
        """ESPnet's statistics stage is not used: lengths come from the index."""
        return {}

    def compiled[F: Callable[..., Any]](self, function: F) -> F:
        """`function`, as one graph if the model's layers are compiled. See `Compilable`."""
        return self.compiler(function) if self.compiler else function

    def idle_parts(self, roles: Collection[str]) -> set[str]:
        """The top-level modules that get no gradient from objectives that train these `roles`."""
        return set()


class SpeechModel(Model):
    config: SpeechModelConfig
    cmvn: Tensor

    def __init__(self, config: SpeechModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        if (frontend := config.encoder_config.frontend).has_global_cmvn:
            bins = frontend.bins
            self.register_buffer("cmvn", torch.stack([torch.zeros(bins), torch.ones(bins)]))
        for name, head in config.output_heads.items():
            self.add_module(name, head.build(config, vocabulary))

    @property
    def features(self) -> Features:
        frontend = self.config.encoder_config.frontend
        return frontend.features(self.cmvn.cpu().numpy() if frontend.has_global_cmvn else None)

    @abstractmethod
    def encode(self, speech: Speech, forward_pass: ForwardPass | None = None) -> Sequences:
        """What the decoder attends to."""

    def encoded_counts(self, frame_counts: list[int], layer: int | None = None) -> list[int]:
        """The lengths, after that encoder layer or after them all, of utterances with this many
        front-end frames. The host knows them without asking the device."""
        return frame_counts


class SpeechTextModel(SpeechModel):
    """Has one encoder for both speech and text."""

    @abstractmethod
    def embed_speech(
        self, speech: Speech, forward_pass: ForwardPass | None = None
    ) -> Sequences: ...

    @abstractmethod
    def embed_text(self, source: Tokens) -> Sequences: ...

    @abstractmethod
    def encode_embedded(
        self, embedded: Sequences, forward_pass: ForwardPass | None = None
    ) -> Sequences:
        """Takes embedded speech, embedded text, or any mixture of the two."""

    def encode(self, speech: Speech, forward_pass: ForwardPass | None = None) -> Sequences:
        return self.encode_embedded(self.embed_speech(speech, forward_pass), forward_pass)

    def encode_text(self, source: Tokens, forward_pass: ForwardPass | None = None) -> Sequences:
        return self.encode_embedded(self.embed_text(source), forward_pass)


class PhonemeModel(SpeechTextModel):
    """Also predicts a phoneme for each frame, with the embeddings of its text input."""

    speech_encoder: Encoder

    @property
    @abstractmethod
    def phoneme_table(self) -> Tensor: ...

    @abstractmethod
    def phoneme_states(
        self, embedded: Tensor, frames: Layout, forward_pass: ForwardPass | None = None
    ) -> Tensor:
        """From `speech_encoder.embed`, to the input of `phoneme_logits`."""

    def phoneme_logits(self, states: Tensor) -> Tensor:
        return F.linear(states, self.phoneme_table)


class LanguageModel(Model):
    """A decoder alone."""

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.decoder = config.decoder.build(config, vocabulary.target, attends=False)
