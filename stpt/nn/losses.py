"""Summed losses over packed rows. Each takes hidden states and applies its own projection."""

import torch
from torch import Tensor
from torch.nn import functional as F

from stpt.nn.attention import attend
from stpt.nn.packed import Compilable, Layout
from stpt.text.symbols import PAD


def log_probabilities(hidden: Tensor, weight: Tensor) -> Tensor:
    return F.linear(hidden, weight).float().log_softmax(-1)


def cross_entropy(log_p: Tensor, gold: Tensor, smoothing: float = 0.0) -> Tensor:
    """For each row. As in fairseq, the smoothing is spread over the *other* symbols."""
    loss = -log_p.gather(1, gold[:, None])[:, 0]
    if smoothing:
        each = smoothing / (log_p.shape[1] - 1)
        loss = (1 - smoothing - each) * loss - each * log_p.sum(1)
    return loss


def masked_sum(values: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask, values, 0).sum()


def count_correct(log_p: Tensor, gold: Tensor) -> Tensor:
    return ((log_p.argmax(1) == gold) & (gold != PAD)).sum()


class CrossEntropy(Compilable):
    def forward(
        self, hidden: Tensor, weight: Tensor, gold: Tensor, smoothing: float = 0.0
    ) -> tuple[Tensor, Tensor]:
        """The loss and the number of correct rows. Rows whose gold is `<pad>` do not count."""
        log_p = log_probabilities(hidden, weight)
        loss = masked_sum(cross_entropy(log_p, gold, smoothing), gold != PAD)
        return loss, count_correct(log_p, gold)


class MaskedDivergence(Compilable):
    def forward(
        self, clean: Tensor, masked: Tensor, weight: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """KL(clean ‖ masked) on masked rows; how many agree; the clean guesses' perplexity."""
        log_p, log_q = log_probabilities(clean, weight), log_probabilities(masked, weight)
        loss = masked_sum((log_p.exp() * (log_p - log_q)).sum(1), mask)
        guesses = log_p.argmax(1)
        usage = log_p.new_zeros(len(weight)).index_add(0, guesses, mask / mask.sum())
        perplexity = torch.special.entr(usage).sum().exp()
        return loss, ((log_q.argmax(1) == guesses) & mask).sum(), perplexity


class Contrastive(Compilable):
    def forward(
        self,
        context: Tensor,
        targets: Tensor,
        frames: Layout,
        mask: Tensor,
        distractors: Tensor,
        temperature: float,
    ) -> tuple[Tensor, Tensor]:
        """wav2vec 2.0's loss, and how many masked rows pick their own target.

        `distractors` [rows, n] are positions in the row's utterance. Gathering their vectors
        would take n times the pack's memory. Instead, each stretch of `longest` rows is compared
        with itself and its two neighbours, which between them hold its utterances whole.
        """
        size, rows = frames.longest, frames.rows
        tail = -rows % size
        context = F.pad(F.normalize(context.float(), dim=1), (0, 0, 0, tail))
        targets = F.pad(F.normalize(targets.float(), dim=1), (0, 0, size, tail + size))
        similarity = context.unflatten(0, (-1, size)) @ targets.unfold(0, 3 * size, size)
        own = torch.arange(rows, device=mask.device)[:, None] % size + size
        columns = torch.cat([own, own - frames.position[:, None] + distractors], dim=1)
        logits = similarity.flatten(0, 1)[:rows].gather(1, columns).float() / temperature
        loss = masked_sum(-logits.log_softmax(1)[:, 0], mask)
        return loss, ((logits[:, 0] >= logits.amax(1)) & mask).sum()


def symmetric_kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    """For each row, the mean of the divergences in the two directions."""
    return ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(1) / 2


class Consistency(Compilable):
    def forward(self, first: Tensor, second: Tensor, weight: Tensor, gold: Tensor) -> Tensor:
        """R-Drop: how far two passes' predictions are apart."""
        log_p, log_q = log_probabilities(first, weight), log_probabilities(second, weight)
        return masked_sum(symmetric_kl(log_p, log_q), gold != PAD)


class GuidedCrossEntropy(Compilable):
    def forward(
        self,
        speech: Tensor,
        text: Tensor,
        weight: Tensor,
        gold: Tensor,
        has_text: Tensor,
        kd: float,
        smoothing: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The speech branch's loss, partly distilled from the text branch; the text branch's;
        and the speech branch's correct rows. Rows without text learn from the gold alone."""
        log_s, log_t = log_probabilities(speech, weight), log_probabilities(text, weight)
        distilled = -(log_t.detach().exp() * log_s).sum(1)
        speech_loss = cross_entropy(log_s, gold).lerp(distilled, kd * has_text.float())
        return (
            masked_sum(speech_loss, gold != PAD),
            masked_sum(cross_entropy(log_t, gold, smoothing), has_text & (gold != PAD)),
            count_correct(log_s, gold),
        )


class CrossAttentiveRegularisation(Compilable):
    def forward(
        self, speech: Tensor, frames: Layout, text: Tensor, tokens: Layout, counted: Tensor
    ) -> Tensor:
        """How far each speech frame, rebuilt from the text, is from itself rebuilt from speech."""
        x, y = ((h / (h.norm(dim=1, keepdim=True) + 1e-6))[:, None] for h in (speech, text))
        queries = x * x.shape[2] ** 0.5  # Undoes attention's own scaling.
        from_text = attend(queries, y, y, frames, tokens)
        from_speech = attend(queries.detach(), x.detach(), x.detach(), frames, frames)
        return masked_sum((from_text - from_speech)[:, 0].float().norm(dim=1), counted)
