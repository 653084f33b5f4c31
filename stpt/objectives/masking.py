"""Masks over one utterance. They never depend on the other utterances of a batch."""

from typing import Any

import numpy as np
from pydantic import Field, NonNegativeInt

from stpt.core.settings import Fraction, Section

_SMOOTHED_FRAMES = 21
"""Enough that a click does not count as speech."""
_LOUD_SHARE = 0.45
_LEAST_DROP = 2.3
"""10 dB. Without it, a clip that has no silence would lose its quietest speech."""
_MARGIN_FRAMES = 12


class SpecAugment(Section):
    frequency_masks: NonNegativeInt
    frequency_width: int = Field(ge=0, le=80)
    time_masks: NonNegativeInt
    time_width: NonNegativeInt
    time_share: Fraction = 1.0
    """No time mask is wider than this share of the utterance."""

    @classmethod
    def expand(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A policy named as `type` gives the numbers that are not set."""
        if "type" not in values or str(values["type"]) not in POLICIES:
            return values
        own = {key: value for key, value in values.items() if key != "type"}
        return POLICIES[values["type"]].to_dict() | own


POLICIES = {
    name: SpecAugment(
        frequency_masks=masks,
        frequency_width=bins,
        time_masks=masks,
        time_width=frames,
        time_share=share,
    )
    for name, masks, bins, frames, share in [
        ("lb", 1, 27, 100, 1.0),
        ("ld", 2, 27, 100, 1.0),
        ("sm", 2, 15, 70, 0.2),
        ("ss", 2, 27, 70, 0.2),
    ]
}


def span_mask(
    size: int, share: float, span: int, rng: np.random.Generator, min_spans: int = 0
) -> np.ndarray:
    """About `share * size / span` spans at distinct starts. They may overlap."""
    mask = np.zeros(size, bool)
    if share:
        places = max(1, size - span)
        count = min(places, max(min_spans, int(share * size / span + rng.random())))
        starts = rng.choice(places, count, replace=False)
        mask[np.minimum(starts[:, None] + np.arange(span), size - 1)] = True
    return mask


def draw_distractors(mask: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """[frames, count]: for each masked frame, other masked frames, drawn with replacement."""
    masked = np.flatnonzero(mask)
    steps = rng.integers(1, max(2, len(masked)), (len(masked), count))
    distractors = np.zeros((len(mask), count), np.int32)
    distractors[masked] = masked[(np.arange(len(masked))[:, None] + steps) % len(masked)]
    return distractors


def specaugment(
    features: np.ndarray, policy: str | SpecAugment, rng: np.random.Generator
) -> np.ndarray:
    """Fills random bands and stretches with the mean of `features`."""
    if isinstance(policy, str):
        policy = POLICIES[policy]
    masked, fill = features.copy(), features.mean()
    time_width = min(policy.time_width, int(policy.time_share * len(features)))
    for view, count, limit in (
        (masked.T, policy.frequency_masks, policy.frequency_width),
        (masked, policy.time_masks, time_width),
    ):
        for _ in range(count if limit else 0):
            width = rng.integers(limit)
            start = rng.integers(len(view) - width)
            view[start : start + width] = fill
    return masked


def loud_span(features: np.ndarray) -> slice:
    """The frames of log-mel filterbanks without the silence at its two ends."""
    padded = np.pad(features.mean(axis=1), _SMOOTHED_FRAMES // 2, "reflect")
    level = np.convolve(padded, np.ones(_SMOOTHED_FRAMES), "valid") / _SMOOTHED_FRAMES
    quiet, loud = np.quantile(level, [0.1, 0.9])
    heard = np.flatnonzero(level >= min(quiet + _LOUD_SHARE * (loud - quiet), loud - _LEAST_DROP))
    return slice(max(0, heard[0] - _MARGIN_FRAMES), min(len(level), heard[-1] + 1 + _MARGIN_FRAMES))
