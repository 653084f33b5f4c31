"""ESPnet's own Conformer and E-Branchformer encoders, configured as in its recipes."""

import inspect
import pkgutil
import re
from contextlib import ExitStack
from functools import partial
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from stpt.components.config import ModelConfig
from stpt.components.encoder import Encoder, EncoderConfig
from stpt.components.filterbanks import FilterbankInput, Filterbanks
from stpt.components.frontend import Frontend, FrontendConfig, Geometry
from stpt.components.layer import ForwardPass, LayerConfig
from stpt.core.errors import suggest
from stpt.core.settings import merge
from stpt.nn.packed import Layout
from stpt.nn.padded import call_padded

_SUBSAMPLING = "espnet2.legacy.nets.pytorch_backend.transformer.subsampling:Conv2dSubsampling"
_CONVOLUTIONS = {
    "conv2d": [(3, 2), (3, 2)],
    "conv2d1": [(3, 1), (3, 1)],
    "conv2d2": [(3, 2), (3, 1)],
    "conv2d6": [(3, 2), (5, 3)],
    "conv2d8": [(3, 2), (3, 2), (3, 2)],
}
"""The kernel and stride of each layer of each `input_layer`."""
_NEED_ESPNETS_CTC = ("interctc_layer_idx", "interctc_use_conditioning", "ctc_trim")
_MAY_DIFFER = re.compile("_rate$|checkpoint|flash|max_pos_emb_len|output_size")
"""Keys that leave a trained encoder's output as it is, or that show in its weights' shapes."""


class Conv2dConfig(FilterbankInput):
    """ESPnet's subsampling. It has no padding, so it runs on the packed signal as it is."""

    must_match = ("cmvn", "input_layer")

    input_layer: Literal["conv2d", "conv2d1", "conv2d2", "conv2d6", "conv2d8"] = "conv2d"

    @property
    def geometry(self) -> Geometry:
        return Geometry.of_convolutions(_CONVOLUTIONS[self.input_layer])

    def build(self, width: int) -> "Conv2dFrontend":
        return Conv2dFrontend(self, width)


class Conv2dFrontend(Frontend):
    def __init__(self, config: Conv2dConfig, width: int) -> None:
        super().__init__()
        self.width, self.gap = width, config.geometry.gap
        subsampling = pkgutil.resolve_name(_SUBSAMPLING + config.input_layer.removeprefix("conv2d"))
        self.subsampling = subsampling(config.bins, width, 0.0, nn.Identity())

    def forward(self, speech: Filterbanks) -> Tensor:
        frames = self.subsampling(speech.signal[None], None)[0][0]
        return frames.index_select(0, speech.frames.spread(self.gap))


class EspnetEncoderConfig(EncoderConfig):
    espnet_class: ClassVar[str]

    frontend: FrontendConfig = Conv2dConfig()
    encoder_conf: dict[str, Any] = Field(default_factory=dict)
    """ESPnet's section of that name. `output_size` is the model's width unless it is set."""

    @classmethod
    def expand(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Two of ESPnet's keys are settings of every encoder here."""
        conf = dict(values.get("encoder_conf") or {})
        ours = {"layers": conf.pop("num_blocks")} if "num_blocks" in conf else {}
        if "input_layer" in conf:
            ours["frontend"] = {"input_layer": conf.pop("input_layer")}
        if "layers" in ours and "layers" in values:
            raise ValueError("layers and encoder_conf.num_blocks are one setting; keep one")
        return merge({"layers": cls._defaults()["num_blocks"]} | values, ours) | {
            "encoder_conf": conf
        }

    @field_validator("encoder_conf")
    @classmethod
    def _check_conf(cls, conf: dict[str, Any]) -> dict[str, Any]:
        for key in conf.keys() - cls._defaults().keys():
            raise ValueError(f"unknown key '{key}'; {suggest(key, cls._defaults())}")
        for key in filter(conf.get, _NEED_ESPNETS_CTC):
            raise ValueError(f"{key} needs ESPnet's CTC; give a subtask a transcript_ctc instead")
        return conf

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        _, *parameters = inspect.signature(
            pkgutil.resolve_name(cls.espnet_class)
        ).parameters.values()
        return {parameter.name: parameter.default for parameter in parameters}

    def settings_to_match(self) -> dict[str, Any]:
        conf = self._defaults() | self.encoder_conf
        return {"encoder_conf": {k: v for k, v in conf.items() if not _MAY_DIFFER.search(k)}}

    def shape(self, model: LayerConfig) -> LayerConfig:
        return LayerConfig(width=self.encoder_conf.get("output_size", model.width), heads=1)

    def check_model(self, model: LayerConfig) -> None:
        """ESPnet checks its settings only by using them."""
        try:
            with torch.device("meta"):
                self.build_layers(self.shape(model).width)
        except Exception as error:
            raise ValueError(f"ESPnet refuses encoder_conf: {error!r}") from None

    def build_layers(self, width: int) -> nn.Module:
        conf = self.encoder_conf | {"output_size": width, "num_blocks": self.layers}
        return pkgutil.resolve_name(self.espnet_class)(width, input_layer=None, **conf)

    def build(self, model: ModelConfig) -> "EspnetEncoder":
        return EspnetEncoder(self, model)


class EspnetConformer(EspnetEncoderConfig):
    espnet_class = "espnet2.asr.encoder.conformer_encoder:ConformerEncoder"


class EspnetEBranchformer(EspnetEncoderConfig):
    espnet_class = "espnet2.asr.encoder.e_branchformer_encoder:EBranchformerEncoder"


class EspnetEncoder(Encoder):
    """It trains on padded batches and decodes one utterance at a time, as ESPnet does."""

    def __init__(self, config: EspnetEncoderConfig, model: ModelConfig) -> None:
        super().__init__(config, model)
        self.espnet: Any = config.build_layers(self.width)

    def forward(self, x: Tensor, frames: Layout, forward_pass: ForwardPass | None) -> Tensor:
        call = partial(self._call, with_layers=forward_pass is not None)
        output, *layers = call_padded(call, x, frames, alone=not self.training)
        if forward_pass:
            forward_pass.layers += [(layer, frames) for layer in layers]
        return output

    def _call(self, x: Tensor, lengths: Tensor, with_layers: bool) -> list[Tensor]:
        """The output, then each layer's. `return_all_hs` would not say which were dropped."""
        layers, seen = self.espnet.encoders if with_layers else [], {}

        def note(layer: nn.Module, _: Any, result: Any) -> None:
            seen[layer] = result[0][0] if isinstance(result[0], tuple) else result[0]

        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(note))
            outputs = [self.espnet(x, lengths)[0]]
        for layer in layers:
            outputs.append(x := seen.get(layer, x))
        return outputs
