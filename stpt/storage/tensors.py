"""Files of named tensors: torch's (`pt`), or NumPy's (`np`), which load no torch."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import safetensors

from stpt.core.errors import UserError

type Library = Literal["pt", "np"]


def write_tensors(
    path: Path,
    tensors: Mapping[str, Any],
    metadata: dict[str, str] | None = None,
    library: Library = "pt",
) -> None:
    module = importlib.import_module("safetensors." + {"pt": "torch", "np": "numpy"}[library])
    try:
        module.save_file(tensors, path, metadata)
    except safetensors.SafetensorError as error:
        raise UserError(f"cannot write {path} ({error}); free some disk space") from None
    path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors would keep it private.


def read_tensors(path: Path, library: Library = "pt") -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, library) as file:
            return {key: file.get_tensor(key) for key in file.offset_keys()}
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}); copy it again, or remove it") from None
