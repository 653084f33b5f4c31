"""Finds a model by folder or by Hugging Face name."""

import re
from functools import cache
from pathlib import Path

from stpt.core.errors import UserError


def is_hub_name(name: str) -> bool:
    """`owner/model`, unless `owner` is a folder here: a mistyped path is never looked up."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name)) and not Path(name).parent.is_dir()


def locate(name: str, files: list[str]) -> Path:
    """A folder that exists is used as it is. Otherwise `files` (patterns) are downloaded."""
    return Path(name) if Path(name).is_dir() else _download(name, tuple(files))


@cache
def _download(name: str, files: tuple[str, ...]) -> Path:
    if not is_hub_name(name):
        raise UserError(f"{name} is not a folder; name one, or a model on huggingface.co")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=list(files)))
    except OSError as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(
            f"{name} is not a folder, and huggingface.co did not give it ({reason}); check the name"
        ) from None
