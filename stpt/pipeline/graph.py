"""The steps of a recipe, as plain data. `run.sh` runs them, and `stpt ablate` compares them."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict


class Step(BaseModel):
    model_config = ConfigDict(frozen=True)


class Tokenising(Step):
    """Stage 3 fills `folder` with a vocabulary and the sets' tokens."""

    folder: Path
    languages: tuple[str, ...]
    source: str
    token_type: str
    size: int
    learnt_from: tuple[str, ...]
    sets: tuple[str, ...]
    from_model: Path | None = None
    """Whose vocabulary to take, in place of learning one."""


class Training(Step):
    number: int
    """Its stage."""
    name: str
    folder: Path
    config: Path
    overrides: str
    text: Path
    train: tuple[str, ...]
    init: tuple[Path, ...]


class Decoding(Step):
    model: Path
    is_experiment: bool
    """Then it is averaged first."""
    out: Path
    sets: tuple[str, ...]
    input: Literal["audio", "text"]
    dump: Path
    lm: Path | None = None


class Preparation(Step):
    """Stages 1 to 4."""

    labelled: tuple[str, ...]
    held_out: tuple[str, ...]
    unlabelled: tuple[str, ...]
    text_only: tuple[str, ...]
    valid: tuple[str, ...]
    audio: Path
    spoken: tuple[str, ...]
    tokenisings: tuple[Tokenising, ...]
    text: Path
    aligned: tuple[str, ...]
    aligner_sets: tuple[str, ...]
    """What MFA is trained on."""


class Graph(Step):
    stages: tuple[int, ...]
    """Those to run. The steps of the others are listed too, since later ones refer to them."""
    is_provisional: bool
    """It may change once stage 1 has read the corpus."""
    plugins: tuple[str, ...]
    """The modules that the recipe names itself, and that its models may therefore name."""
    preparation: Preparation
    trainings: tuple[Training, ...]
    decodings: tuple[Decoding, ...]
    analysed: tuple[Path, ...]
    final: Path | None
    """The model to pack."""
    lm: Path | None
    packed: Path
