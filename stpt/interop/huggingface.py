"""Models saved by `transformers`, read without it."""

import pickle
from pathlib import Path
from typing import Any

import torch

from stpt.core.errors import UserError
from stpt.core.files import read_json
from stpt.interop.fairseq import convert_decoder, convert_subsampler
from stpt.interop.renaming import Renamer
from stpt.methods.folder import Weights
from stpt.methods.s2t import S2tConfig
from stpt.storage.tensors import read_tensors


def read_weights(folder: Path) -> Weights:
    if files := sorted(folder.glob("model*.safetensors")):
        return {key: tensor for file in files for key, tensor in read_tensors(file).items()}
    try:
        return torch.load(folder / "pytorch_model.bin", "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(f"{folder} holds more than weights; save it as safetensors") from None


def optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def convert_speech2text(folder: Path) -> tuple[S2tConfig, Weights]:
    settings = read_json(folder / "config.json")
    if settings.get("model_type") != "speech_to_text":
        kind = settings.get("model_type")
        raise UserError(f"{folder} holds a '{kind}' model; stpt imports speech_to_text")
    features = optional_json(folder / "preprocessor_config.json")
    required = ("do_ceptral_normalize", "normalize_means", "normalize_vars", "scale_embedding")
    if switched_off := [key for key in required if not (settings | features).get(key, True)]:
        raise UserError(f"{folder} turns off {switched_off[0]}; stpt cannot import this variant")
    renamer = Renamer(read_weights(folder), folder)
    renamer.stack("encoder.stack", "model.encoder.layers", "model.encoder.layer_norm")
    subsampler = ("encoder.frontend.subsampler", "model.encoder.conv.conv_layers")
    config = {
        "frontend": convert_subsampler(renamer, *subsampler),
        "encoder_layers": settings["encoder_layers"],
        "heads": settings["encoder_attention_heads"],
        "activation": settings["activation_function"],
        "max_tokens": settings["max_target_positions"],
        **{key: settings[key] for key in ("dropout", "attention_dropout", "activation_dropout")},
        **convert_decoder(renamer, "model.decoder", "lm_head.weight"),
    }
    if settings["decoder_attention_heads"] != config["heads"]:
        raise UserError(f"{folder} has two numbers of heads; stpt cannot import this variant")
    return S2tConfig.check(config, str(folder)), renamer.finish(r"embed_positions\.weights$")


def read_pieces(folder: Path) -> list[str]:
    ids = read_json(folder / "vocab.json")
    return sorted(ids, key=ids.__getitem__)
