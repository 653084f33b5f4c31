"""The weights that a run takes over from earlier models. A mismatch is refused, never skipped."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stpt.config.model import LayerConfig, ModelConfig
from stpt.core.errors import UserError, suggest
from stpt.interop import wav2vec
from stpt.models.base import Model
from stpt.models.folder import Weights, check_weights, part_of, read_tensors
from stpt.storage.model_folder import WEIGHTS, Description, find_model
from stpt.text.vocabulary import Vocabulary
from stpt.train.config import TrainConfig

_SPEECH_PARTS = {"speech_encoder", "encoder"}
_SYMBOLS_OF = {"decoder": "pieces", "ctc_head": "pieces", "phoneme_input": "phonemes"}
_SHAPELESS = {
    "heads",
    "activation",
    "pre_norm",
    "scale_features",
    "sinusoids",
    "convolutions",
    "standardise",
    "cmvn",
}
"""Settings that change what weights mean without changing their shapes."""


def inherited_weights(model: Model, config: TrainConfig, sources: tuple[Path, ...]) -> Weights:
    """Where several `sources` have a part, the last one's counts."""
    own_parts = set(map(part_of, model.state_dict()))
    for part in {*(config.init_parts or ()), *config.frozen_until} - own_parts:
        raise UserError(f"the model has no part '{part}'; {suggest(part, sorted(own_parts))}")
    inherited: Weights = {}
    if config.wav2vec:
        inherited = wav2vec.read_speech_encoder(config.wav2vec)
        check_weights(model, inherited, {"speech_encoder"}, Path(config.wav2vec))
    for folder in map(find_model, sources):
        description, (weights, _) = Description.read(folder), read_tensors(folder / WEIGHTS)
        parts = set(map(part_of, weights)) - set(description.untrained)
        parts &= set(config.init_parts or own_parts)
        if parts & _SPEECH_PARTS and "cmvn" in own_parts:
            parts.add("cmvn")
        if not parts:
            raise UserError(f"{folder} has no trained part that this run takes; name another model")
        if description.model.tie_embeddings and not config.model.tie_embeddings:
            weights["decoder.projection"] = weights["decoder.embedding.table.weight"]
        _check_symbols(model.vocabulary, folder, parts)
        check_weights(model, weights, parts, folder)
        _check_settings(description.model, config.model, parts, folder)
        inherited |= {key: weight for key, weight in weights.items() if part_of(key) in parts}
    if sources and (absent := set(config.init_parts or ()) - set(map(part_of, inherited))):
        raise UserError(f"{sources[-1]} has no trained {absent.pop()}; change init_parts")
    return inherited


def _check_symbols(vocabulary: Vocabulary, folder: Path, parts: set[str]) -> None:
    theirs = Vocabulary.load(folder)
    for part in sorted(parts & _SYMBOLS_OF.keys()):
        if getattr(theirs, _SYMBOLS_OF[part]) != getattr(vocabulary, _SYMBOLS_OF[part]):
            raise UserError(
                f"the {part} of {folder} has another vocabulary; train that model again, "
                "or leave the part out of init_parts"
            )


def _check_settings(there: ModelConfig, here: ModelConfig, parts: set[str], folder: Path) -> None:
    theirs, ours = (_shapeless_settings(config, parts) for config in (there, here))
    for key in sorted(theirs.keys() & ours.keys()):
        if theirs[key] != ours[key]:
            raise UserError(
                f"model.{key} is {theirs[key]} in {folder} and {ours[key]} here; make them equal"
            )


def _shapeless_settings(config: ModelConfig, parts: set[str]) -> dict[str, Any]:
    values = config.model_dump(mode="json")
    speech_encoder = values.pop("speech_encoder", {})
    if not speech_encoder.get("layer"):
        speech_encoder["layer"] = {name: values[name] for name in LayerConfig.model_fields}
    if parts <= {"speech_encoder", "cmvn"}:
        values = {}
    if "speech_encoder" in parts:
        values["speech_encoder"] = speech_encoder
    return {key: value for key, value in flatten(values) if key.rpartition(".")[2] in _SHAPELESS}


def flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
