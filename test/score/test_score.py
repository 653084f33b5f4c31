import json
import re
import subprocess
import sys

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from stpt.core.files import read_lines
from stpt.score import metrics
from stpt.score.bootstrap import Resampler
from stpt.score.resegment import resegment


def score(*arguments):
    done = toy.stpt("score", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("system", ["b1.rnnt_baseline", "b2.b1+nnlm"])
def test_wer_gives_the_published_counts(shared, system):
    folder = shared / "data/scoring"
    line = (folder / f"test-clean.{system}.result").read_text().splitlines()[0]
    published = {key: float(value) for key, value in re.findall(r"(\w+)=([\d.]+)", line)}
    files = ["--ref", folder / "test-clean.ref.tsv", "--hyp", folder / f"test-clean.{system}.tsv"]
    result = score("wer", *files)
    assert result["errors"] == published["subs"] + published["ins"] + published["dels"]
    assert result["words"] == published["ref_words"]
    assert result["wer"] == pytest.approx(published["error_rate"])


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
@pytest.mark.parametrize("system", ["LIUM-NMT.4900", "uedin-nmt.4722"])
def test_equals_the_sacrebleu_command(shared, system, metric):
    reference = shared / "data/scoring/ref.de"
    hypothesis = reference.with_name(f"newstest2017.{system}.en-de")
    command = [sys.executable, "-m", "sacrebleu", reference, "-i", hypothesis, "-m", metric, "-w6"]
    expected = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    result = score(metric, "--ref", reference, "--hyp", hypothesis, "--plain", "--lang", "de")
    assert result[metric] == pytest.approx(expected["score"], abs=1e-6)
    assert result["signature"] == expected["signature"]


@pytest.mark.parametrize(
    ("language", "sentence", "tokeniser"),
    [
        ("zh-CN", "我们今天下午去图书馆", "tok:zh"),
        ("ja", "私たちは今日図書館に行きます", "tok:ja-mecab"),
    ],
)
def test_chinese_and_japanese_get_their_tokenisers(language, sentence, tokeniser):
    result = metrics.bleu([sentence], [sentence], language)
    assert tokeniser in result["signature"] and result["bleu"] == pytest.approx(100)


def test_wer_normalises_as_fairseq_does():
    assert metrics.scored_words("Don't stop, Mr. X—“ok” … $5!") == [
        *("don't", "stop", "mr", "x—“ok”", "$", "5")
    ]
    assert metrics.wer(["Hello, world."], ["hello world"])["errors"] == 0
    assert metrics.wer(["Hello, world."], ["hello world"], normalise=False)["errors"] == 2
    assert metrics.cer(["ab cd"], ["abcx"])["cer"] == 40


@given(st.text("abÉß' ", max_size=20))
def test_the_shortcut_for_plain_text_equals_13a(sentence):
    tokens = Tokenizer13a()(sentence).lower().split()
    assert metrics.scored_words(sentence) == [token for token in tokens if token.strip("'")]


@pytest.mark.parametrize(
    ("hypotheses", "outcome"),
    [
        ("c\r\nb x\r\na one two\r\n", 2),
        ("a one two\nb\n", "has no line for c"),
        ("a one\nb\nc\na one\n", "the id 'a' is repeated"),
        ("a\nb\nc\nd\n", "has no line for d"),
    ],
)
def test_hypotheses_are_matched_by_id(tmp_path, hypotheses, outcome):
    (tmp_path / "ref").write_text("a one two\nb\nc three\n")
    (tmp_path / "hyp").write_bytes(hypotheses.encode())
    arguments = ["wer", "--ref", tmp_path / "ref", "--hyp", tmp_path / "hyp"]
    if isinstance(outcome, int):
        assert score(*arguments)["errors"] == outcome
    else:
        toy.assert_refused(toy.stpt("score", *arguments), outcome)


words = st.lists(st.sampled_from("abcd"), max_size=6).map(" ".join)


@given(st.lists(words, min_size=1, max_size=5), words)
def test_resegmenting_keeps_every_word_at_the_fewest_edits(references, hypothesis):
    pieces = resegment(references, hypothesis)
    assert len(pieces) == len(references) and " ".join(pieces).split() == hypothesis.split()
    whole = metrics.wer([" ".join(references)], [hypothesis])
    assert metrics.wer(references, pieces)["errors"] == whole["errors"]


def test_whole_talks_are_scored_against_their_own_sentences(tmp_path):
    files = {
        "ref": "t_10 five six\nt_2 one two three four\nu_0 seven\n",
        "segments": "t_10 t 9 12\nt_2 t 1.5 4\nu_0 u 0 1\n",
        "hyp": "u seven\nt one two four five six\n",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    options = [word for name in files for word in (f"--{name}", tmp_path / name)]
    result = score("wer", "--resegment", *options)
    assert (result["errors"], result["words"], result["utterances"]) == (1, 7, 3)


def test_the_paired_bootstrap_agrees_with_sacrebleus(shared, tmp_path):
    names = ["ref.de", "newstest2017.LIUM-NMT.4900.en-de", "newstest2017.uedin-nmt.4722.en-de"]
    reference, *systems = (list(read_lines(shared / "data/scoring" / name))[:300] for name in names)
    test = PairedTest(list(enumerate(systems)), {"BLEU": BLEU()}, [reference], "bs", 1000)
    first, second = test()[1]["BLEU"]
    resampler = Resampler("bleu", reference, "de")
    result = resampler.compare(*systems)
    assert result["scores"] == pytest.approx([first.score, second.score])
    low, high = resampler.interval(resampler.statistics(systems[0]))
    assert (high - low) / 2 == pytest.approx(first.ci, rel=0.15)
    assert (result["p_value"] < 0.05) == (second.p_value < 0.05)
    assert resampler.compare(systems[0], systems[0])["p_value"] == 1

    for name, lines in zip("rab", [reference, systems[0], reference], strict=True):
        (tmp_path / name).write_text("\n".join(lines))
    files = ["--ref", tmp_path / "r", "--hyp", tmp_path / "a", tmp_path / "b", "--plain"]
    assert score("compare", "--metric", "wer", *files)["p_value"] < 0.002
