"""The Conformer layer and ESPnet's encoders, in each method."""

import numpy as np
import pytest
import torch
import toy
from espnet2.asr.encoder.conformer_encoder import ConformerEncoder
from espnet2.asr.encoder.e_branchformer_encoder import EBranchformerEncoder
from hypothesis import given
from hypothesis import strategies as st

from stpt import Speech2Text
from stpt.components.conformer import Conformer
from stpt.components.decoder import Decoder
from stpt.components.encoder import EncoderConfig
from stpt.components.layer import LayerConfig
from stpt.components.transformer_decoder import TransformerDecoder
from stpt.core.errors import UserError
from stpt.corpora.grammar import distinct_pairs
from stpt.methods.method import Method
from stpt.nn.packed import Layout
from stpt.nn.positions import rotate
from stpt.objectives.batch import BatchShape, Footprint
from stpt.storage.history import read_history
from stpt.train import launch
from stpt.train.experiment import Experiment

SHAPE = BatchShape(capacity=Footprint(5, 300, 0, 0), longest=Footprint(1, 60, 0, 0))
LAYERS = LayerConfig(width=16, heads=2, ffn=24, dropout=0, attention_dropout=0)
CONF = {"attention_heads": 2, "linear_units": 24, "num_blocks": 2, "use_flash_attn": False}
ESPNET = {
    "espnet_conformer": (
        ConformerEncoder,
        CONF | {"macaron_style": True, "rel_pos_type": "latest"},
    ),
    "espnet_e_branchformer": (
        EBranchformerEncoder,
        CONF | {"cgmlp_linear_units": 24, "layer_drop_rate": 0.5},
    ),
}


@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=5),
    st.integers(1, 16),
    st.booleans(),
    st.booleans(),
)
def test_a_conformer_layer_does_not_depend_on_batch_mates(lengths, kernel, macaron, padded):
    layer = Conformer(kernel=kernel, macaron=macaron).build(LAYERS)
    frames = Layout.of(lengths, SHAPE.of("frames") if padded else None)
    x = torch.randn(frames.rows, 16, requires_grad=True)
    together = layer(x, frames)[: sum(lengths)]
    alone = torch.cat(
        [layer(own, Layout.of([len(own)])) for own in x[: sum(lengths)].split(lengths)]
    )
    direction, inputs = torch.randn_like(alone), [x, *layer.parameters()]
    torch.testing.assert_close(
        *(
            [output, *torch.autograd.grad(output, inputs, direction)]
            for output in (together, alone)
        ),
        atol=1e-3,
        rtol=1e-3,
    )


def test_rotary_positions_depend_only_on_distance():
    q, k = torch.randn(2, 1, 1, 8)

    def product(first, second):
        return (rotate(q, torch.tensor([first])) * rotate(k, torch.tensor([second]))).sum().item()

    assert product(2, 7) == pytest.approx(product(102, 107), abs=1e-4) != product(7, 2)


@torch.no_grad()
@pytest.mark.parametrize("input_layer", ["conv2d", "conv2d1", "conv2d2", "conv2d6", "conv2d8"])
@pytest.mark.parametrize("name", ESPNET)
def test_an_espnet_encoder_gives_espnets_own_output(name, input_layer):
    kind, conf = ESPNET[name][0], ESPNET[name][1] | {"input_layer": input_layer}
    config = EncoderConfig.check({"type": name, "encoder_conf": conf}, "yaml")
    theirs, ours = kind(80, output_size=16, **conf).eval(), config.build(LAYERS).eval()
    ours.load_state_dict(
        {
            key.replace("embed.", "frontend.subsampling.")
            if key.startswith("embed.")
            else f"espnet.{key}": weight
            for key, weight in theirs.state_dict().items()
        }
    )
    signals = [torch.randn(frames, 80) for frames in (50, 15, 37, 38)]
    expected = torch.cat([theirs(each[None], torch.tensor([len(each)]))[0][0] for each in signals])
    for shape in (None, SHAPE.of("frames")):
        speech = config.frontend.features().collate([each.numpy() for each in signals], shape)
        found = ours.encode(ours.embed(speech), speech.frames)
        torch.testing.assert_close(found[speech.frames.real], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ({"atention_heads": 2}, "did you mean 'attention_heads'"),
        ({"interctc_layer_idx": [1]}, "transcript_ctc"),
        ({"input_layer": "embed"}, "input_layer"),
        ({"pos_enc_layer_type": "none"}, "ESPnet refuses"),
        ({"output_size": 64}, "width must be the speech encoder's, 64"),
    ],
)
def test_mistakes_in_encoder_conf_are_named(conf, message):
    model = {"method": "s2t", "encoder": {"type": "espnet_conformer", "encoder_conf": conf}}
    with pytest.raises(UserError, match=message):
        Method.check(model, "yaml")


def test_an_espnet_encoder_is_inherited_only_with_the_same_arithmetic(prepared, tmp_path):
    def job(name, **conf):
        encoder = {"type": "espnet_conformer", "encoder_conf": CONF | conf}
        model, subtasks = (
            {"method": "s2t", **toy.LAYERS, "encoder": encoder},
            {"s2t": {"seconds": 2}},
        )
        init = [tmp_path / "first"] if conf else []
        return toy.spec(prepared, tmp_path / name, model, subtasks, "max_updates=1", init=init)

    launch.train(job("first"))
    Experiment(job("second", dropout_rate=0.3, activation_type="swish"))
    with pytest.raises(
        UserError, match=r"encoder_conf\.activation_type is swish in .* and relu here"
    ):
        Experiment(job("second", activation_type="relu"))


@pytest.mark.parametrize("name", ["conformer", *ESPNET])
@pytest.mark.parametrize("method", ["s2t", "stpt", "stemm"])
def test_each_method_trains_and_decodes_with_each(prepared, in_subwords, tmp_path, method, name):
    encoder = {"layer_type": "conformer", "layers": 2, "frontend": toy.FBANK}
    if name in ESPNET:
        encoder = {"type": name, "encoder_conf": ESPNET[name][1]}
    heard = {"seconds": 4, "transcript_ctc": {"layer": 1}}
    root, model, subtasks = {
        "s2t": (prepared, {"method": "s2t", **toy.LAYERS, "encoder": encoder}, {"s2t": heard}),
        "stpt": (prepared, toy.STPT | {"speech_encoder": encoder}, toy.JOINT | {"s2t": heard}),
        "stemm": (in_subwords, toy.STEMM | {"speech_encoder": encoder}, {"mixup": heard}),
    }[method]
    launch.train(toy.spec(root, tmp_path, model, subtasks, "max_updates=8 valid_every=4"))
    first, last = (r for r in read_history(tmp_path) if r["phase"] == "valid")
    assert (
        last["s2t/transcript_ctc"] < first["s2t/transcript_ctc"]
        and last["s2t/loss"] < first["s2t/loss"]
    )

    speech2text = Speech2Text.from_pretrained(tmp_path, max_tokens=5)
    clips = [
        toy.speak(text).astype(np.float32) for text in ("The old king sees a house.", "A cat.")
    ]
    for language in ("de", "en"):
        together = speech2text.batch(clips, language=language)[1]
        assert together.score == pytest.approx(
            speech2text(clips[1], language=language).score, abs=1e-4
        )


def test_a_decoder_without_a_cache_gives_the_same_beams(trained, monkeypatch):
    clips = [toy.speak(text).astype(np.float32) for text, _ in distinct_pairs(8, seed=0)]
    model = Speech2Text.from_pretrained(trained)
    cached = [result.segments[0].nbest for result in model.batch(clips)]
    monkeypatch.setattr(TransformerDecoder, "scorer", Decoder.scorer)
    for result, expected in zip(model.batch(clips), cached, strict=True):
        assert result.segments[0].nbest == [
            (text, pytest.approx(score, abs=1e-4)) for text, score in expected
        ]
