"""CTC of the transcript, on any encoder layer, trained beside translation.

It teaches the encoder to hear, which a few hours of translations cannot, and its head is a
recogniser in its own right.
"""

from collections.abc import Callable, Sequence
from typing import Literal, cast

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from stpt.components.config import HeadConfig, ModelConfig, SpeechModelConfig
from stpt.components.model import SpeechModel
from stpt.core.settings import Section
from stpt.nn.ctc import ctc
from stpt.nn.losses import masked_sum
from stpt.nn.packed import Sequences
from stpt.objectives.batch import Batch, Example
from stpt.objectives.context import Item
from stpt.objectives.objective import Auxiliary, Loss, Objective
from stpt.text.tokenizer import Tokenizer
from stpt.text.vocabulary import Vocabulary

TRANSCRIPT_HEAD = "transcript_head"


class _HeadSettings(Section):
    units: Literal["characters", "phonemes"] = "characters"
    layer: PositiveInt | None = None
    """Counts all the encoder layers that speech passes through, from 1. By default, the last one
    of the speech encoder."""
    labels_per_frame: PositiveInt = 2
    """CTC needs a step for each label, and one more between equal labels. Speech can have 25
    characters a second, which is as many as most front ends have frames."""


class TranscriptHeadConfig(HeadConfig, _HeadSettings):
    def check_model(self, model: SpeechModelConfig) -> None:
        if not 1 <= (self.layer or model.encoder_config.layers) <= len(model.layer_widths):
            raise ValueError(f"transcript_ctc needs a layer from 1 to {len(model.layer_widths)}")

    def build(self, model: SpeechModelConfig, vocabulary: Vocabulary) -> "TranscriptHead":
        layer = self.layer or model.encoder_config.layers
        width, tokenizer = model.layer_widths[layer - 1], vocabulary.transcript_tokenizer
        return TranscriptHead(layer, width, self.labels_per_frame, tokenizer)

    def symbols(self, vocabulary: Vocabulary) -> Sequence[str]:
        return vocabulary.transcript.target.symbols if vocabulary.transcript else ()


class TranscriptHead(nn.Module):
    def __init__(self, layer: int, width: int, labels_per_frame: int, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.layer, self.labels_per_frame, self.tokenizer = layer, labels_per_frame, tokenizer
        self.norm = nn.LayerNorm(width)
        self.linear = nn.Linear(width, labels_per_frame * len(tokenizer))

    def forward(self, layers: Sequence[Sequences]) -> Sequences:
        """Log-probabilities, with `labels_per_frame` rows for each frame."""
        (states, frames), times = layers[self.layer - 1], self.labels_per_frame
        log_p = self.linear(self.norm(states)).float().view(-1, len(self.tokenizer)).log_softmax(1)
        steps = frames.resized(times * frames.real_lengths, len(log_p), times * frames.longest)
        return log_p, steps


class TranscriptCtc(Auxiliary, _HeadSettings):
    """`weight` multiplies its summed loss, which is added to the subtask's."""

    is_validated = True

    @property
    def transcript_units(self) -> str:
        return self.units

    def heads(self) -> dict[str, HeadConfig]:
        settings = {name: getattr(self, name) for name in _HeadSettings.model_fields}
        return {TRANSCRIPT_HEAD: TranscriptHeadConfig(**settings)}

    def check_use(self, objective: Objective, model: ModelConfig) -> None:
        if not (isinstance(model, SpeechModelConfig) and {"speech", "target"} <= objective.needs):
            raise ValueError("is for subtasks that decode speech")

    def add_to_example(self, example: Example, item: Item) -> None:
        labels = item.tokens("transcript")
        # No sound stands for the space before the first word.
        example.transcript = labels[1:] if self.units == "characters" else labels

    def add_to_batch(self, batch: Batch, examples: Sequence[Example]) -> None:
        # One label more, so that a batch without any transcript still has a column.
        labels = [torch.tensor([*example.transcript.tolist(), 0]) for example in examples]
        batch.transcripts = pad_sequence(labels, batch_first=True)
        batch.transcript_counts = [len(each) - 1 for each in labels]
        batch.has_transcript = torch.tensor(batch.transcript_counts) > 0

    def loss(self, model: SpeechModel, batch: Batch, inner: Callable[[], Loss]) -> Loss:
        loss, head = inner(), cast(TranscriptHead, model.get_submodule(TRANSCRIPT_HEAD))
        log_p, steps = head(loss.layers)
        frame_counts = model.encoded_counts(batch.frame_counts, head.layer)
        losses = ctc(
            log_p,
            steps,
            [head.labels_per_frame * count for count in frame_counts],
            batch.transcripts,
            batch.transcript_counts,
            head.tokenizer.blank,
        )
        total = masked_sum(losses, batch.has_transcript)
        stats = {
            "transcript_ctc": total / max(1, sum(batch.transcript_counts)),
            "transcript_impossible": ((losses == 0) & batch.has_transcript).float().mean(),
        }
        # The dev loss stays the decoder's own, so that it shows whether the decoder listens.
        weight = self.weight if model.training else 0
        return loss._replace(total=loss.total + weight * total, stats=loss.stats | stats)
