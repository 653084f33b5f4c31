"""R-Drop, joint CTC, mixup in STPT, and shuffled words."""

from functools import partial

import numpy as np
import pytest
import torch
import toy
from torch.nn import functional as F

from stpt.core.errors import UserError
from stpt.methods.folder import load_model
from stpt.methods.method import Method
from stpt.objectives.context import Context, Item
from stpt.objectives.mixup import Mixup
from stpt.objectives.s2t import S2t
from stpt.objectives.t2t import T2t
from stpt.storage.dump import Dump
from stpt.text.prepare import build_tokens, build_vocabulary, load_vocabulary
from stpt.text.symbols import SILENCE
from stpt.train import launch
from stpt.train.experiment import Experiment
from stpt.train.feed import Share

CASES = [
    (toy.STPT, "s2t"),
    (toy.STPT, "paired"),
    (toy.STPT, "mixup"),
    (toy.STEMM, "s2t"),
    (toy.STEMM, "mixup"),
    (toy.S2T, "s2t"),
]


def each_of(cases):
    ids = [f"{model['method']} {name}" for model, name in cases]
    return pytest.mark.parametrize(("model", "name"), cases, ids=ids)


@pytest.fixture
def first_batch(prepared, in_subwords, tmp_path):
    def make(model, name, **settings):
        root = in_subwords if model["method"] == "stemm" else prepared
        budget = {"tokens": 100} if name == "t2t" else {"seconds": 4, "channel_mask": 0}
        experiment = Experiment(toy.spec(root, tmp_path, model, {name: budget | settings}))
        feed = experiment.feeds[name]
        return experiment.build_model(), feed.batches(0, Share())[0], feed.examples(0, Share())

    return make


@each_of([*CASES, (toy.STPT, "t2t"), (toy.STEMM, "t2t")])
def test_rdrop_adds_the_divergence_between_two_passes(first_batch, model, name):
    model, batch, _ = first_batch(model, name, rdrop=3)
    torch.manual_seed(1)
    found, stats, _ = model(**{name: batch})
    torch.manual_seed(1)
    passes = [batch.objective.loss(model, batch) for _ in range(2)]
    p, q = (model.decoder.logits(each.hidden).log_softmax(1) for each in passes)
    apart = sum(F.kl_div(*pair, reduction="sum", log_target=True) for pair in ((p, q), (q, p))) / 2
    assert stats[f"{name}/rdrop"] > 0.01
    torch.testing.assert_close(found, (passes[0].total + passes[1].total) / 2 + 3 * apart)
    assert f"{name}/rdrop" not in model.eval()(**{name: batch})[1]


def test_rdrop_without_dropout_is_refused(first_batch):
    with pytest.raises(UserError, match="rdrop does nothing"):
        first_batch(toy.S2T | toy.NO_DROPOUT, "s2t", rdrop=1)


@each_of(CASES)
def test_ctc_takes_its_share_of_the_loss(first_batch, model, name):
    if model["method"] == "stemm":  # Its subsampler would leave fewer frames than tokens.
        frontend = toy.WAVEFORM | {"convolutions": [[8, 10, 5], [8, 8, 8], [16, 6, 4]]}
        model = model | {"speech_encoder": toy.SPEECH_ENCODER | {"frontend": frontend}}
    model, batch, examples = first_batch(model | toy.NO_DROPOUT, name, ctc=0.25, time_mask=0)
    expected = 0
    for example in examples:
        states = model.encode(batch.objective.full_batch([example], Context.of(model)).speech)[0]
        log_p, labels = model.ctc_head(states).log_softmax(1), torch.tensor(example.target[:-1])
        options = {"reduction": "sum", "zero_infinity": True}
        expected += F.ctc_loss(log_p, labels, [len(log_p)], [len(labels)], **options)
    assert expected > 0
    attention = batch.objective.loss(model, batch).total
    torch.testing.assert_close(model(**{name: batch})[0], 0.75 * attention + 0.25 * expected)


def test_the_ctc_head_lasts_only_while_it_is_trained(prepared, tmp_path):
    init = []
    for number, ctc in enumerate([0, 0.3, 0]):
        subtasks, folder = {"s2t": {"seconds": 4, "ctc": ctc}}, tmp_path / str(number)
        launch.train(toy.spec(prepared, folder, toy.S2T, subtasks, init=init))
        assert hasattr(load_model(folder)[0], "ctc_head") == bool(ctc)
        init = [folder]


def test_stpt_mixes_frames_with_the_phonemes_of_whole_words(first_batch):
    model, batch, _ = first_batch(toy.STPT | toy.NO_DROPOUT, "mixup", ratio=0.0)
    as_text = T2t(tokens=1, label_smoothing=0.1).loss(model, batch).total / batch.target.count
    assert batch.has_source.all()
    torch.testing.assert_close(batch.objective.loss(model, batch).stats["mixed_loss"], as_text)
    stats = Mixup(seconds=1, ratio=1.0).loss(model, batch).stats
    torch.testing.assert_close(stats["mixed_loss"], stats["speech_loss"])


def example_of(objective, corpus, vocabulary, row, training=True):
    model = Method.check(toy.STPT, "toy")
    context = Context(model, vocabulary, model.encoder_config.frontend.features(), training)
    return objective.example(Item(corpus, row, np.random.default_rng(row), context))


def prepare_recognition(root, transcripts, alignment=None):
    data, dump = root / "train", Dump(root / "audio", root / "text")
    silent_events = [toy.speak(text.replace("(Laughter)", "")) for text in transcripts]
    toy.write_set(data, [(text, "") for text in transcripts], silent_events)
    if alignment:
        (data / "alignment").write_text(f"train-000 {alignment}\n")
    toy.build_index(toy.DataDir(data), dump.audio / "train", toy.Jobs())
    build_vocabulary(dump.text, [data], "en", ["en"], "phonemes", "bpe", 60)
    build_tokens(data, dump.text, toy.Jobs())
    toy.AlignedSet(data, dump).align(toy.align_tones, [], 0, toy.Jobs())
    vocabulary = load_vocabulary(dump.text)
    return dump.labelled("train", vocabulary, aligned=True)[0], vocabulary


@pytest.mark.parametrize(
    ("alignment", "spans"),
    [
        (None, [[0, 0.6, 0, 4], [0.6, 1, 4, 7]]),
        (
            "▁VOICE .1 ▁K .2 <sil> .3 AE1 .4 T .5 <sil> .6 ▁G .7 OW1 .8 ▁VOICE 1",
            [[0, 0.1, 0, 0], [0.1, 0.5, 0, 4], [0.5, 0.6, 4, 4], [0.6, 0.8, 4, 7], [0.8, 1, 7, 7]],
        ),
    ],
)
def test_events_and_given_alignments_can_be_mixed(tmp_path, alignment, spans):
    given = alignment and alignment.replace("<sil>", SILENCE)
    corpus, vocabulary = prepare_recognition(tmp_path, ["(Laughter) cat go (Laughter)"], given)
    example = example_of(Mixup(seconds=1), corpus, vocabulary, 0)
    assert example.has_source
    np.testing.assert_allclose(example.spans[:, :4], spans, atol=1e-6)


def test_shuffled_words_move_together_in_the_audio_and_the_target(tmp_path):
    transcripts = ["the well-known dog has 21 old bones"] * 8 + ["the well-known dog - yes"]
    corpus, vocabulary = prepare_recognition(tmp_path, transcripts)
    make = partial(example_of, S2t(seconds=1, shuffle_words=1), corpus, vocabulary)
    for row in range(8):
        example = make(row)
        said, written = (
            vocabulary.target.decode(example.target),
            vocabulary.target.decode(corpus.target[row]),
        )
        assert said != written and sorted(said.split()) == sorted(written.split())
        assert np.abs(example.signal - toy.speak(said)).max() < 0.03
    with_dash = make(8)
    assert vocabulary.target.decode(with_dash.target) == transcripts[8]
    unchanged = make(0, training=False)
    assert unchanged.target[:-1].tolist() == corpus.target[0].tolist()


def test_shuffling_the_words_of_a_translation_is_refused(first_batch):
    with pytest.raises(UserError, match="only for recognition"):
        first_batch(toy.STPT, "s2t", shuffle_words=0.5)
