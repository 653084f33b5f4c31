"""Layouts, attention and front ends against plain computations on one sequence at a time."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from stpt.components.filterbanks import FbankConfig, FbankFrontend
from stpt.components.waveform import WaveformConfig, WaveformExtractor
from stpt.nn import attention
from stpt.nn.convolution import convolve
from stpt.nn.dropout import dropout
from stpt.nn.packed import Layout
from stpt.nn.padded import call_padded
from stpt.nn.transfer import TensorBuffer
from stpt.objectives.batch import BatchShape, Footprint

SHAPE = BatchShape(capacity=Footprint(6, 6 * 90, 6 * 90, 0), longest=Footprint(1, 90, 90, 0))
length = st.integers(1, 90)


@given(st.lists(length, min_size=1, max_size=6))
def test_filler_makes_no_empty_or_overlong_sequence(lengths):
    room = SHAPE.of("frames")
    layout = Layout.of(lengths, room)
    assert (layout.rows, layout.slots) == room[:2]
    assert layout.lengths[: len(lengths)] == tuple(lengths) and sum(layout.lengths) == room.rows
    assert min(layout.lengths) >= 1 and max(layout.lengths) <= layout.longest
    assert layout.position[layout.real].tolist() == [p for n in lengths for p in range(n)]
    assert layout.spread(3).max() < layout.spread_rows(3) - 3


def check_attention(function, pairs, causal, device="cpu", dtype=torch.float32, width=8):
    query_lengths = [q for q, _ in pairs]
    key_lengths = query_lengths if causal else [k for _, k in pairs]
    layouts = [Layout.of(each, SHAPE.of("frames")) for each in (query_lengths, key_lengths)]
    tensors = [torch.randn(layouts[0].rows, 2, width).to(dtype).float() for _ in "qkv"]
    q, k, v = (tensor.requires_grad_() for tensor in tensors)
    parts = (
        each[: sum(sizes)].split(sizes)
        for each, sizes in ((q, query_lengths), (k, key_lengths), (v, key_lengths))
    )
    expected = torch.cat(
        [
            F.scaled_dot_product_attention(*(t.transpose(0, 1) for t in one), is_causal=causal)
            for one in zip(*parts, strict=True)
        ],
        dim=1,
    ).transpose(0, 1)
    moved = [tensor.to(device, dtype) for tensor in tensors]
    output = function(*moved, *TensorBuffer(layouts).to(torch.device(device)), causal, 0.0)
    assert output.isfinite().all()
    output, direction = output[: len(expected)].float().cpu(), torch.randn_like(expected)
    tolerance = 1e-4 if dtype == torch.float32 else 5e-2
    for ours, plain in zip(
        (output, *torch.autograd.grad(output, tensors, direction)),
        (expected, *torch.autograd.grad(expected, tensors, direction)),
        strict=True,
    ):
        torch.testing.assert_close(ours, plain, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("function", [attention.attend, attention._masked])
@given(st.lists(st.tuples(length, length), min_size=1, max_size=6), st.booleans())
def test_attention_stays_within_each_sequence(function, pairs, causal):
    check_attention(function, pairs, causal)


@pytest.mark.gpu
@pytest.mark.parametrize("width", [8, 64, 768])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("causal", [False, True])
def test_fused_attention(causal, dtype, width):
    check_attention(attention.attend, [(90, 3), (1, 77), (40, 41)], causal, "cuda", dtype, width)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        ("cpu", torch.float32),
        pytest.param("cuda", torch.float32, marks=pytest.mark.gpu),
        pytest.param("cuda", torch.bfloat16, marks=pytest.mark.gpu),
    ],
)
def test_attention_dropout_acts_without_bias(device, dtype, causal):
    layout = TensorBuffer(Layout.of([30, 7])).to(torch.device(device))
    q, k, v = torch.randn(3, 37, 2, 8, device=device, dtype=dtype)
    plain = attention.attend(q, k, v, layout, layout, causal).float()
    draws = torch.stack(
        [attention.attend(q, k, v, layout, layout, causal, 0.3).float() for _ in range(400)]
    )
    assert (draws[0] - plain).abs().mean() > 0.05 > (draws.mean(0) - plain).abs().mean()

    # The output is linear in v, so this holds only if both passes drop the same weights.
    output = attention.attend(q, k, v.requires_grad_(), layout, layout, causal, 0.3)
    (gradient,) = torch.autograd.grad(output, v, output)
    assert (v * gradient).sum().item() == pytest.approx(output.square().sum().item(), rel=0.03)


def test_dropout_follows_the_seed_and_keeps_the_mean():
    ones = torch.ones(501, 199)
    torch.manual_seed(1)
    first, second = dropout(ones, 0.1), dropout(ones, 0.1)
    torch.manual_seed(1)
    assert torch.equal(first, dropout(ones, 0.1)) and not torch.equal(first, second)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.005)


def check_frontend(module, features, signals, plain):
    expected = torch.cat([plain(torch.from_numpy(signal)) for signal in signals])
    direction = torch.randn_like(expected)
    parameters = list(module.parameters())
    gradients = torch.autograd.grad(expected, parameters, direction)
    for room in (None, SHAPE.of("frames")):
        output = module(features.collate(signals, room))[: len(expected)]
        torch.testing.assert_close(output, expected, atol=1e-4, rtol=1e-4)
        found = torch.autograd.grad(output, parameters, direction)
        torch.testing.assert_close(found, gradients, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("norm", ["group", "layer"])
@given(st.lists(st.integers(0, 2000), min_size=1, max_size=4))
def test_the_extractor_equals_convolutions_on_each_utterance(norm, lengths):
    convolutions = [(6, 10, 5), *[(6, 3, 2)] * 4, *[(6, 2, 2)] * 2]
    config = WaveformConfig(convolutions=convolutions, norm=norm, bias=norm == "layer")
    torch.manual_seed(0)
    module, features = WaveformExtractor(config), config.features()
    for parameter in module.norms.parameters():
        torch.nn.init.normal_(parameter, 0.5, 0.2)

    def plain(samples):
        x = samples[None, None]
        for depth, convolution in enumerate(module.convolutions):
            x = convolution(x)
            if norm == "layer":
                x = module.norms[depth](x.mT).mT
            elif depth == 0:
                x = F.group_norm(x, 6, module.norms[0].weight, module.norms[0].bias)
            x = F.gelu(x)
        return x[0].T

    rng = np.random.default_rng(0)
    clips = [rng.normal(0.2, 0.1 * (i + 1), n).astype(np.float32) for i, n in enumerate(lengths)]
    check_frontend(module, features, list(map(features.from_samples, clips)), plain)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.integers(1, 3))
def test_the_subsampler_equals_convolutions_on_each_utterance(lengths, layers):
    config = FbankConfig(layers=layers, channels=12)
    module = FbankFrontend(config, 10)

    def plain(matrix):
        x = matrix.T[None]
        for layer in module.subsampler.convolutions:
            x = F.glu(F.conv1d(x, layer.weight, layer.bias, stride=2, padding=2), dim=1)
        return x[0].T

    signals = [torch.randn(frames, 80).numpy() for frames in lengths]
    check_frontend(module, config.features(), signals, plain)


@given(st.integers(1, 40), st.integers(1, 9), st.integers(0, 4))
def test_a_depthwise_convolution_equals_torchs(frames, kernel, padding):
    shapes = (frames + kernel, 6), (6, 1, kernel), (6,)
    x, weight, bias = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    ours = convolve(x, weight, bias, 1, padding, groups=6)
    plain = F.conv1d(x.T, weight, bias, padding=padding, groups=6).T
    direction = torch.randn_like(plain)
    found, expected = (
        [each, *torch.autograd.grad(each, inputs, direction)] for each in (ours, plain)
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@given(st.lists(length, min_size=1, max_size=12), st.booleans())
def test_a_padded_module_sees_little_padding_and_its_rows_come_back_in_order(lengths, alone):
    layout, padded_rows = Layout.of(lengths), []
    x = torch.randn(layout.rows, 3)

    def call(padded, own):
        padded_rows.append(padded.shape[:2].numel())
        return [padded.cumsum(1), padded * own[:, None, None]]

    sums, scaled = call_padded(call, x, layout, alone)
    torch.testing.assert_close(sums, torch.cat([each.cumsum(0) for each in x.split(lengths)]))
    torch.testing.assert_close(scaled, torch.cat([each * len(each) for each in x.split(lengths)]))
    assert sum(padded_rows) <= sum(lengths) * 4 / 3
