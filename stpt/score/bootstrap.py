"""Confidence intervals and paired significance, by resampling sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from stpt.score import metrics

SAMPLES = 1000


class Resampler:
    """`metric` is bleu or wer. Every system meets the same resampled test sets."""

    def __init__(
        self, metric: str, references: Sequence[str], language: str = "", normalise: bool = True
    ) -> None:
        self.metric, self.references, self.normalise = metric, references, normalise
        self._bleu = metrics.bleu_metric(language) if metric == "bleu" else None

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """For each sentence, the counts whose sums give the corpus's score."""
        return np.array(list(map(self._counts, self.references, hypotheses)))

    def _counts(self, reference: str, hypothesis: str) -> list[int]:
        if self._bleu:
            found = self._bleu.corpus_score([hypothesis], [[reference]])
            return [found.sys_len, found.ref_len, *found.counts, *found.totals]
        words = [metrics.scored_words(text, self.normalise) for text in (reference, hypothesis)]
        return [Levenshtein.distance(*words), len(words[0])]

    def score(self, sums: np.ndarray, short: bool = False) -> float:
        """With `short`, the n-gram orders that a single sentence lacks do not count."""
        if not self._bleu:
            return float(100 * sums[0] / max(1, sums[1]))
        own, expected, *ngrams = sums.tolist()
        options = {"smooth_method": "exp", "effective_order": short}
        return self._bleu.compute_bleu(ngrams[:4], ngrams[4:], own, expected, **options).score

    def resampled(self, statistics: np.ndarray) -> np.ndarray:
        rng, count = np.random.default_rng(0), len(statistics)
        weights = (
            np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(SAMPLES)
        )
        return np.array([self.score(each @ statistics) for each in weights])

    def interval(self, statistics: np.ndarray) -> list[float]:
        """95%."""
        return np.quantile(self.resampled(statistics), [0.025, 0.975]).tolist()

    def compare(self, first: Sequence[str], second: Sequence[str]) -> dict[str, Any]:
        """The p-value is the two-sided chance of so large a difference between equal systems."""
        statistics = [self.statistics(system) for system in (first, second)]
        scores = [self.score(each.sum(axis=0)) for each in statistics]
        differences = self.resampled(statistics[1]) - self.resampled(statistics[0])
        difference = scores[1] - scores[0]
        as_large = np.abs(differences - differences.mean()) >= abs(difference)
        return {
            "metric": self.metric,
            "scores": scores,
            "difference": difference,
            "interval": np.quantile(differences, [0.025, 0.975]).tolist(),
            "p_value": (1 + int(as_large.sum())) / (1 + SAMPLES),
        }


def compare_over_seeds(by_seed: np.ndarray, resampled: np.ndarray) -> float | None:
    """The two-sided p-value of a mean difference, which varies both with the seed and with the
    test sentences: a t-test on the sum of the two variances, with Satterthwaite's degrees of
    freedom. `resampled` is that mean on each resampled test set. Two seeds would give too many
    false positives, so they give None."""
    from scipy.special import stdtr

    if len(by_seed) < 3:
        return None
    of_seeds = by_seed.var(ddof=1) / len(by_seed)
    variance = of_seeds + resampled.var()
    if not variance:
        return float(not by_seed.mean())
    freedom = (len(by_seed) - 1) * (variance / of_seeds) ** 2 if of_seeds else np.inf
    return float(2 * stdtr(freedom, -abs(by_seed.mean()) / variance**0.5))
