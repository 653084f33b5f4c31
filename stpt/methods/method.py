"""The interface of a method: a model's settings, and the training stages that lead to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from stpt.components.config import ModelConfig
from stpt.components.model import Model
from stpt.core.choices import Choice
from stpt.core.registry import Registry
from stpt.text.vocabulary import SourceUnits, Vocabulary


@dataclass(frozen=True)
class Stage:
    """A training stage. Unless it is told otherwise, it continues the stage before it."""

    name: Literal["bitext", "text", "pretrain", "finetune", "lm"]
    """Its options are `--NAME_config` and `--NAME_args`, and its folder is `exp/NAME_*`."""
    is_separate: bool = False
    """It starts from nothing, and joins the models that the next stage starts from."""
    is_recogniser: bool = False
    """Its target is the transcript, in a vocabulary of its own, and it is decoded too."""


class Method(ModelConfig, Choice):
    registry = Registry(
        "methods",
        stpt="stpt.methods.stpt:StptConfig",
        stemm="stpt.methods.stemm:StemmConfig",
        s2t="stpt.methods.s2t:S2tConfig",
        lm="stpt.methods.lm:LmConfig",
    )
    selector = "method"

    network: ClassVar[type[Model]]
    """The model's class."""
    source_units: ClassVar[SourceUnits] = "none"
    """What a transcript becomes when it is the encoder's input."""
    source_eos: ClassVar[bool] = False
    """Whether that input ends in `</s>`, unless a model records otherwise."""
    learns_vocabulary_from_text_only: ClassVar[bool] = True

    method: str = ""
    """A built-in name, an entry point's, or `module:Class`."""

    @classmethod
    def stages(cls) -> Sequence[Stage]:
        """In order. The language model's stage is every method's, and is not listed."""
        return [Stage("bitext"), Stage("text"), Stage("pretrain"), Stage("finetune")]

    def build(self, vocabulary: Vocabulary) -> Model:
        return self.network(self, vocabulary)


def find_method(name: str) -> type[Method]:
    return Method.registry.find(name, Method)
