"""STPT's fine-tuning: the speech and its transcript are both decoded, and the text teaches."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from stpt.components.layer import ForwardPass
from stpt.components.model import SpeechTextModel
from stpt.core.settings import Fraction, Rate
from stpt.nn.attention import attend
from stpt.nn.dropout import scale_gradient
from stpt.nn.losses import Projection, count_correct, cross_entropy, log_probabilities, masked_sum
from stpt.nn.packed import IGNORED, Layout
from stpt.objectives.batch import Batch
from stpt.objectives.objective import Loss
from stpt.objectives.s2t import S2t


class Paired(S2t):
    order = 0
    network = SpeechTextModel
    appends_source_eos = True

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

    @property
    def uses(self) -> set[str]:
        return self.needs | {"source"}

    def count(self, batch: Batch) -> int:
        return 2 * batch.target.count

    def loss(self, model: SpeechTextModel, batch: Batch) -> Loss:
        heard, target = batch.forward_pass(), batch.target
        read = ForwardPass(rng=heard.rng)
        speech, text = (
            (scale_gradient(states, self.encoder_grad_scale), layout)
            for states, layout in (
                model.encode(batch.speech, heard),
                model.encode_text(batch.source, read),
            )
        )
        hidden = model.decoder(target, speech)
        speech_loss, text_loss, correct = model.compiled(guided_cross_entropy)(
            hidden,
            model.decoder(target, text),
            model.decoder.logits,
            target.gold,
            batch.has_source[target.layout.sequence],
            self.kd,
            self.label_smoothing,
        )
        loss, sums = speech_loss + text_loss, {"speech_loss": speech_loss, "acc": correct}
        if self.car:  # It compares the last layer's outputs, before the final LayerNorm.
            sums["car"] = model.compiled(cross_attentive_regularisation)(
                *heard.layers[-1], *read.layers[-1], batch.has_source[speech[1].sequence]
            )
            loss = loss + self.car * sums["car"]
        stats = {key: total / target.count for key, total in sums.items()}
        return Loss(loss, stats, hidden, speech, heard.layers)


def guided_cross_entropy(
    speech: Tensor,
    text: Tensor,
    project: Projection,
    gold: Tensor,
    has_text: Tensor,
    kd: float,
    smoothing: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The speech branch's loss, partly distilled from the text branch; the text branch's; and the
    speech branch's correct rows. Rows without text learn from the gold alone."""
    log_s, log_t = log_probabilities(speech, project), log_probabilities(text, project)
    distilled = -(log_t.detach().exp() * log_s).sum(1)
    speech_loss = cross_entropy(log_s, gold).lerp(distilled, kd * has_text.float())
    return (
        masked_sum(speech_loss, gold != IGNORED),
        masked_sum(cross_entropy(log_t, gold, smoothing), has_text & (gold != IGNORED)),
        count_correct(log_s, gold),
    )


def cross_attentive_regularisation(
    speech: Tensor, frames: Layout, text: Tensor, tokens: Layout, counted: Tensor
) -> Tensor:
    """How far each speech frame, rebuilt from the text, is from itself rebuilt from speech."""
    x, y = ((h / (h.norm(dim=1, keepdim=True) + 1e-6))[:, None] for h in (speech, text))
    queries = x * x.shape[2] ** 0.5  # Undoes attention's own scaling.
    from_text = attend(queries, y, y, frames, tokens)
    from_speech = attend(queries.detach(), x.detach(), x.detach(), frames, frames)
    return masked_sum((from_text - from_speech)[:, 0].float().norm(dim=1), counted)
