"""Batched beam search with fairseq's rules, on the model's device."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from stpt.components.decoder import Scorer
from stpt.decode.ctc_prefix import CtcPrefixScorer
from stpt.text.tokenizer import Tokenizer

_GPU_STEPS_BETWEEN_READS = 8


class Hypothesis(NamedTuple):
    tokens: list[int]
    """With the prompt and the closing `</s>`."""
    score: float


class _Finished:
    """The first `beam` hypotheses that each utterance completes, and a last place for the rest."""

    def __init__(
        self, utterances: int, beam: int, longest: int, eos: int, device: torch.device
    ) -> None:
        self.beam, self.eos = beam, eos
        self.tokens = torch.full((utterances, beam + 1, longest), eos, device=device)
        self.scores = torch.full((utterances, beam + 1), -torch.inf, device=device)
        self.count = torch.zeros(utterances, dtype=torch.long, device=device)

    def add(self, owners: Tensor, ended: Tensor, tokens: Tensor, scores: Tensor) -> None:
        place = self.count[owners, None] + ended.cumsum(1) - 1
        place = torch.where(ended, place.clamp(max=self.beam), self.beam)
        self.tokens[owners[:, None], place, : tokens.shape[2]] = tokens
        self.scores[owners[:, None], place] = scores
        self.count[owners] += ended.sum(1)

    def best_first(self) -> list[list[Hypothesis]]:
        scores, order = self.scores[:, : self.beam].sort(descending=True, stable=True)
        tokens = self.tokens.take_along_dim(order[..., None], dim=1)
        return [
            [
                Hypothesis(ids[: ids.index(self.eos) + 1], score)
                for ids, score in zip(*utterance, strict=True)
                if score > -torch.inf
            ]
            for utterance in zip(tokens.tolist(), scores.tolist(), strict=True)
        ]


def beam_search(
    scorers: Sequence[tuple[Scorer, float]],
    tokenizer: Tokenizer,
    beam: int,
    device: torch.device,
    min_tokens: Sequence[int],
    max_tokens: Sequence[int],
    prompt: Sequence[int] = (),
    length_penalty: float = 1.0,
    ctc: tuple[CtcPrefixScorer, float] | None = None,
) -> list[list[Hypothesis]]:
    """Each utterance's hypotheses, best first.

    A token scores the weighted sum of the scorers' log-probabilities. `ctc` joins that sum for
    each beam's best `2 × beam` tokens. The limits count the tokens before `</s>`.
    """
    steps = max(max_tokens) + 1
    finished = _Finished(len(max_tokens), beam, steps, tokenizer.eos, device)
    owners = torch.arange(len(max_tokens), device=device)
    shortest, longest = torch.tensor([min_tokens, max_tokens], device=device)[..., None]
    tokens = torch.full((len(owners), beam, 1), tokenizer.start, device=device)
    scores = torch.full((len(owners), beam), -torch.inf, device=device)
    scores[:, 0] = 0  # All beams start alike, so one speaks for them.
    stateful: list[tuple[Scorer | CtcPrefixScorer, float]] = [*scorers]
    stateful += [ctc] if ctc else []

    for step in range(steps):
        log_p = _score(scorers, tokens[..., -1])
        _restrict(log_p, step < shortest, step >= longest, prompt[step : step + 1], tokenizer)
        totals, parents, candidates = _best_candidates(scores, log_p, ctc)
        extended = torch.cat(
            [tokens.take_along_dim(parents[..., None], dim=1), candidates[..., None]], dim=2
        )
        ends = candidates == tokenizer.eos
        # Only a candidate among the best `beam` may finish; the best `beam` others go on.
        ended = (ends & (totals > -torch.inf))[:, :beam]
        final_scores = totals[:, :beam] / (step + 1) ** length_penalty
        finished.add(owners, ended, extended[:, :beam, 1:], final_scores)
        going_on = ends.to(torch.uint8).sort(stable=True).indices[:, :beam]
        scores = totals.masked_fill(ends, -torch.inf).gather(1, going_on)
        tokens = extended.take_along_dim(going_on[..., None], dim=1)
        parents = parents.gather(1, going_on)
        for scorer, _ in stateful:
            scorer.follow(parents, tokens[..., -1])

        if device.type == "cpu" or (step + 1) % _GPU_STEPS_BETWEEN_READS == 0:
            unfinished = (finished.count[owners] < beam) & (step < longest[:, 0])
            live = unfinished.nonzero()[:, 0]
            if not len(live):
                break
            if len(live) <= 0.85 * len(owners):  # Retiring copies the caches, so it waits.
                owners, tokens, scores = owners[live], tokens[live], scores[live]
                shortest, longest = shortest[live], longest[live]
                for scorer, _ in stateful:
                    scorer.keep(live)
    return finished.best_first()


def _score(scorers: Sequence[tuple[Scorer, float]], tokens: Tensor) -> Tensor:
    terms = [scorer(tokens) if w == 1 else w * scorer(tokens) for scorer, w in scorers]
    return sum(terms[1:], terms[0])


def _restrict(
    log_p: Tensor, too_short: Tensor, must_end: Tensor, forced: Sequence[int], tokenizer: Tokenizer
) -> None:
    """Rules tokens out, in place. A forced token keeps its model score."""
    end = log_p[..., tokenizer.eos].masked_fill(too_short & ~must_end, -torch.inf)
    log_p[..., tokenizer.pad] = -torch.inf
    log_p += torch.where(must_end, -torch.inf, 0.0)[..., None]
    log_p[..., tokenizer.eos] = end
    for token in forced:
        log_p[..., :token] = log_p[..., token + 1 :] = -torch.inf


def _best_candidates(
    scores: Tensor, log_p: Tensor, ctc: tuple[CtcPrefixScorer, float] | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The cumulative score, parent beam and token of each utterance's best `2 × beam`."""
    beam, symbols = log_p.shape[1:]
    each = min(2 * beam, symbols)
    best, tokens = log_p.topk(each, sorted=False)
    if ctc:
        scorer, weight = ctc
        best += weight * scorer(tokens)
    totals, chosen = (scores[..., None] + best).flatten(1).topk(2 * beam)
    return totals, chosen // each, tokens.flatten(1).gather(1, chosen)
