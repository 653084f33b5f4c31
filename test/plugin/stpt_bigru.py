"""A plugin: a recurrent encoder, an objective with a loss of its own, and a one-stage method."""

from collections.abc import Sequence

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from stpt.components.config import HeadConfig, ModelConfig, SpeechModelConfig
from stpt.components.encoder import Encoder, EncoderConfig
from stpt.components.layer import ForwardPass
from stpt.components.model import SpeechModel
from stpt.methods.method import Method, Stage
from stpt.nn.packed import Layout, Sequences, Speech
from stpt.nn.padded import call_padded
from stpt.objectives.batch import Batch, BatchShape, Example, join
from stpt.objectives.context import Context, Item
from stpt.objectives.objective import Loss
from stpt.objectives.s2t import S2t
from stpt.text.vocabulary import Vocabulary


class BiGruConfig(EncoderConfig):
    residual: bool = True

    def build(self, model: ModelConfig) -> Encoder:
        return BiGru(self, model)


class BiGru(Encoder):
    def __init__(self, config: BiGruConfig, model: ModelConfig) -> None:
        super().__init__(config, model)  # This builds the front end.
        self.residual = config.residual
        self.layers = nn.ModuleList(
            nn.GRU(self.width, self.width // 2, bidirectional=True) for _ in range(config.layers)
        )

    def forward(self, x: Tensor, frames: Layout, forward_pass: ForwardPass | None) -> Tensor:
        outputs = call_padded(self._run_padded, x, frames)
        if forward_pass:
            forward_pass.layers += [(output, frames) for output in outputs]
        return outputs[-1]

    def _run_padded(self, x: Tensor, lengths: Tensor) -> list[Tensor]:
        outputs = []
        for layer in self.layers:
            steps = pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
            change = pad_packed_sequence(layer(steps)[0], batch_first=True)[0]
            outputs.append(x := x + change if self.residual else change)
        return outputs


class CounterConfig(HeadConfig):
    def build(self, model: SpeechModelConfig, vocabulary: Vocabulary) -> nn.Module:
        return nn.Linear(model.width, 1)


class CountedS2t(S2t):
    """Translates, and also makes the encoder's frames add up to the translation's words."""

    count_weight: PositiveFloat = 0.1

    def heads(self) -> dict[str, HeadConfig]:
        return super().heads() | {"counter": CounterConfig()}

    def example(self, item: Item) -> Example:
        example = super().example(item)
        example.words = item.context.vocabulary.target.starts_word[item.tokens("target")].sum()
        return example

    def collate(
        self, examples: Sequence[Example], context: Context, shape: BatchShape | None = None
    ) -> Batch:
        batch = super().collate(examples, context, shape)
        batch.words = join([example.words[None] for example in examples], batch.speech.frames.slots)
        return batch

    def loss(self, model: SpeechModel, batch: Batch) -> Loss:
        loss = super().loss(model, batch)
        states, frames = loss.layers[-1]
        shares = model.get_submodule("counter")(states)[:, 0].float().sigmoid() * frames.real
        counted = torch.zeros_like(batch.words).float().index_add(0, frames.sequence, shares)
        error = (counted - batch.words).abs().sum()
        stats = loss.stats | {"count_error": error / len(batch.ids)}
        return loss._replace(total=loss.total + self.count_weight * error, stats=stats)


class Direct(SpeechModel):
    def __init__(self, config: "DirectConfig", vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.listener = config.listener.build(config)
        self.norm = nn.LayerNorm(config.width)
        self.decoder = config.decoder.build(config, vocabulary.target, attends=True)

    def encode(self, speech: Speech, forward_pass: ForwardPass | None = None) -> Sequences:
        states = self.listener.encode(self.listener.embed(speech), speech.frames, forward_pass)
        return self.norm(states), speech.frames


class DirectConfig(Method, SpeechModelConfig):
    network = Direct
    encoder_key = "listener"

    listener: EncoderConfig = BiGruConfig()

    @classmethod
    def stages(cls) -> Sequence[Stage]:
        return [Stage("finetune")]
