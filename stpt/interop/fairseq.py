"""fairseq's S2T, STPT and STEMM checkpoints as our configurations and weights."""

import re
from pathlib import Path
from typing import Any

import torch

from stpt.components.wav2vec_encoder import WAV2VEC2_BASE
from stpt.core.errors import UserError
from stpt.core.files import read_lines
from stpt.interop.checkpoints import read_checkpoint
from stpt.interop.renaming import Renamer
from stpt.methods.folder import Weights
from stpt.methods.method import Method
from stpt.methods.s2t import S2tConfig
from stpt.methods.stemm import StemmConfig
from stpt.methods.stpt import StptConfig
from stpt.text.symbols import SPECIALS

type Settings = dict[str, Any]

_BOOKKEEPING = r"\.version$|\._float_tensor$|wav2vec_model\.(quantizer|project_q|final_proj)\."
_SUPPORTED = {
    "encoder_normalize_before": True,
    "decoder_normalize_before": True,
    "no_scale_embedding": False,
    "no_token_positional_embeddings": False,
    "conv_version": "s2t_transformer",
}


def read_dictionary(path: Path) -> list[str]:
    """`symbol count` lines. Ids start after the four special symbols."""
    symbols = list(SPECIALS)
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        match = re.fullmatch(r"(.+?)[ \t]+\d+(?: #fairseq:overwrite)?[ \t]*", line)
        if not match:
            raise UserError(f"{path}:{number}: a fairseq dictionary has `symbol count` lines")
        symbols.append(match[1])
    return symbols


def convert_checkpoint(path: Path, wav2vec_heads: int | None = None) -> tuple[Method, Weights]:
    """STEMM's checkpoints do not record `wav2vec_heads`; by default each head is 64 wide."""
    weights, settings = read_checkpoint(path)
    for key, supported in _SUPPORTED.items():
        if settings.get(key) not in (None, supported):
            raise UserError(f"{path} has {key}={settings[key]}; stpt cannot import this variant")
    renamer = Renamer(weights, path)
    config: Method
    if renamer.has("encoder.transformer_layers"):
        config = _convert_s2t(renamer, settings)
    elif renamer.has("encoder.transformer_translation_layers"):
        config = _convert_stemm(renamer, settings, wav2vec_heads)
    elif renamer.has("encoder.text_encoder") or renamer.has("encoder.embed_tokens"):
        config = _convert_stpt(renamer, settings)
    else:
        raise UserError(f"{path} holds '{settings.get('arch')}'; stpt imports S2T, STPT and STEMM")
    return config, renamer.finish(_BOOKKEEPING)


def _token_input(renamer: Renamer, ours: str, theirs: str) -> None:
    renamer.module(f"{ours}.table", f"{theirs}.embed_tokens")
    if renamer.has(f"{theirs}.embed_positions.weight"):
        renamer.module(f"{ours}.input.positions", f"{theirs}.embed_positions")
    if renamer.has(f"{theirs}.layernorm_embedding"):
        renamer.module(f"{ours}.input.norm", f"{theirs}.layernorm_embedding")


def convert_decoder(renamer: Renamer, theirs: str, output: str) -> Settings:
    """Returns the settings that the weights reveal."""
    _token_input(renamer, "decoder.embedding", theirs)
    renamer.stack("decoder.stack", f"{theirs}.layers", f"{theirs}.layer_norm")
    ours = renamer.ours
    table = ours["decoder.embedding.table.weight"]
    projection = renamer.take(output) if renamer.has(output) else table
    if not (tied := torch.equal(table, projection)):
        ours["decoder.projection"] = projection
    settings = {
        "width": table.shape[1],
        "ffn": len(ours["decoder.stack.layers.0.expand.weight"]),
        "decoder_layers": renamer.count(f"{theirs}.layers"),
        "tie_embeddings": tied,
        "embedding_norm": "decoder.embedding.input.norm.weight" in ours,
        "positions": "sinusoidal",
    }
    if (positions := ours.get("decoder.embedding.input.positions.weight")) is not None:
        settings |= {"positions": "learned", "max_tokens": len(positions) - 2}
    return settings


def _shared_settings(renamer: Renamer, settings: Settings, decoder: str) -> Settings:
    """What the weights cannot reveal comes from the checkpoint's own settings."""
    heads = settings.get("encoder_attention_heads")
    if heads is None or heads != settings.get("decoder_attention_heads"):
        raise UserError(f"{renamer.origin} must record one number of attention heads; it does not")
    names = {
        "activation": "activation_fn",
        "max_tokens": "max_target_positions",
        **{name: name for name in ("dropout", "attention_dropout", "activation_dropout")},
    }
    stored = {ours: settings[key] for ours, key in names.items() if settings.get(key) is not None}
    revealed = convert_decoder(renamer, decoder, f"{decoder}.output_projection.weight")
    return {**stored, "heads": heads, **revealed}


def convert_subsampler(renamer: Renamer, ours: str, theirs: str) -> Settings:
    layers = renamer.count(theirs)
    for depth in range(layers):
        renamer.module(f"{ours}.convolutions.{depth}", f"{theirs}.{depth}")
    return {"layers": layers, "channels": len(renamer.take(f"{theirs}.0.weight"))}


def _convert_s2t(renamer: Renamer, settings: Settings) -> S2tConfig:
    renamer.stack("encoder.stack", "encoder.transformer_layers", "encoder.layer_norm")
    subsampler = ("encoder.frontend.subsampler", "encoder.subsample.conv_layers")
    own = {
        "frontend": convert_subsampler(renamer, *subsampler),
        "encoder_layers": renamer.count("encoder.transformer_layers"),
    }
    shared = _shared_settings(renamer, settings, "decoder")
    return S2tConfig.check(shared | own, str(renamer.origin))


def _convert_stpt(renamer: Renamer, settings: Settings) -> StptConfig:
    text_only = not renamer.has("encoder.text_encoder")
    text = "encoder" if text_only else "encoder.text_encoder"
    _token_input(renamer, "phoneme_input", text)
    renamer.stack("shared_encoder", f"{text}.layers", f"{text}.layer_norm")
    own = {
        "shared_layers": renamer.count(f"{text}.layers"),
        "shared_layerdrop": settings.get("encoder_layerdrop") or 0.0,
        "sharing": "pse" if renamer.has("encoder.sup_speech_encoder.layers") else "fse",
        "head_projection": renamer.has("decoder.speech_decoder.out_proj"),
    }
    if own["head_projection"]:
        renamer.module("phoneme_head", "decoder.speech_decoder.out_proj")
    if not text_only:
        fine_tuned = renamer.has("encoder.spch_encoder")
        speech = "encoder.spch_encoder" if fine_tuned else "encoder.sup_s2s_speech_encoder"
        own["speech_encoder"] = _convert_speech_encoder(
            renamer, f"{speech}.speech_encoder", settings
        )
    decoder = "decoder" if text_only else "decoder.text_decoder"
    return StptConfig.check(_shared_settings(renamer, settings, decoder) | own, str(renamer.origin))


def _convert_stemm(renamer: Renamer, settings: Settings, wav2vec_heads: int | None) -> StemmConfig:
    layers = "encoder.transformer_translation_layers"
    renamer.stack("translation_encoder.stack", layers, "encoder.translation_layer_norm")
    if renamer.has("encoder.layernorm_embedding"):
        renamer.module("translation_encoder.input.norm", "encoder.layernorm_embedding")
    own: Settings = {"encoder_layers": renamer.count(layers)}
    if renamer.has("encoder.wav2vec_model"):
        subsampler = convert_subsampler(renamer, "subsampler", "encoder.subsample.conv_layers")
        own |= {f"subsampler_{key}": value for key, value in subsampler.items()}
        own["speech_encoder"] = _convert_wav2vec(renamer, "encoder.wav2vec_model", wav2vec_heads)
    shared = _shared_settings(renamer, settings, "decoder")
    return StemmConfig.check(shared | own, str(renamer.origin))


def _convert_wav2vec(renamer: Renamer, theirs: str, heads: int | None) -> Settings:
    ours = "speech_encoder"
    renamer.module(f"{ours}.projection.norm", f"{theirs}.layer_norm")
    renamer.module(f"{ours}.projection.linear", f"{theirs}.post_extract_proj")
    renamer.tensor(f"{ours}.positions.mask_vector", f"{theirs}.mask_emb")
    renamer.stack(f"{ours}.stack", f"{theirs}.encoder.layers", f"{theirs}.encoder.layer_norm")
    frontend = convert_extractor(renamer, f"{theirs}.feature_extractor.conv_layers", _strides(None))
    ffn, width = renamer.ours[f"{ours}.stack.layers.0.expand.weight"].shape
    if heads is None and width % 64:
        raise UserError(
            f"{renamer.origin} does not record its encoder's heads; give --wav2vec_heads"
        )
    # The released models with a LayerNorm extractor are the ones with pre-norm layers.
    is_large = frontend["norm"] == "layer"
    layer = {"width": width, "ffn": ffn, "heads": heads or width // 64, "pre_norm": is_large}
    return WAV2VEC2_BASE.to_dict() | {
        "frontend": frontend,
        "layers": renamer.count(f"{theirs}.encoder.layers"),
        "layer": layer,
        **convert_positions(renamer, f"{theirs}.encoder.pos_conv.0"),
    }


def _convert_speech_encoder(renamer: Renamer, theirs: str, settings: Settings) -> Settings:
    ours = "speech_encoder"
    renamer.module(f"{ours}.projection.norm", f"{theirs}.feat_layer_norm")
    renamer.module(f"{ours}.projection.linear", f"{theirs}.feat_proj")
    renamer.tensor(f"{ours}.positions.mask_vector", f"{theirs}.mask_emb")
    renamer.stack(f"{ours}.stack", f"{theirs}.layers", f"{theirs}.layer_norm")
    strides = _strides(settings.get("conv_feature_layers"))
    return {
        "frontend": convert_extractor(renamer, f"{theirs}.subsample.conv_layers", strides),
        "frontend_grad_scale": settings.get("feature_grad_mult", 1.0),
        "layers": renamer.count(f"{theirs}.layers"),
        **convert_positions(renamer, f"{theirs}.embed_positions.0"),
    }


def convert_extractor(renamer: Renamer, theirs: str, strides: list[int]) -> Settings:
    ours, convolutions = "speech_encoder.frontend", []
    layer_norm = renamer.has(f"{theirs}.0.2.1")
    for depth, stride in enumerate(strides):
        renamer.module(f"{ours}.convolutions.{depth}", f"{theirs}.{depth}.0")
        channels, _, kernel = renamer.ours[f"{ours}.convolutions.{depth}.weight"].shape
        convolutions.append((channels, kernel, stride))
        if layer_norm or depth == 0:
            renamer.module(f"{ours}.norms.{depth}", f"{theirs}.{depth}.2{'.1' * layer_norm}")
    return {
        "type": "waveform",
        "convolutions": convolutions,
        "norm": "layer" if layer_norm else "group",
        "bias": renamer.has(f"{theirs}.0.0.bias"),
    }


def convert_positions(
    renamer: Renamer, theirs: str, gain: str = "weight_g", direction: str = "weight_v"
) -> Settings:
    for ours, name in {"gain": gain, "direction": direction, "bias": "bias"}.items():
        renamer.tensor(f"speech_encoder.positions.{ours}", f"{theirs}.{name}")
    width, group_width, kernel = renamer.ours["speech_encoder.positions.direction"].shape
    return {"position_kernel": kernel, "position_groups": width // group_width}


def _strides(expression: str | None) -> list[int]:
    """Reads `[(512,10,5)] + [(512,3,2)] * 4`, which fairseq passes to eval."""
    if not expression:
        return [5, 2, 2, 2, 2, 2, 2]
    strides = []
    for layers, repeats in re.findall(r"\[(.*?)\](?:\s*\*\s*(\d+))?", expression):
        strides += [int(s) for s in re.findall(r"(\d+)\s*\)", layers)] * int(repeats or 1)
    return strides
