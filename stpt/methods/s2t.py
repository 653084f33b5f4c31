"""fairseq's S2T Transformer (Wang et al., 2020, arXiv 2010.05171)."""

from collections.abc import Sequence
from typing import Any, Literal

from stpt.components.config import SpeechModelConfig
from stpt.components.encoder import EncoderConfig
from stpt.components.layer import ForwardPass
from stpt.components.model import SpeechModel
from stpt.components.s2t_encoder import S2tEncoderConfig
from stpt.core.settings import flatten, merge
from stpt.methods.method import Method, Stage
from stpt.nn.packed import Sequences, Speech
from stpt.text.vocabulary import Vocabulary

_SIZES = {"s": (256, 4, 2048, 0.1), "m": (512, 8, 2048, 0.15), "l": (1024, 16, 4096, 0.2)}
_SHORTHANDS = {"frontend": "frontend", "encoder_layers": "layers"}
"""Keys of the model that stand for keys of its encoder."""


class S2tModel(SpeechModel):
    def __init__(self, config: "S2tConfig", vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.encoder = config.encoder.build(config)
        self.decoder = config.decoder.build(config, vocabulary.target, attends=True)

    def encode(self, speech: Speech, forward_pass: ForwardPass | None = None) -> Sequences:
        return self.encoder.encode(
            self.encoder.embed(speech), speech.frames, forward_pass
        ), speech.frames


class S2tConfig(Method, SpeechModelConfig):
    network = S2tModel
    encoder_key = "encoder"

    size: Literal["s", "m", "l", "sp", "mp", "lp"] = "s"
    """fairseq's `s2t_transformer_*`; p means 16 encoder layers. Other keys override it."""
    activation: Literal["gelu", "relu", "swish"] = "relu"
    encoder: EncoderConfig = S2tEncoderConfig()
    """`frontend` and `encoder_layers` are short for its `frontend` and `layers`."""

    @classmethod
    def stages(cls) -> Sequence[Stage]:
        return [Stage("pretrain", is_recogniser=True), Stage("finetune")]

    @classmethod
    def expand(cls, values: dict[str, Any]) -> dict[str, Any]:
        size = str(values.get("size", "s"))
        width, heads, ffn, dropout = _SIZES.get(size[:1], _SIZES["s"])
        # As in fairseq, the other two dropouts follow the first unless they are set.
        dropouts = ("dropout", "attention_dropout", "activation_dropout")
        preset = dict.fromkeys(dropouts, values.get("dropout", dropout))
        values = preset | {"width": width, "heads": heads, "ffn": ffn} | values
        short = {own: values.pop(key) for key, own in _SHORTHANDS.items() if key in values}
        encoder = cls.model_fields["encoder"].default.complete(values.get("encoder", {}))
        if not isinstance(encoder, dict):
            return values
        for key in dict(flatten(short)).keys() & dict(flatten(encoder)).keys():
            shorthand = "encoder_layers" if key == "layers" else key
            raise ValueError(f"{shorthand} and encoder.{key} are one setting; keep one")
        deep = {"layers": 16} if size.endswith("p") and "encoder_conf" not in encoder else {}
        return values | {"encoder": merge(deep | encoder, short)}
