"""CTC, contrastive SSL and the language model."""

import numpy as np
import pytest
import torch
import toy
from torch.nn import functional as F

from stpt import Speech2Text
from stpt.core.errors import UserError
from stpt.nn.packed import Layout
from stpt.objectives.batch import Example
from stpt.objectives.context import Context
from stpt.objectives.lm import Lm
from stpt.objectives.masking import draw_distractors
from stpt.objectives.s2t import S2t
from stpt.objectives.ssl import contrastive_loss
from stpt.train import launch
from stpt.train.experiment import Experiment


def test_contrastive_loss_equals_gathering_each_distractor():
    lengths, rng = [9, 30, 4, 17], np.random.default_rng(0)
    masks = [np.append(rng.random(n - 2) < 0.5, [True, True]) for n in lengths]
    drawn = [draw_distractors(mask, 5, rng) for mask in masks]
    context, targets = torch.randn(2, sum(lengths), 8)
    expected = 0
    for x, y, mask, others in zip(
        context.split(lengths), targets.split(lengths), masks, drawn, strict=True
    ):
        for frame in np.flatnonzero(mask):
            assert mask[others[frame]].all() and frame not in others[frame]
            logits = F.cosine_similarity(x[frame], y[[frame, *others[frame]]]) / 0.1
            expected -= logits.log_softmax(0)[0]
    mask, distractors = (torch.from_numpy(np.concatenate(each)) for each in (masks, drawn))
    loss, _ = contrastive_loss(context, targets, Layout.of(lengths), mask, distractors, 0.1)
    torch.testing.assert_close(loss, expected)


def test_ctc_needs_no_alignment_and_leaves_out_what_cannot_fit(tmp_path):
    pairs = [("The old king sees a house.", "x")] * 3
    toy.write_set(tmp_path / "data/train", pairs, [np.ones(2000)])
    subtasks = {"s2p": {"seconds": 1, "loss": "ctc"}}
    spec = toy.spec(
        toy.prepare(tmp_path, aligner=None), tmp_path / "exp", subtasks=subtasks, valid=[]
    )
    experiment = Experiment(spec)
    model, feed = experiment.build_model().eval(), experiment.feeds["s2p"]
    assert list(feed.notes()) == [("train-000", "left out of s2p: more phonemes than frames")]

    examples = [feed.example(0, 0, row) for row in (1, 0)]
    batch, alone = (feed.collate(e) for e in (examples, examples[:1]))
    states = model.phoneme_states(
        model.speech_encoder.embed(alone.speech), alone.speech.frames, alone.forward_pass()
    )
    log_p, labels = (states @ model.phoneme_input.table.weight.T).log_softmax(1), alone.source.ids
    expected = F.ctc_loss(log_p, labels, (len(log_p),), (len(labels),), reduction="sum")
    loss, stats, count = model(s2p=batch)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    assert (stats["s2p/impossible"], count) == (0.5, 2 * 15)


def test_shallow_fusion_adds_the_weighted_language_model(prepared, trained, tmp_path):
    launch.train(
        toy.spec(prepared, tmp_path, {"method": "lm", **toy.LAYERS}, {"lm": {"tokens": 80}})
    )
    search = Speech2Text.from_pretrained(
        trained, lm=tmp_path, lm_weight=0.4, length_penalty=0
    ).search
    signal = search.features.from_samples(toy.speak("A king sees a house.").astype("float32"))
    ((_, found),) = search(np.array([16000]), lambda _: signal, "de")
    for tokens, score in found:
        example = Example(signal=signal, target=np.array(tokens))
        speech = search.model(s2t=S2t(seconds=1).full_batch([example], Context.of(search.model)))[0]
        text = search.lm(lm=Lm(tokens=1).collate([example], Context.of(search.lm)))[0]
        assert score == pytest.approx(-(speech + 0.4 * text).item(), rel=1e-4)
    with pytest.raises(UserError, match="not a language model"):
        Speech2Text.from_pretrained(trained, lm=trained)
