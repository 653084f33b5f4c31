"""What one update holds of each subtask, how it is corrupted, and its loss."""

from typing import ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from stpt.core.settings import Fraction, Rate, Section


class Subtask(Section):
    weight: PositiveFloat = 1.0
    """Multiplies the subtask's summed loss."""

    @property
    def needs(self) -> frozenset[str]:
        """An item trains this subtask only if it has all of these."""
        return frozenset(self._needs)

    @property
    def uses(self) -> frozenset[str]:
        """Also loaded, for the items that have them."""
        return frozenset(self._uses)

    _needs: ClassVar[tuple[str, ...]] = ()
    _uses: ClassVar[tuple[str, ...]] = ()


class Decoded(Subtask):
    """A subtask that trains the decoder."""

    label_smoothing: Rate = 0.0
    rdrop: NonNegativeFloat = 0.0
    """R-Drop: each pack is run twice, and this weighs the symmetric KL divergence between the two
    predictions, which differ by their dropout."""


class TextSubtask(Decoded):
    tokens: PositiveInt
    """Input tokens in one update, over all GPUs."""
    corpora: Literal["all", "text_only", "labelled"] = "all"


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


class S2t(Decoded, SpeechSubtask):
    """Speech to target subwords."""

    _needs = ("speech", "target")
    ctc: Rate = 0.0
    """The share of the loss that is CTC of the target, from the encoder's output."""
    shuffle_words: Fraction = 0.0
    """For recognition: the chance that an aligned utterance has its words put in random order,
    in the audio and the target alike, so that a small corpus cannot be learnt by heart."""

    @property
    def uses(self) -> frozenset[str]:
        return super().uses | ({"alignment"} if self.shuffle_words else set())


class Paired(S2t):
    """STPT's fine-tuning: the speech and its transcript are both decoded."""

    _uses = ("source",)
    shuffle_words: Literal[0] = 0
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

    _uses = ("source", "alignment")
    shuffle_words: Literal[0] = 0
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
