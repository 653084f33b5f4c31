"""One training run."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stpt.components.config import HeadConfig, SpeechModelConfig
from stpt.components.model import Model
from stpt.components.transformer import Transformer
from stpt.components.wav2vec_encoder import Wav2vecConfig
from stpt.core.choices import OpenSection
from stpt.core.settings import Rate, Section
from stpt.interop.wav2vec import adopt_architecture
from stpt.methods.folder import read_architecture
from stpt.methods.method import Method
from stpt.objectives.objective import Objective
from stpt.storage.model_folder import find_model
from stpt.train.progress import AverageConfig


class Subtasks(OpenSection):
    """Objectives by name. The first in `active` defines an epoch and ranks checkpoints."""

    open_to = Objective.registry
    __pydantic_extra__: dict[str, Objective] = Field(init=False)

    @property
    def active(self) -> dict[str, Objective]:
        return dict(sorted(self.__pydantic_extra__.items(), key=lambda pair: pair[1].order))


class ParameterGroup(Section):
    """Where several match a parameter, the last one that sets a key decides it."""

    match: str | tuple[str, ...]
    """Globs of parameters' names, such as `*.bias`. A module's name matches all of it."""
    lr: PositiveFloat | None = None
    """Its own peak; the schedule keeps its shape."""
    weight_decay: NonNegativeFloat | None = None
    frozen: bool | None = None
    frozen_until: NonNegativeInt | None = None
    """The number of updates that leave it unchanged."""


class OptimConfig(Section):
    """AdamW, and Muon if it is given a rate."""

    lr: PositiveFloat = 1e-3
    """The peak learning rate."""
    muon_lr: PositiveFloat | None = None
    """Trains the matrices of layers and front ends by Muon, with this peak rate."""
    warmup: NonNegativeInt = 10_000
    schedule: Literal["inverse_sqrt", "linear"] = "inverse_sqrt"
    final_lr: NonNegativeFloat = 1e-6
    """Where the linear schedule ends."""
    betas: tuple[Rate, Rate] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    """The largest gradient norm."""
    groups: tuple[ParameterGroup, ...] = ()


class RuntimeConfig(Section):
    """How the run is computed. These may change when it resumes."""

    precision: Literal["auto", "bf16", "float32"] = "auto"
    """auto: bf16 on a GPU that has it, and on a CPU that has it and is faster with it."""
    compile: bool | None = None
    """Compile each layer, on batches of fixed shape. By default, on a GPU with bf16."""
    pack_seconds: PositiveFloat | None = None
    """Audio in one forward pass; an update takes as many passes as it needs. On a GPU, the
    default is fitted to its memory."""
    pack_tokens: PositiveInt | None = None
    """The same for text."""
    workers: NonNegativeInt | None = None
    """Loader processes for each GPU."""
    threads: PositiveInt | None = None
    log_every: PositiveInt = 100
    save_minutes: PositiveFloat = 15.0
    """The checkpoint is also written after every validation."""


class TrainConfig(Section):
    subtasks: Subtasks
    model: Method
    """An architecture, or the name of a model whose architecture to take."""
    denominator: Literal["shared", "per_subtask"] = "shared"
    """Divide the summed losses by the sum of all counts, or each by its own."""
    language_alpha: NonNegativeFloat = 1.0
    """Each target language is sampled in proportion to its size to this power."""
    wav2vec: str | None = None
    """A wav2vec 2.0 or HuBERT model, by Hugging Face name or folder. The speech encoder adopts
    its architecture, and starts from its weights unless an initial model has that part."""
    init_parts: tuple[str, ...] | None = None
    """The parts to take from the initial model; by default, all that it has."""
    frozen_until: dict[str, PositiveInt] = Field(default_factory=dict)
    """Short for parameter groups with only `frozen_until`, such as `{encoder: 1000}`."""
    optim: OptimConfig = OptimConfig()
    max_updates: PositiveInt | None = None
    max_epochs: PositiveInt | None = None
    patience: PositiveInt | None = None
    """Stop after this many validations without a better loss."""
    valid_every: PositiveInt | None = None
    """Updates between validations; by default, one epoch."""
    average: AverageConfig = AverageConfig()
    seed: NonNegativeInt = 1
    runtime: RuntimeConfig = RuntimeConfig()

    @property
    def parameter_groups(self) -> list[ParameterGroup]:
        frozen = (ParameterGroup(match=k, frozen_until=n) for k, n in self.frozen_until.items())
        return [*frozen, *self.optim.groups]

    @property
    def transcript_units(self) -> str | None:
        units = (each for task in self.subtasks.active.values() for each in task.transcript_units)
        return next(units, None)

    def with_pretrained_shapes(self) -> Self:
        """This may download the pretrained model's files."""
        if self.wav2vec is None:
            return self
        model = adopt_architecture(self.model, self.wav2vec).to_dict()
        settled = self.to_dict() | {"model": model, "wav2vec": None}
        checked = self.check(settled, f"with wav2vec: {self.wav2vec}")
        return checked.model_copy(update={"wav2vec": self.wav2vec})

    @classmethod
    def resolve(cls, values: dict[str, Any]) -> dict[str, Any]:
        if isinstance(name := values.get("model"), str):
            return values | {"model": read_architecture(find_model(Path(name)))}
        return values

    @field_validator("model")
    @classmethod
    def _add_heads(cls, model: Method, info: ValidationInfo) -> Method:
        heads: dict[str, HeadConfig] = {}
        for objective in info.data.get("subtasks", Subtasks()).active.values():
            for name, head in objective.heads().items():
                if heads.setdefault(name, head) != head:
                    raise ValueError(f"two subtasks ask for different {name}s; make them equal")
        return model.with_output_heads(heads)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_updates is None and self.max_epochs is None:
            raise ValueError("set max_updates or max_epochs")
        method, network, subtasks = self.model.method, self.model.network, self.subtasks.active
        if not subtasks or not all(issubclass(network, each.network) for each in subtasks.values()):
            known = ", ".join(objectives_of(network))
            raise ValueError(f"subtasks: {method} trains some of {known}")
        encoder = getattr(self.model, "encoder_config", None)
        if self.wav2vec and not (
            isinstance(encoder, Wav2vecConfig) and isinstance(encoder.layer_type, Transformer)
        ):
            raise ValueError(f"wav2vec: this {method} model has no such encoder")
        for name, objective in subtasks.items():
            try:
                objective.check_model(self.model)
            except ValueError as error:
                raise ValueError(f"subtasks.{name}.{error}") from None
            if self.model.source_units == "none" and objective.uses & {"source", "alignment"}:
                raise ValueError(
                    f"subtasks.{name} needs a method that reads and aligns transcripts"
                )
        # With `wav2vec`, the encoder's layers are not known until `with_pretrained_shapes`.
        if isinstance(self.model, SpeechModelConfig) and not self.wav2vec:
            for head in self.model.output_heads.values():
                head.check_model(self.model)
        return self


def objectives_of(network: type[Model]) -> list[str]:
    """The names of those that can train it."""
    registry = Objective.registry
    found = {name: registry.find(name, Objective) for name in registry.names()}
    return [name for name, objective in found.items() if issubclass(network, objective.network)]
