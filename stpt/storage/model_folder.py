"""`model.json`: what a model folder says about itself."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt

from stpt.core.errors import UserError
from stpt.core.files import read_json, write_json
from stpt.core.hub import is_hub_name, locate
from stpt.core.settings import Section

FORMAT_VERSION = 2
"""Of model folders and of checkpoints."""
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
MODEL = "model"
"""Where an experiment keeps its model."""
LM = "lm"
"""Where a packed model keeps its language model."""


class Description(Section):
    format_version: PositiveInt = FORMAT_VERSION
    model: dict[str, Any]
    """The architecture. It is checked when the model is built, which needs torch."""
    untrained: tuple[str, ...] = ()
    """Parts that no stage has trained yet, and that the next stage does not inherit."""
    source_eos: bool | None = None
    """Whether T2T's source ended in `</s>`, if the model was trained on that subtask."""
    decode: dict[str, Any] = Field(default_factory=dict)
    """Settings of the search."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = read_json(folder / DESCRIPTION)
        check_version(stored, folder)
        # Every description of format 1 is one of format 2.
        return cls.check(stored | {"format_version": FORMAT_VERSION}, str(folder / DESCRIPTION))

    def save(self, folder: Path) -> None:
        write_json(folder / DESCRIPTION, self.to_dict())


def check_version(stored: Any, origin: Path) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{origin} has format version {version} and this stpt reads up to {FORMAT_VERSION}; "
            "upgrade stpt"
        )


def find_model(path: Path) -> Path:
    """Accepts a model's folder, the experiment that holds one, or a Hugging Face name."""
    if is_hub_name(str(path)):
        path = locate(str(path), ["*.json", "*.safetensors", "*.model"])
    for folder in (path, path / MODEL):
        if (folder / DESCRIPTION).exists():
            return folder
    raise UserError(f"{path} holds no model; train it first, or name a folder with {DESCRIPTION}")
