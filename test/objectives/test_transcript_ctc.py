"""CTC of the transcript: its loss, and the recogniser that it leaves."""

import re
import shutil

import numpy as np
import pytest
import torch
import toy
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from stpt import Speech2Text
from stpt.cli.main import main
from stpt.core.errors import UserError
from stpt.core.files import read_json, read_table
from stpt.core.unicode import tidy
from stpt.interop.wav2vec import read_speech_encoder
from stpt.text.normalise import english_words
from stpt.text.tokenizer import TokenizerOptions
from stpt.text.units import CharacterTokenizer
from stpt.train import launch
from stpt.train.experiment import Experiment

CASES = [
    (toy.S2T, "s2t", 1),
    (toy.S2T, "s2t", None),
    (toy.STPT, "paired", 3),
    (toy.STEMM, "mixup", 1),
    (toy.STEMM, "mixup", 2),
]


@pytest.mark.parametrize(
    ("model", "name", "layer"), CASES, ids=[f"{m['method']} {n}" for m, _, n in CASES]
)
def test_it_adds_torchs_ctc_of_the_chosen_layer(
    prepared, in_subwords, tmp_path, model, name, layer
):
    root = in_subwords if model["method"] == "stemm" else prepared
    own = {"weight": 0.7, "layer": layer, "labels_per_frame": 6}
    subtask = {"seconds": 4, "time_mask": 0, "channel_mask": 0, "transcript_ctc": own}
    experiment = Experiment(toy.spec(root, tmp_path, model | toy.NO_DROPOUT, {name: subtask}))
    model, feed, seen = experiment.build_model(), experiment.feeds[name], []
    examples = [feed.example(0, 0, row) for row in range(3)]
    examples[2].transcript = examples[2].transcript[:0]
    layers = [m for k, m in model.named_modules() if re.fullmatch(r".*encoder.*layers\.\d", k)]
    layers[(layer or 2) - 1].register_forward_hook(lambda _, __, output: seen.append(output))

    expected, head, tokenizer = 0, model.transcript_head, model.vocabulary.tokenizer("en")
    for example in examples[:2]:
        said = read_table(root / "data/train/text")[example.id]
        model.encode(feed.collate([example]).speech)
        log_p = head.linear(head.norm(seen[-1])).view(-1, len(tokenizer)).log_softmax(1)
        labels = torch.tensor(tokenizer.encode(said)[1:])
        expected += F.ctc_loss(log_p, labels, [len(log_p)], [len(labels)], reduction="sum")
    batch = feed.collate(examples)
    plain = feed.objective.loss(model, batch).total
    assert expected.isfinite()
    torch.testing.assert_close(model(**{name: batch})[0], plain + 0.7 * expected)
    torch.testing.assert_close(model.eval()(**{name: batch})[0], plain)


@pytest.mark.parametrize("units", ["characters", "phonemes"])
def test_a_translator_with_the_head_transcribes(prepared, tmp_path, units):
    root = shutil.copytree(prepared, tmp_path / "corpus")
    toy.prepare_transcripts(root, units)
    subtasks = {"s2t": {"seconds": 10, "transcript_ctc": {"units": units, "labels_per_frame": 3}}}
    settings = "max_updates=250 valid_every=250 optim.warmup=20 optim.lr=1e-2 optim.schedule=linear"
    model = {"method": "s2t", **toy.LAYERS, **toy.NO_DROPOUT}
    model["encoder"] = {"layer_type": "conformer", "layers": 1, "frontend": toy.FBANK}
    experiment = tmp_path / "exp/st"
    launch.train(toy.spec(root, experiment, model, subtasks, settings))

    out = ["--audio", root / "audio", "--out", experiment / "decode", "--set", "max_tokens=5"]
    main(["decode", *map(str, [experiment, root / "data/train", *out])])
    main(["report", *map(str, [experiment.parent, experiment / "decode", "--data", root / "data"])])
    scores = {
        (r["language"], r["metric"]): r["score"] for r in read_json(tmp_path / "exp/results.json")
    }
    heard = read_table(experiment / "decode/train.en/text")
    if units == "characters":
        assert scores["en", "cer"] < 15
    else:
        said = read_table(root / "data/train/text")
        spoken = {
            k: " | ".join(" ".join(toy.pronounce()(w)) for w in english_words(t.lower()))
            for k, t in said.items()
        }
        assert sum(heard[key] == spoken[key] for key in said) > len(said) / 2
        assert {language for language, _ in scores} == {"de"}

    main(["pack", str(experiment), str(tmp_path / "packed")])
    clip = prepared / "data/train/train-000.wav"
    assert (
        Speech2Text.from_pretrained(tmp_path / "packed")(clip, language="en").text
        == heard["train-000"]
    )
    if units == "characters":
        assert (
            toy.stpt("transcribe", tmp_path / "packed", clip).stdout.strip() == heard["train-000"]
        )


def test_a_translator_without_it_says_how_to_get_it(trained):
    with pytest.raises(UserError, match="not 'en'; train it with transcript_ctc"):
        Speech2Text.from_pretrained(trained)(np.ones(1600), language="en")


def test_it_is_refused_where_no_set_has_transcripts(prepared, tmp_path):
    root = shutil.copytree(prepared, tmp_path / "corpus")
    shutil.copytree(root / "data/train", root / "data/spoken")
    (root / "data/train/text").unlink()
    toy.prepare_transcripts(root, "characters", learnt_from="spoken")
    subtasks = {"s2t": {"seconds": 4, "transcript_ctc": 1}}
    with pytest.raises(UserError, match="no training set has transcripts"):
        Experiment(toy.spec(root, tmp_path / "exp", toy.S2T, subtasks))


@given(st.lists(st.text(st.characters(exclude_characters="▁")).map(tidy), min_size=1))
def test_characters_survive_their_tokenizer(sentences):
    tokenizer = CharacterTokenizer.train([*sentences, "pʰa"], TokenizerOptions("characters", 0))
    for sentence in (*sentences, "pʰa"):
        assert tokenizer.decode(tokenizer.encode(sentence)) == sentence
        assert tokenizer.starts_word[tokenizer.encode(sentence)].sum() == len(sentence.split())


def test_given_phonemes_take_the_place_of_the_pronunciation(prepared, tmp_path):
    root = shutil.copytree(prepared, tmp_path / "corpus")
    keys = read_table(root / "data/dev/text")
    (root / "data/dev/phonemes").write_text("".join(f"{key} ▁K AE1 T\n" for key in keys))
    toy.prepare_transcripts(root, "phonemes")
    subtasks = {"s2t": {"seconds": 4, "transcript_ctc": {"units": "phonemes"}}}
    experiment = Experiment(toy.spec(root, tmp_path / "exp", toy.S2T, subtasks))
    (corpus,) = experiment.valid_feeds["s2t"].corpora
    assert experiment.vocabulary.transcript_tokenizer.decode(corpus.transcript[0]) == "K AE1 T"


def test_it_reads_any_layer_of_a_pretrained_encoder(prepared, tmp_path):
    toy.save_wav2vec(tmp_path / "wav2vec")
    model = {"method": "s2t", **toy.LAYERS, "encoder": {"type": "wav2vec", "layers": 1}}

    def built(layer):
        subtasks = {"s2t": {"seconds": 4, "transcript_ctc": {"layer": layer}}}
        job = toy.spec(prepared, tmp_path / "exp", model, subtasks, f"wav2vec={tmp_path}/wav2vec")
        config = job.config.with_pretrained_shapes()
        return Experiment(job.model_copy(update={"config": config})).build_model()

    stored = read_speech_encoder(str(tmp_path / "wav2vec"))[
        "speech_encoder.projection.linear.weight"
    ]
    assert torch.equal(built(2).encoder.projection.linear.weight, stored)
    with pytest.raises(UserError, match="needs a layer from 1 to 2"):
        built(3)
