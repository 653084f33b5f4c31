"""Opens a fairseq checkpoint without fairseq, and without running any code from the file."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from stpt.core.errors import UserError
from stpt.methods.folder import Weights

_TENSOR_BUILDERS = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
}


class _Inert:
    """Stands in for every class and function that the file names. It only records."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def _discard(self, *_: Any) -> None:
        pass

    __setitem__ = append = extend = _discard


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _TENSOR_BUILDERS.get((module, name), _Inert)


def _load_plain(file: Any, **options: Any) -> Any:
    return _Unpickler(file, **options).load()


def read_checkpoint(path: Path) -> tuple[Weights, dict[str, Any]]:
    """The weights and the model's settings."""
    # Not weights_only=True: released checkpoints hold omegaconf and fairseq objects, which it
    # refuses. This unpickler imports nothing, and calls only the three builders above.
    module = SimpleNamespace(__name__="inert", Unpickler=_Unpickler, load=_load_plain)
    with path.open("rb") as file:
        try:
            _refuse_script_archive(path)
            stored = torch.load(file, "cpu", pickle_module=module, weights_only=False)
            weights = {key: t for key, t in stored["model"].items() if isinstance(t, torch.Tensor)}
            config = _plain(stored.get("cfg") or {}).get("model") or _plain(stored["args"])
        except UserError:
            raise
        except Exception as error:
            reason = f"{type(error).__name__}: {str(error)[:80]}".splitlines()[0]
            raise UserError(f"{path} is not a fairseq checkpoint ({reason}); check it") from None
    return weights, config


def _refuse_script_archive(path: Path) -> None:
    """torch.load would hand one to torch.jit.load, which runs its code."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("constants.pkl") for name in archive.namelist()):
                raise UserError(f"{path} is a TorchScript program; import a training checkpoint")


def _plain(value: Any) -> Any:
    """Namespaces, omegaconf nodes and enumerations as dictionaries and values."""
    if isinstance(value, _Inert):
        if not isinstance(value.state, dict):
            return _plain(value.arguments[0]) if value.arguments else None
        for field in ("_content", "_val"):
            if field in value.state:
                return _plain(value.state[field])
        return _plain(value.state)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if key != "_parent"}
    return [_plain(item) for item in value] if isinstance(value, list) else value
