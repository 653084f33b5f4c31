"""Beam search."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from stpt.core.settings import Rate, Section


class DecodeConfig(Section):
    beam: PositiveInt = 5
    length_penalty: float = 1.0
    """A hypothesis scores its log-probability over its length to this power."""
    max_tokens: NonNegativeInt = 200
    max_tokens_per_second: NonNegativeFloat = 0.0
    """Added to `max_tokens` for each second of audio."""
    min_tokens_per_second: NonNegativeFloat = 0.0
    lm_weight: NonNegativeFloat = 0.3
    """The weight of the language model, if there is one, in shallow fusion."""
    ctc_weight: Rate = 0.3
    """The share of each token's score that comes from CTC, if the model was trained with it."""
    segment_seconds: float = Field(20.0, ge=1, le=300)
    """`Speech2Text` cuts a longer recording into pieces no longer than this."""
    pause_seconds: PositiveFloat = 0.3
    """It also cuts such a recording at every longer pause."""
    batch_seconds: PositiveFloat | None = None
    """Audio searched at once; by default, what suits the device."""
