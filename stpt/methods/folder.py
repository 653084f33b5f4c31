"""A model on disk: one relocatable folder of JSON and safetensors, which runs no code."""

from collections.abc import Collection
from pathlib import Path

import torch
from torch import Tensor

from stpt.components.model import Model
from stpt.core.errors import UserError, some
from stpt.methods.method import Method
from stpt.storage.model_folder import DESCRIPTION, WEIGHTS, Description, find_model
from stpt.storage.tensors import read_tensors, write_tensors
from stpt.text.vocabulary import Vocabulary

type Weights = dict[str, Tensor]


def part_of(key: str) -> str:
    return key.partition(".")[0]


def check_weights(
    model: Model, weights: Weights, parts: Collection[str] | None, origin: Path
) -> None:
    """`weights` must hold exactly the model's tensors, for each of `parts` or for all."""
    parts = parts or set(map(part_of, [*weights, *model.state_dict()]))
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


def assemble(config: Method, vocabulary: Vocabulary, weights: Weights, origin: Path) -> Model:
    """A model for inference, holding exactly `weights`."""
    with torch.device("meta"):  # Drawing weights that are about to be replaced takes seconds.
        model = config.build(vocabulary)
    check_weights(model, weights, None, origin)
    stored = model.state_dict(keep_vars=True)
    if _has_other_tensors(model, set(map(id, stored.values()))):
        model = config.build(vocabulary)
    model.load_state_dict({key: w.to(stored[key].dtype) for key, w in weights.items()}, assign=True)
    return model.eval()


def _has_other_tensors(model: Model, stored: set[int]) -> bool:
    """Such as a table of positions that is computed when its module is built."""
    attributes = (value for module in model.modules() for value in vars(module).values())
    held = (*attributes, *model.buffers())
    return any(isinstance(each, Tensor) and id(each) not in stored for each in held)


def read_architecture(folder: Path) -> Method:
    return Method.check(Description.read(folder).model, str(folder / DESCRIPTION), stored=True)


def load_model(
    path: Path, parts: Collection[str] = ("speech_encoder", "decoder")
) -> tuple[Model, Description]:
    """Refuses a model in which one of `parts` is untrained."""
    folder = find_model(path)
    description = Description.read(folder)
    if missing := set(parts).intersection(description.untrained):
        raise UserError(f"{folder} has no trained {missing.pop()}; use a later stage's model")
    config, vocabulary = read_architecture(folder), Vocabulary.load(folder)
    return assemble(config, vocabulary, read_tensors(folder / WEIGHTS), folder), description


def save_model(
    folder: Path, description: Description, vocabulary: Vocabulary, weights: Weights
) -> None:
    description.save(folder)
    vocabulary.save(folder)
    write_tensors(folder / WEIGHTS, weights)
