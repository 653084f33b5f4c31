import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr
import torch
import toy

from stpt import Speech2Text
from stpt.core.errors import UserError
from stpt.core.files import read_table
from stpt.corpora.grammar import distinct_pairs
from stpt.objectives.batch import Example
from stpt.objectives.context import Context
from stpt.objectives.s2t import S2t

CLIPS = [toy.speak(english).astype(np.float32) for english, _ in distinct_pairs(9, seed=0)]


def search(trained, clips, device="cpu", **settings):
    run = Speech2Text.from_pretrained(trained, device, **settings).search
    lengths = np.array(list(map(len, clips)))
    found = dict(run(lengths, lambda item: run.features.from_samples(clips[item]), "de"))
    return run, [found[item] for item in range(len(clips))]


def test_hypotheses_do_not_depend_on_batch_mates(trained):
    _, together = search(trained, CLIPS)
    assert len({tuple(found[0].tokens) for found in together}) > 1
    for clip, found in zip(CLIPS, together, strict=True):
        (alone,) = search(trained, [clip])[1]
        assert [h.tokens for h in alone] == [h.tokens for h in found]
        assert [h.score for h in alone] == pytest.approx([h.score for h in found], abs=1e-5)


@pytest.mark.parametrize("beam", [1, 4])
def test_cached_scores_equal_a_full_forward_pass(trained, beam):
    settings = {"min_tokens_per_second": 25, "max_tokens_per_second": 30, "max_tokens": 1}
    run, results = search(trained, CLIPS[:3], beam=beam, length_penalty=0, **settings)
    for clip, found in zip(CLIPS, results, strict=False):
        assert len(found) == beam
        for tokens, score in found:
            assert int(25 * len(clip) / 16000) <= len(tokens) - 1 <= 1 + 30 * len(clip) / 16000
            example = Example(signal=run.features.from_samples(clip), target=np.array(tokens))
            loss = run.model(s2t=S2t(seconds=1).full_batch([example], Context.of(run.model)))[0]
            assert score == pytest.approx(-loss.item(), rel=1e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_bf16_changes_hypotheses_only_at_near_ties(trained, monkeypatch, device):
    _, plain = search(trained, CLIPS)
    if device == "cpu":
        monkeypatch.setattr("stpt.decode.search.has_bf16", lambda device: True)
    _, rounded = search(trained, CLIPS, device)
    assert rounded != plain
    # A tie at the beam's edge can end a search a step sooner, and so change its best.
    assert sum(a[0].tokens != b[0].tokens for a, b in zip(plain, rounded, strict=True)) <= 2
    for expected, found in zip(plain, rounded, strict=True):
        scores = {tuple(tokens): score for tokens, score in found}
        gaps = [abs(scores[tuple(t)] - score) for t, score in expected if tuple(t) in scores]
        assert len(gaps) >= 3 and max(gaps) < 0.05


def test_every_utterance_of_a_test_set_gets_a_line_and_a_score(trained, tmp_path):
    clips = [np.zeros(0), np.full(640, 0.1), np.zeros(16000), np.resize(CLIPS[0], 60 * 16000)]
    pairs = distinct_pairs(6, seed=0)
    pairs[4], pairs[5] = (pairs[4][0], "<script>alert(1)</script>"), (pairs[5][0], "")
    data, experiment = tmp_path / "data/test", shutil.copytree(trained, tmp_path / "exp/st")
    toy.write_set(data, pairs, clips)
    for command in (
        ["prepare", "audio", data, "--audio", "dump"],
        ["decode", experiment, data, "--audio", "dump", "--out", experiment / "beam", "--nj", 2],
        ["report", "exp", experiment / "beam", "--dump", "dump"],
    ):
        done = toy.stpt(*command, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert list(read_table(experiment / "beam/test/text")) == list(read_table(data / "wav.scp"))
    results = json.loads((tmp_path / "exp/results.json").read_text())
    rows = [(r["experiment"], r["test_set"], r["metric"], r["utterances"]) for r in results]
    assert rows == [("st", "test", "bleu", 6), ("st", "test", "chrf", 6)]
    assert "| the audio is empty | 1 " in (tmp_path / "exp/RESULTS.md").read_text()
    page = (tmp_path / "exp/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "http://" not in page

    (data / "text.de").write_text("test-000 corrected\n")
    assert toy.stpt("report", "exp", cwd=tmp_path).returncode == 0
    assert json.loads((tmp_path / "exp/results.json").read_text()) == []

    (experiment / "model/stamp.json").write_text('{"inputs": "trained further"}')
    toy.assert_refused(toy.stpt("report", "exp", experiment / "beam", cwd=tmp_path), "older model")


def test_a_packed_model_works_anywhere_on_any_audio_format(trained, tmp_path):
    experiment = shutil.copytree(trained, tmp_path / "experiment")
    assert toy.stpt("pack", experiment, tmp_path / "packed", "--set", "beam=2").returncode == 0
    shutil.rmtree(experiment)
    moved = (tmp_path / "packed").rename(tmp_path / "moved")
    assert not any(bytes(tmp_path.parent) in path.read_bytes() for path in moved.iterdir())

    model = Speech2Text.from_pretrained(moved)
    assert model.search.config.beam == 2
    paths = [tmp_path / name for name in ("plain.wav", "it's 44 kHz.flac")]
    soundfile.write(paths[0], CLIPS[0], 16000)
    soundfile.write(paths[1], np.stack([soxr.resample(CLIPS[0], 16000, 44100)] * 2, 1), 44100)
    expected = model(CLIPS[0]).text
    assert expected and model((CLIPS[0] * 32768).astype(np.int16)).text == expected
    assert toy.stpt("translate", moved, *paths).stdout.splitlines() == [expected] * 2
    with pytest.raises(UserError, match="writes de, not 'fr'"):
        model(CLIPS[0], language="fr")


def test_a_damaged_or_newer_model_is_refused(trained, tmp_path):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    torch.save({"a": 1}, model / "model.safetensors")
    with pytest.raises(UserError, match="is damaged"):
        Speech2Text.from_pretrained(model)
    (model / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="format version 99"):
        Speech2Text.from_pretrained(model)
