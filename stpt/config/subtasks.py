"""What one update holds of each subtask, how it is corrupted, and its loss."""

from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from stpt.config.base import Fraction, Rate, Section


class Subtask(Section):
    weight: PositiveFloat = 1.0
    """Multiplies the subtask's summed loss."""

    @property
    def needs(self) -> frozenset[str]:
        """An item trains this subtask only if it has all of these."""
        return frozenset(self._needs)

    _needs: ClassVar[tuple[str, ...]] = ()
    uses: ClassVar[frozenset[str]] = frozenset()
    """Also loaded, for the items that have them."""


class TextSubtask(Subtask):
    tokens: PositiveInt
    """Input tokens in one update, over all GPUs."""
    corpora: Literal["all", "text_only", "labelled"] = "all"
    label_smoothing: Rate = 0.0


class Lm(TextSubtask):
    """Predicts the next target subword."""

    _needs = ("target",)


class T2t(TextSubtask):
    """Source tokens to target subwords."""

    _needs = ("source", "target")
    source_eos: bool = True
    """Whether the source ends in `</s>`."""
    noise: Literal["none", "bart", "replace"] = "none"
    """Mask spans of words, or replace single tokens by `noise_symbol`."""
    noise_ratio: Fraction = 0.3
    noise_symbol: str = "<unk>"


class SpecAugment(Section):
    frequency_masks: NonNegativeInt
    frequency_width: int = Field(ge=0, le=80)
    time_masks: NonNegativeInt
    time_width: NonNegativeInt
    time_share: Fraction = 1.0
    """No time mask is wider than this share of the utterance."""


class SpeechSubtask(Subtask):
    seconds: PositiveFloat
    """Audio in one update, over all GPUs."""
    min_seconds: NonNegativeFloat = 0.065
    max_seconds: PositiveFloat = 37.5
    speeds: tuple[PositiveFloat, ...] = Field((1.0,), min_length=1)
    """Each utterance is played at one of these speeds."""
    specaugment: Literal["lb", "ld", "sm", "ss"] | SpecAugment | None = None
    time_mask: Fraction = 0.0
    """Spans per frame, times `time_mask_span`."""
    time_mask_span: PositiveInt = 10
    channel_mask: Fraction = 0.0
    channel_mask_span: PositiveInt = 64


class Ssl(SpeechSubtask):
    """Masked speech predicts the phoneme distribution of clean speech."""

    _needs = ("speech",)
    min_seconds: NonNegativeFloat = 4.0
    max_seconds: PositiveFloat = 46.875
    """Longer clips are cropped at random, not left out."""
    time_mask: float = Field(0.7, gt=0, le=1)
    loss: Literal["kl", "contrastive"] = "kl"
    """contrastive: pick the frame's own unmasked features among those of other masked frames."""
    distractors: PositiveInt = 100
    temperature: PositiveFloat = 0.1


class S2p(SpeechSubtask):
    """Speech to phonemes."""

    time_mask: Fraction = 0.3
    loss: Literal["frames", "ctc"] = "frames"
    """ctc needs no alignment."""

    @property
    def needs(self) -> frozenset[str]:
        return frozenset({"speech", "source" if self.loss == "ctc" else "alignment"})


class S2t(SpeechSubtask):
    """Speech to target subwords."""

    _needs = ("speech", "target")
    label_smoothing: Rate = 0.0


class Paired(S2t):
    """STPT's fine-tuning: the speech and its transcript are both decoded."""

    uses = frozenset({"source"})
    max_seconds: PositiveFloat = 50.0
    time_mask: Fraction = 0.65
    channel_mask: Fraction = 0.5
    label_smoothing: Rate = 0.1
    kd: Fraction = 0.8
    """The share of the speech loss that is distilled from the text branch."""
    car: NonNegativeFloat = 0.02
    """The weight of cross-attentive regularisation."""
    encoder_grad_scale: PositiveFloat = 2.0


class Mixup(S2t):
    """STEMM: the speech, and a word-by-word mixture of speech and transcript, are both decoded."""

    uses = frozenset({"source", "alignment"})
    min_seconds: NonNegativeFloat = 0.0625
    max_seconds: PositiveFloat = 30.0
    label_smoothing: Rate = 0.1
    ratio: Literal["uncertainty"] | Fraction = "uncertainty"
    """The chance that a word keeps its speech: a constant, or from the speech branch's entropy."""
    divergence: Literal["symmetric_kl", "jsd"] = "symmetric_kl"
    """The authors' code computes the first; their paper describes the second."""
    divergence_weight: NonNegativeFloat = 1.0


class Subtasks(Section):
    """The first one that is set defines an epoch and ranks checkpoints."""

    paired: Paired | None = None
    mixup: Mixup | None = None
    s2t: S2t | None = None
    s2p: S2p | None = None
    ssl: Ssl | None = None
    t2t: T2t | None = None
    lm: Lm | None = None

    @property
    def active(self) -> dict[str, Subtask]:
        return {name: settings for name, settings in self if settings is not None}
