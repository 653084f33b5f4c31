"""The weights that a run takes over from earlier models. A mismatch is refused, never skipped."""

from pathlib import Path
from typing import Any, cast

from stpt.components.config import ModelConfig, SpeechModelConfig
from stpt.components.model import Model
from stpt.core.errors import UserError, suggest
from stpt.core.settings import Section, flatten
from stpt.interop import wav2vec
from stpt.methods.folder import Weights, check_weights, part_of, read_architecture
from stpt.storage.model_folder import WEIGHTS, Description, find_model
from stpt.storage.tensors import read_tensors
from stpt.text.vocabulary import Vocabulary
from stpt.train.config import TrainConfig


def inherited_weights(model: Model, config: TrainConfig, sources: tuple[Path, ...]) -> Weights:
    """Where several `sources` have a part, the last one's counts."""
    own_parts = set(map(part_of, model.state_dict()))
    for part in set(config.init_parts or ()) - own_parts:
        raise UserError(f"the model has no part '{part}'; {suggest(part, sorted(own_parts))}")
    inherited: Weights = {}
    if config.wav2vec:
        part = cast(SpeechModelConfig, config.model).encoder_key
        weights = wav2vec.read_speech_encoder(config.wav2vec)
        inherited = {part + key.removeprefix(part_of(key)): each for key, each in weights.items()}
        check_weights(model, inherited, {part}, Path(config.wav2vec))
    for folder in map(find_model, sources):
        theirs, weights = read_architecture(folder), read_tensors(folder / WEIGHTS)
        parts = set(map(part_of, weights)) - set(Description.read(folder).untrained)
        parts &= set(config.init_parts or own_parts)
        if getattr(config.model, "encoder_key", None) in parts and "cmvn" in own_parts:
            parts.add("cmvn")
        if not parts:
            raise UserError(f"{folder} has no trained part that this run takes; name another model")
        if theirs.tie_embeddings and not config.model.tie_embeddings:
            weights["decoder.projection"] = weights["decoder.embedding.table.weight"]
        _check_symbols(theirs, model, parts, folder)
        check_weights(model, weights, parts, folder)
        _check_settings(theirs, config.model, parts, folder)
        inherited |= {key: weight for key, weight in weights.items() if part_of(key) in parts}
    if sources and (absent := set(config.init_parts or ()) - set(map(part_of, inherited))):
        raise UserError(f"{sources[-1]} has no trained {absent.pop()}; change init_parts")
    return inherited


def _check_symbols(there: ModelConfig, model: Model, parts: set[str], folder: Path) -> None:
    theirs, ours = there.symbols(Vocabulary.load(folder)), model.config.symbols(model.vocabulary)
    for part in sorted(parts & theirs.keys() & ours.keys()):
        if list(theirs[part]) != list(ours[part]):
            raise UserError(
                f"the {part} of {folder} has another vocabulary; train that model again, "
                "or leave the part out of init_parts"
            )


def _check_settings(there: ModelConfig, here: ModelConfig, parts: set[str], folder: Path) -> None:
    theirs, ours = (_settings_of_parts(config, parts) for config in (there, here))
    for key in sorted(theirs.keys() & ours.keys()):
        if theirs[key] != ours[key]:
            raise UserError(
                f"model.{key} is {theirs[key]} in {folder} and {ours[key]} here; make them equal"
            )


def _settings_of_parts(config: ModelConfig, parts: set[str]) -> dict[str, Any]:
    """Those that must match."""
    key = getattr(config, "encoder_key", None)
    settings = {} if parts <= {key, "cmvn"} else _to_match(config, skip=key)
    if isinstance(config, SpeechModelConfig) and key in parts:
        encoder = config.encoder_config
        settings[config.encoder_key] = _to_match(encoder) | {
            "layer": _to_match(encoder.shape(config), skip=key)
        }
    return dict(flatten(settings))


def _to_match(section: Section, skip: str | None = None) -> dict[str, Any]:
    nested = {k: _to_match(v) for k, v in section if isinstance(v, Section) and k != skip}
    return nested | section.settings_to_match()
