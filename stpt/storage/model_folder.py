"""`model.json`: what a model folder says about itself."""

from pathlib import Path
from typing import Any, Self

from pydantic import PositiveInt

from stpt.config.model import ModelConfig
from stpt.core.errors import UserError
from stpt.core.files import read_json, write_json
from stpt.core.hub import is_hub_name, locate
from stpt.core.settings import Section
from stpt.decode.config import DecodeConfig

FORMAT_VERSION = 1
"""Of model folders and of checkpoints."""
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
MODEL = "model"
"""Where an experiment keeps its model."""
LM = "lm"
"""Where a packed model keeps its language model."""


class Description(Section):
    format_version: PositiveInt = FORMAT_VERSION
    model: ModelConfig
    untrained: tuple[str, ...] = ()
    """Parts that no stage has trained yet, and that the next stage does not inherit."""
    source_eos: bool | None = None
    """Whether T2T's source ended in `</s>`, if the model was trained on that subtask."""
    decode: DecodeConfig = DecodeConfig()

    @property
    def closes_source(self) -> bool:
        return self.model.method == "stpt" if self.source_eos is None else self.source_eos

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = read_json(folder / DESCRIPTION)
        check_version(stored, folder)
        return cls.check(stored, str(folder / DESCRIPTION))

    def save(self, folder: Path) -> None:
        write_json(folder / DESCRIPTION, self.model_dump(mode="json"))


def check_version(stored: Any, origin: Path) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version != FORMAT_VERSION:
        raise UserError(
            f"{origin} has format version {version} and this stpt reads {FORMAT_VERSION}; "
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
