"""CTC of the target, from the encoder's output. The search then scores with it too."""

from collections.abc import Callable, Sequence

from pydantic import Field
from torch import nn

from stpt.components.config import HeadConfig, ModelConfig, SpeechModelConfig
from stpt.components.model import SpeechModel
from stpt.nn.ctc import ctc
from stpt.nn.losses import log_probabilities
from stpt.objectives.batch import Batch
from stpt.objectives.objective import Auxiliary, Loss, Objective
from stpt.text.vocabulary import Vocabulary

CTC_HEAD = "ctc_head"


class CtcHeadConfig(HeadConfig):
    def build(self, model: SpeechModelConfig, vocabulary: Vocabulary) -> nn.Linear:
        return nn.Linear(model.width, len(vocabulary.target))

    def symbols(self, vocabulary: Vocabulary) -> Sequence[str]:
        return vocabulary.target.symbols


class TargetCtc(Auxiliary):
    order = 0

    weight: float = Field(0.3, gt=0, lt=1)
    """Its share of the subtask's loss."""

    def heads(self) -> dict[str, HeadConfig]:
        return {CTC_HEAD: CtcHeadConfig()}

    def check_use(self, objective: Objective, model: ModelConfig) -> None:
        if not {"speech", "target"} <= objective.needs:
            raise ValueError("is for subtasks that decode speech")

    def check_vocabulary(self, vocabulary: Vocabulary) -> None:
        if len(vocabulary.languages) > 1:
            raise ValueError(
                "CTC reads the encoder, which is not told the target language; "
                "train one language at a time, or set the subtask's ctc to 0"
            )
        if any(map(vocabulary.prompt, vocabulary.languages)):
            raise ValueError("CTC cannot write this tokenizer's prompt; set the subtask's ctc to 0")

    def loss(self, model: SpeechModel, batch: Batch, inner: Callable[[], Loss]) -> Loss:
        loss, target = inner(), batch.target
        assert loss.memory is not None
        states, frames = loss.memory
        losses = ctc(
            log_probabilities(states, model.get_submodule(CTC_HEAD)),
            frames,
            model.encoded_counts(batch.frame_counts),
            target.layout.padded(target.gold)[0],
            [count - 1 for count in batch.target_counts],  # Without `</s>`.
            model.vocabulary.target.blank,
        )
        stats = {"ctc": losses.sum() / target.count, "impossible": (losses == 0).float().mean()}
        total = loss.total.lerp(losses.sum(), self.weight)
        return loss._replace(total=total, stats=loss.stats | stats)
