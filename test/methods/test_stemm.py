import numpy as np
import pytest
import torch
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon

from stpt.nn.mixup import mix
from stpt.nn.packed import Layout
from stpt.objectives.batch import BatchShape, Footprint
from stpt.objectives.mixup import collate_spans, mixed_branch
from stpt.objectives.t2t import T2t
from stpt.train.experiment import Experiment

SHAPE = BatchShape(Footprint(4, 200, 100, 0), Footprint(1, 50, 25, 0))
span = st.tuples(st.integers(0, 6), st.integers(0, 3), st.booleans())
utterance = st.lists(span, min_size=1, max_size=6).filter(
    lambda spans: sum(s[0] for s in spans) and len(spans) <= 2 * sum(s[1] for s in spans)
)


@given(st.lists(utterance, min_size=1, max_size=4), st.booleans())
def test_the_gather_equals_a_loop_over_words(utterances, fixed):
    """Each span is (frames, subwords, keeps its speech)."""
    tables, expected, sizes = [], [], np.zeros(2, int)
    lengths = np.array([np.sum(spans, axis=0)[:2] for spans in utterances])
    for spans, length in zip(utterances, lengths, strict=True):
        frames, tokens, keep = map(np.array, zip(*spans, strict=True))
        f, t = np.cumsum([0, *frames]), np.cumsum([0, *tokens])
        columns = [f[:-1] / f[-1], f[1:] / f[-1], t[:-1], t[1:], np.where(keep, 0.1, 0.9)]
        tables.append(np.stack(columns, axis=1).astype(np.float32))
        mixed = [
            value
            for i, kept in enumerate(keep)
            for value in (
                sizes[0] + np.arange(*f[i : i + 2])
                if kept
                else -1 - sizes[1] - np.arange(*t[i : i + 2])
            )
        ]
        expected.append(mixed or list(sizes[0] + np.arange(f[-1])))
        sizes += length
    frames, tokens = (
        Layout.of(lengths[:, n].tolist(), SHAPE.of(name) if fixed else None)
        for n, name in enumerate(("frames", "source"))
    )
    speech = torch.arange(frames.rows)[:, None], frames
    text = -1 - torch.arange(tokens.rows)[:, None], tokens
    spans = collate_spans(tables, tokens)
    mixed, layout = mix(speech, text, spans, torch.full((frames.slots,), 0.5))
    assert [part.tolist() for part in mixed[:, 0].split(layout.lengths)][
        : len(expected)
    ] == expected
    assert min(layout.lengths) > 0 and max(layout.lengths) <= layout.longest


def test_jensen_shannon_divergence():
    log_p, hidden = torch.tensor([[0.5, 0.25, 0.25]]).log(), torch.tensor([[0.1, 0.1, 0.8]]).log()
    arguments = (log_p, hidden, lambda logits: logits, torch.tensor([2]), torch.tensor([True]), 0.0)
    expected = jensenshannon([0.5, 0.25, 0.25], [0.1, 0.1, 0.8]) ** 2
    assert mixed_branch(*arguments, "jsd")[1].item() == pytest.approx(expected, rel=1e-5)


def mixup(prepared, folder, ratio):
    subtasks = {"mixup": {"seconds": 4, "ratio": ratio}}
    experiment = Experiment(toy.spec(prepared, folder, toy.STEMM, subtasks))
    return experiment.build_model().eval(), experiment.feeds["mixup"]


def stats_of(model, feed, examples):
    batch = feed.collate(examples)
    return {key.removeprefix("mixup/"): v.item() for key, v in model(mixup=batch)[1].items()}


def test_the_extreme_ratios_are_speech_translation_and_text_translation(in_subwords, tmp_path):
    model, feed = mixup(in_subwords, tmp_path, 1)
    examples = [feed.example(0, 0, row) for row in range(3)]
    stats = stats_of(model, feed, examples)
    assert stats["mixed_loss"] == pytest.approx(stats["speech_loss"]) and stats["divergence"] == 0

    model, feed = mixup(in_subwords, tmp_path, 0)
    text = T2t(tokens=1, label_smoothing=0.1).collate(examples, feed.context)
    expected = model(t2t=text)[1]["t2t/loss"].item()
    assert stats_of(model, feed, examples)["mixed_loss"] == pytest.approx(expected, rel=1e-5)


def test_an_unaligned_utterance_trains_the_speech_branch_alone(in_subwords, tmp_path):
    model, feed = mixup(in_subwords, tmp_path, "uncertainty")
    feed.corpora[0].alignment = None
    stats = stats_of(model, feed, [feed.example(0, 0, 0)])
    assert stats["loss"] == stats["speech_loss"] > 0


def test_one_acoustic_pass_serves_both_branches(in_subwords, tmp_path):
    (model, feed), calls = mixup(in_subwords, tmp_path, 0.5), []
    model.speech_encoder.register_forward_hook(lambda *_: calls.append(1))
    stats_of(model, feed, [feed.example(0, 0, 0)])
    assert len(calls) == 1
