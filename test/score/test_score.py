import json
import re
import subprocess
import sys

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

from stpt.score import metrics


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
