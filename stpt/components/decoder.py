"""The interface of a decoder, and of the scorers through which the search sees it."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor, nn

from stpt.core.choices import Extension
from stpt.core.registry import Registry
from stpt.nn.packed import Layout, Sequences, Tokens
from stpt.nn.transfer import TensorBuffer
from stpt.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from stpt.components.config import ModelConfig


class Scorer(Protocol):
    """Follows all beams of all utterances of a search, one token at a time."""

    def __call__(self, tokens: Tensor) -> Tensor:
        """Log-probabilities [utterances, beam, symbols] after `tokens` [utterances, beam]."""

    def follow(self, parents: Tensor, tokens: Tensor) -> None:
        """Each beam is now the one that `parents` names, and one more of `tokens`."""

    def keep(self, utterances: Tensor) -> None:
        """The other utterances have finished."""


class DecoderConfig(Extension):
    registry = Registry(
        "decoders", transformer="stpt.components.transformer_decoder:TransformerDecoderConfig"
    )

    @abstractmethod
    def build(self, model: "ModelConfig", tokenizer: Tokenizer, attends: bool) -> "Decoder":
        """One that `attends` to no encoder is a language model."""


class Decoder(nn.Module):
    @abstractmethod
    def forward(self, targets: Tokens, memory: Sequences | None = None) -> Tensor:
        """A hidden state for each token, which sees no later token."""

    @abstractmethod
    def logits(self, hidden: Tensor) -> Tensor: ...

    @abstractmethod
    def look_up(self, ids: Tensor) -> Tensor:
        """The tokens' embeddings, without positions."""

    def scorer(self, memory: Sequences | None, utterances: int, beam: int) -> Scorer:
        """Override this with one that has a cache, for speed."""
        return RecomputingScorer(self, memory)


class RecomputingScorer:
    """Runs any decoder on the whole of each beam at every step."""

    def __init__(self, decoder: Decoder, memory: Sequences | None) -> None:
        self.decoder, self.past = decoder, torch.zeros(0)
        self.memories = list(memory[0].split(memory[1].lengths)) if memory else []

    def __call__(self, tokens: Tensor) -> Tensor:
        past = [self.past] if len(self.past) else []
        self.past = torch.cat([*past, tokens[..., None]], dim=2)
        beams, memory = self.past.flatten(0, 1), None
        if repeated := [states for states in self.memories for _ in range(tokens.shape[1])]:
            memory = torch.cat(repeated), self._layout(repeated)
        hidden = self.decoder(Tokens(beams.flatten(), self._layout(beams)), memory)
        last = hidden.unflatten(0, self.past.shape)[:, :, -1]
        return self.decoder.logits(last).float().log_softmax(-1)

    def follow(self, parents: Tensor, tokens: Tensor) -> None:
        self.past = self.past.take_along_dim(parents[..., None], dim=1)

    def keep(self, utterances: Tensor) -> None:
        self.past = self.past[utterances]
        if self.memories:
            self.memories = [self.memories[number] for number in utterances.tolist()]

    def _layout(self, sequences: Iterable[Tensor]) -> Layout:
        return TensorBuffer(Layout.of([len(each) for each in sequences])).to(self.past.device)
