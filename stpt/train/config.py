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

from stpt.config.model import FbankConfig, LmConfig, ModelConfig
from stpt.config.subtasks import Decoded, S2t, SpeechSubtask, Subtasks
from stpt.core.settings import Rate, Section
from stpt.storage.model_folder import Description, find_model

SUBTASKS_OF = {
    "stpt": ("t2t", "ssl", "s2p", "s2t", "paired", "mixup"),
    "stemm": ("t2t", "s2t", "mixup"),
    "s2t": ("s2t",),
    "lm": ("lm",),
}


class OptimConfig(Section):
    """AdamW."""

    lr: PositiveFloat = 1e-3
    """The peak learning rate."""
    warmup: NonNegativeInt = 10_000
    schedule: Literal["inverse_sqrt", "linear"] = "inverse_sqrt"
    final_lr: NonNegativeFloat = 1e-6
    """Where the linear schedule ends."""
    betas: tuple[Rate, Rate] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    """The largest gradient norm."""


class AverageConfig(Section):
    """Which validated snapshots are kept, and averaged into the run's model."""

    count: PositiveInt = 10
    of: Literal["last", "best"] = "last"


class RuntimeConfig(Section):
    """How the run is computed. These may change when it resumes."""

    precision: Literal["auto", "bf16", "float32"] = "auto"
    """auto: bf16 on a GPU that has it."""
    compile: bool | None = None
    """Compile each block, on packs of fixed shape. By default, on a GPU with bf16."""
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
    model: ModelConfig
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
    """Parts that are not trained before the given update, such as `{encoder: 1000}`. Their
    gradient is zero until then, so weight decay and Adam's step count still apply to them."""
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

    @model_validator(mode="before")
    @classmethod
    def _read_named_model(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(name := values.get("model"), str):
            return values | {"model": Description.read(find_model(Path(name))).model}
        return values

    @field_validator("model")
    @classmethod
    def _add_ctc_head(cls, model: ModelConfig, info: ValidationInfo) -> ModelConfig:
        subtasks = info.data.get("subtasks", Subtasks()).active.values()
        has_ctc = any(isinstance(subtask, S2t) and subtask.ctc for subtask in subtasks)
        return model.model_copy(update={"ctc_head": has_ctc})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_updates is None and self.max_epochs is None:
            raise ValueError("set max_updates or max_epochs")
        known = SUBTASKS_OF[self.model.method]
        if not self.subtasks.active or any(name not in known for name in self.subtasks.active):
            raise ValueError(f"subtasks: {self.model.method} trains some of {', '.join(known)}")
        if self.wav2vec and self.model.method not in ("stpt", "stemm"):
            raise ValueError(f"wav2vec: the {self.model.method} model has no such encoder")
        for name, subtask in self.subtasks.active.items():
            if isinstance(subtask, Decoded) and subtask.rdrop and not self.model.has_dropout:
                raise ValueError(f"subtasks.{name}.rdrop does nothing unless model.dropout is set")
            if not isinstance(subtask, SpeechSubtask) or isinstance(self.model, LmConfig):
                continue
            if subtask.specaugment and not isinstance(self.model.frontend, FbankConfig):
                raise ValueError(f"subtasks.{name}.specaugment needs the fbank front end")
            if self.model.method == "s2t" and (subtask.time_mask or subtask.channel_mask):
                raise ValueError(f"subtasks.{name}: the s2t model is masked by specaugment only")
            if self.model.method == "s2t" and "alignment" in subtask.uses:
                raise ValueError(f"subtasks.{name}.shuffle_words needs a method that aligns words")
        return self
