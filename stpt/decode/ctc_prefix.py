"""CTC's chance that the output starts with a given prefix, for joint CTC/attention decoding."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from stpt.nn.packed import Sequences
from stpt.text.tokenizer import Tokenizer

_IMPOSSIBLE = -1e4
"""Finite, so that a prefix with more tokens than there are frames can still be finished."""
_ROWS_AT_ONCE = 4096


class CtcPrefixScorer:
    """Scores a few candidates for each beam, so no [frames, symbols] table is ever held.

    `in_token[..., t]` and `in_blank[..., t]` are the log-probabilities that the first t frames
    spell the beam's prefix, and end in its last token or in a blank.
    """

    def __init__(self, head: nn.Linear, tokenizer: Tokenizer, memory: Sequences, beam: int) -> None:
        self.tokenizer = tokenizer
        rows, frames = memory
        self.weight, self.bias = head.weight, head.bias
        with torch.autocast(rows.device.type, enabled=False):
            parts = rows.float().split(_ROWS_AT_ONCE)
            self.normaliser = frames.padded(torch.cat([head(p).logsumexp(1) for p in parts]))[0]
        self.states, self.real = frames.padded(rows.float())
        self.last = torch.full((frames.slots, beam), tokenizer.eos, device=rows.device)
        self.blank = self._emissions(torch.full_like(self.last[:, :1], tokenizer.blank))
        self.in_blank = _running_sum(self.blank).expand(-1, beam, -1)
        self.in_token = torch.full_like(self.in_blank, _IMPOSSIBLE)
        self.score = self.in_blank.new_zeros(self.last.shape)

    def __call__(self, candidates: Tensor) -> Tensor:
        """What each of `candidates` [utterances, beam, n] adds to its beam's log-probability.
        After `</s>`, that is the chance of the prefix being the whole output."""
        return (self._extended_scores(candidates) - self.score[..., None]).float()

    def follow(self, parents: Tensor, tokens: Tensor) -> None:
        """Each beam is now its parent's prefix and one more token."""
        self.last = self.last.gather(1, parents)
        self.in_token = self.in_token.take_along_dim(parents[..., None], dim=1)
        self.in_blank = self.in_blank.take_along_dim(parents[..., None], dim=1)
        self.score = self._extended_scores(tokens[..., None])[..., 0]
        self.in_token = _stay(self._ready_for(tokens[..., None])[:, :, 0], self._emissions(tokens))
        self.in_blank = _stay(self.in_token[..., :-1], self.blank)
        self.last = tokens

    def keep(self, utterances: Tensor) -> None:
        names = ("states", "real", "normaliser", "blank", "last", "in_token", "in_blank", "score")
        for name in names:
            setattr(self, name, getattr(self, name)[utterances])

    def _emissions(self, tokens: Tensor) -> Tensor:
        """[utterances, n, frames], in float64 because long sums of them are subtracted."""
        with torch.autocast(tokens.device.type, enabled=False):
            logits = self.weight[tokens] @ self.states.mT + self.bias[tokens, None]
        return (logits - self.normaliser[:, None]).double()

    def _ready_for(self, candidates: Tensor) -> Tensor:
        """[utterances, beam, n, frames]: that the prefix is spelt before each frame. A repeated
        token needs a blank between."""
        blank, either = self.in_blank, torch.logaddexp(self.in_token, self.in_blank)
        is_repeat = (candidates == self.last[..., None])[..., None]
        return torch.where(is_repeat, blank[:, :, None, :-1], either[:, :, None, :-1])

    def _extended_scores(self, candidates: Tensor) -> Tensor:
        emissions = self._emissions(candidates.flatten(1)).unflatten(1, candidates.shape[1:])
        starts = self._ready_for(candidates) + emissions
        begun = starts.masked_fill(~self.real[:, None, None], -torch.inf).logsumexp(-1)
        end = self.real.sum(1)[:, None, None]
        whole = torch.logaddexp(self.in_token, self.in_blank).take_along_dim(end, dim=2)
        scores = torch.where(candidates == self.tokenizer.eos, whole, begun)
        return scores.masked_fill(candidates == self.tokenizer.blank, _IMPOSSIBLE).clamp(
            min=_IMPOSSIBLE
        )


def _running_sum(values: Tensor) -> Tensor:
    return F.pad(values.cumsum(-1), (1, 0))


def _stay(entering: Tensor, emissions: Tensor) -> Tensor:
    """Solves state[t + 1] = (state[t] + entering[t]) × emissions[t], in logarithms, at once."""
    sums = _running_sum(emissions)
    states = sums[..., 1:] + (entering - sums[..., :-1]).logcumsumexp(-1)
    return F.pad(states, (1, 0), value=_IMPOSSIBLE)
