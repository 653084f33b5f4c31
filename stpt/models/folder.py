"""A model on disk: one relocatable folder of JSON and safetensors, which runs no code."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from stpt.config.model import ModelConfig
from stpt.core.errors import UserError, some
from stpt.models.base import Model
from stpt.models.lm import LanguageModel
from stpt.models.s2t import S2tTransformer
from stpt.models.stemm import Stemm
from stpt.models.stpt import Stpt
from stpt.storage.model_folder import WEIGHTS, Description, find_model
from stpt.text.vocabulary import Vocabulary

type Weights = dict[str, Tensor]

_CLASSES: dict[str, Any] = {
    "stpt": Stpt,
    "stemm": Stemm,
    "s2t": S2tTransformer,
    "lm": LanguageModel,
}


def build_model(config: ModelConfig, vocabulary: Vocabulary) -> Model:
    if config.method == "stpt" and not vocabulary.phonemes:
        raise UserError("an stpt model needs phonemes; prepare the text with --method stpt")
    return _CLASSES[config.method](config, vocabulary)


def part_of(key: str) -> str:
    return key.partition(".")[0]


def save_model(
    folder: Path, description: Description, vocabulary: Vocabulary, weights: Weights
) -> None:
    description.save(folder)
    vocabulary.save(folder)
    write_tensors(folder / WEIGHTS, weights)


def write_tensors(path: Path, tensors: Weights, metadata: dict[str, str] | None = None) -> None:
    try:
        safetensors.torch.save_file(tensors, path, metadata)
    except safetensors.SafetensorError as error:
        raise UserError(f"cannot write {path} ({error}); free some disk space") from None
    path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors would keep it private.


def read_tensors(path: Path) -> tuple[Weights, dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return {key: file.get_tensor(key) for key in file.offset_keys()}, file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}); copy it again, or remove it") from None


def check_weights(model: Model, weights: Weights, parts: Collection[str], origin: Path) -> None:
    """`weights` must hold exactly the model's tensors for each of `parts`."""
    wanted = {k: w.shape for k, w in model.state_dict().items() if part_of(k) in parts}
    given = {k: w.shape for k, w in weights.items() if part_of(k) in parts}
    problems = [
        f"{key} is {list(given[key]) if key in given else 'absent'} there and "
        f"{list(wanted[key]) if key in wanted else 'absent'} here"
        for key in {**wanted, **given}
        if wanted.get(key) != given.get(key)
    ]
    if problems:
        raise UserError(
            f"{origin} does not fit the configured model: {some(problems, 1)}; "
            "give both the same architecture"
        )


def assemble(config: ModelConfig, vocabulary: Vocabulary, weights: Weights, origin: Path) -> Model:
    """A model for inference, holding exactly `weights`."""
    with torch.device("meta"):
        model = build_model(config, vocabulary)
    check_weights(model, weights, set(map(part_of, [*weights, *model.state_dict()])), origin)
    model.load_state_dict({key: weight.float() for key, weight in weights.items()}, assign=True)
    return model.eval()


def load_model(
    path: Path, parts: Collection[str] = ("speech_encoder", "decoder")
) -> tuple[Model, Description]:
    """Refuses a model in which one of `parts` is untrained."""
    folder = find_model(path)
    description = Description.read(folder)
    if missing := set(parts).intersection(description.untrained):
        raise UserError(f"{folder} has no trained {missing.pop()}; use a later stage's model")
    weights, _ = read_tensors(folder / WEIGHTS)
    return assemble(description.model, Vocabulary.load(folder), weights, folder), description
