import json
import shutil

import numpy as np
import pytest
import torch
import toy

from stpt.analysis.gap import modality_gap
from stpt.analysis.gradients import gradient_similarity
from stpt.analysis.subject import NotApplicable, Subject
from stpt.analysis.utterance import look_at_utterance
from stpt.core.errors import UserError
from stpt.core.files import read_table
from stpt.text.normalise import english_words
from stpt.train import launch
from stpt.train.feed import Share

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def joint(prepared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exp") / "joint"
    launch.train(toy.spec(prepared, folder, toy.STPT | {"sharing": "pse"}))
    return folder


def test_gradients_are_compared_in_the_layers_that_both_subtasks_use(joint):
    subject = Subject(joint, None, CPU)
    cosines = gradient_similarity(subject, batches=2)["cosines"]
    assert {pair: list(layers) for pair, layers in cosines.items()} == {
        "s2t–s2p": ["speech_encoder 0"],
        "s2t–ssl": ["speech_encoder 0"],
        "s2p–ssl": ["speech_encoder 0"],
        "s2t–t2t": ["shared_encoder 0", "shared_encoder 1"],
    }

    def gradient(name):
        batches = [p for n in range(2) for p in subject.experiment.feeds[name].batches(n, Share())]
        loss = sum(subject.model(**{name: batch})[0] for batch in batches)
        parts = torch.autograd.grad(loss, subject.model.shared_encoder.layers[1].parameters())
        return torch.cat([part.flatten() for part in parts])

    expected = torch.cosine_similarity(gradient("s2t"), gradient("t2t"), 0)
    assert cosines["s2t–t2t"]["shared_encoder 1"] == pytest.approx(expected.item(), abs=1e-4)


@torch.no_grad()
def test_the_gap_pools_each_words_own_frames_and_phonemes(joint, prepared):
    subject = Subject(joint, None, CPU)
    found = modality_gap(subject, utterances=1)["input"]["words"]
    words = english_words(read_table(prepared / "data/dev/text")["dev-000"].lower())
    assert sorted(found) == sorted(set(words)) and words.count(words[-1]) == 1
    batch, last = subject.batch([next(subject.aligned()).example]), len(toy.pronounce()(words[-1]))
    speech, text = (
        subject.model.embed_speech(batch.speech)[0],
        subject.model.embed_text(batch.source)[0],
    )
    spoken = speech[round(len(speech) * (1 - last / len(text))) :].mean(0)
    expected = torch.cosine_similarity(spoken, text[-last:].mean(0), 0)
    assert found[words[-1]]["cosine"] == pytest.approx(expected.item(), abs=1e-5)
    together = modality_gap(subject, utterances=100)["output"]["words"]
    transcripts = read_table(prepared / "data/dev/text").values()
    assert sum(own["count"] for own in together.values()) == len(" ".join(transcripts).split())


def test_an_utterance_shows_its_alignment_and_predictions(joint):
    subject = Subject(joint, "train", CPU)
    found = look_at_utterance(subject, "train-007")
    lengths = [each["end"] - each["start"] for each in found["aligned"]]
    assert found["id"] == "train-007" and np.allclose(lengths, toy.PHONE_SECONDS, atol=2e-3)
    assert found["predicted"][-1]["end"] == found["words"][-1]["end"] == round(found["seconds"], 3)
    with pytest.raises(UserError, match="no utterance 'dev-000'"):
        look_at_utterance(subject, "dev-000")


def test_stemm_has_a_gap_and_s2t_has_none(in_subwords, trained, tmp_path):
    launch.train(toy.spec(in_subwords, tmp_path, toy.STEMM, {"mixup": {"seconds": 4}}))
    subject = Subject(tmp_path, None, CPU)
    assert -1 < modality_gap(subject, 100)["input"]["mean_cosine"] < 1
    assert "predicted" not in look_at_utterance(subject, None)
    with pytest.raises(NotApplicable, match="one subtask"):
        gradient_similarity(subject, 1)
    with pytest.raises(NotApplicable, match="does not read text"):
        modality_gap(Subject(trained, None, CPU), 100)


def test_the_report_shows_the_analyses_of_the_present_model(joint, tmp_path):
    experiment = shutil.copytree(joint, tmp_path / "exp/joint")
    done = toy.stpt("analyze", experiment, "--batches", 1)
    assert done.returncode == 0 and len(done.stdout.splitlines()) == 3, done.stderr
    assert json.loads((experiment / "analysis/gap.json").read_text())["set"] == "dev"
    for stamp, count in ((None, 3), ('{"inputs": "trained further"}', 0)):
        if stamp:
            (experiment / "model/stamp.json").write_text(stamp)
        assert toy.stpt("report", "exp", cwd=tmp_path).returncode == 0
        assert (tmp_path / "exp/report.html").read_text().count("analysis of joint") == count
