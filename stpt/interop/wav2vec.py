"""wav2vec 2.0 and HuBERT models of `transformers`, as our speech encoder."""

from pathlib import Path
from typing import Any

import torch

from stpt.components.config import SpeechModelConfig
from stpt.components.wav2vec_encoder import Wav2vecConfig
from stpt.core.errors import UserError
from stpt.core.files import read_json
from stpt.core.hub import locate
from stpt.interop.fairseq import convert_positions
from stpt.interop.huggingface import optional_json, read_weights
from stpt.interop.renaming import Renamer
from stpt.methods.folder import Weights
from stpt.methods.method import Method

_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors"]
_LAYER = {
    "attention": "attention",
    "attention_norm": "layer_norm",
    "expand": "feed_forward.intermediate_dense",
    "contract": "feed_forward.output_dense",
    "ffn_norm": "final_layer_norm",
}
_HEADS = r"^(lm_head|quantizer|project_hid|project_q|final_proj|label_embeddings_concat)\b"
_REGULARISATION = {"frontend_grad_scale", "layerdrop", "input_dropout"}
_BASE_GRADIENT_SCALE = 0.1
"""What the Base models were pre-trained with; not every configuration file records it."""


def _folder(name: str) -> Path:
    folder = locate(name, _FILES)
    return folder if any(folder.glob("model*.safetensors")) else locate(name, ["pytorch_model.bin"])


def read_encoder_config(name: str) -> Wav2vecConfig:
    folder = _folder(name)
    settings = read_json(folder / "config.json")
    if settings.get("model_type") not in ("wav2vec2", "hubert"):
        raise UserError(f"{name} is a '{settings.get('model_type')}'; name a wav2vec2 or hubert")
    grouped = settings["feat_extract_norm"] == "group"
    shapes = (settings[f"conv_{key}"] for key in ("dim", "kernel", "stride"))
    features = optional_json(folder / "preprocessor_config.json")
    architecture = {
        "frontend": {
            "type": "waveform",
            "convolutions": list(zip(*shapes, strict=True)),
            "norm": settings["feat_extract_norm"],
            "bias": settings["conv_bias"],
            "standardise": features.get("do_normalize", not grouped),
        },
        "frontend_grad_scale": _BASE_GRADIENT_SCALE if grouped else 1.0,
        "layers": settings["num_hidden_layers"],
        "layer": {
            "width": settings["hidden_size"],
            "heads": settings["num_attention_heads"],
            "ffn": settings["intermediate_size"],
            "activation": settings["hidden_act"],
            "pre_norm": settings["do_stable_layer_norm"],
            "dropout": settings["hidden_dropout"],
            "attention_dropout": settings["attention_dropout"],
            "activation_dropout": settings["activation_dropout"],
        },
        "layerdrop": settings["layerdrop"],
        "input_dropout": settings["feat_proj_dropout"],
        "scale_features": False,
        "position_kernel": settings["num_conv_pos_embeddings"],
        "position_groups": settings["num_conv_pos_embedding_groups"],
    }
    return Wav2vecConfig.check(architecture, name)


def adopt_architecture(model: Method, name: str) -> Method:
    """Gives the speech encoder the shape of the model `name`. Regularisation that the settings
    name themselves is kept."""
    assert isinstance(model, SpeechModelConfig)
    own: dict[str, Any] = {}
    if model.encoder_key in model.model_fields_set:
        own = model.encoder_config.model_dump(include=_REGULARISATION, exclude_unset=True)
    encoder = read_encoder_config(name).to_dict() | own
    return type(model).check(
        model.to_dict() | {model.encoder_key: encoder}, f"with wav2vec: {name}"
    )


def read_speech_encoder(name: str) -> Weights:
    stored = read_weights(_folder(name))
    stripped = {k.removeprefix("wav2vec2.").removeprefix("hubert."): w for k, w in stored.items()}
    renamer, ours = Renamer(stripped, name), "speech_encoder"
    for depth in range(renamer.count("feature_extractor.conv_layers")):
        layer = f"feature_extractor.conv_layers.{depth}"
        renamer.module(f"{ours}.frontend.convolutions.{depth}", f"{layer}.conv")
        if renamer.has(f"{layer}.layer_norm"):
            renamer.module(f"{ours}.frontend.norms.{depth}", f"{layer}.layer_norm")
    renamer.module(f"{ours}.projection.norm", "feature_projection.layer_norm")
    renamer.module(f"{ours}.projection.linear", "feature_projection.projection")
    renamer.stack(f"{ours}.stack", "encoder.layers", "encoder.layer_norm", _LAYER)
    convolution = "encoder.pos_conv_embed.conv"
    names = [f"parametrizations.weight.original{number}" for number in (0, 1)]
    convert_positions(renamer, convolution, *names * renamer.has(f"{convolution}.parametrizations"))
    mask_vector = f"{ours}.positions.mask_vector"
    if renamer.has("masked_spec_embed"):
        renamer.tensor(mask_vector, "masked_spec_embed")
    else:  # Models that were fine-tuned without masking have none.
        shape = renamer.ours[f"{ours}.positions.bias"].shape
        renamer.ours[mask_vector] = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    return renamer.finish(_HEADS)
