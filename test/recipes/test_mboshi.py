"""The three Mboshi recipes, on a few seconds of the corpus, with only their length changed."""

import re
import shutil
import tarfile

import pytest
import soundfile
import toy
from recipe_runner import Recipe, short

from stpt.align.mfa import find_mfa
from stpt.audio.reading import read_audio
from stpt.core.files import read_table
from stpt.corpora.mboshi import prepare_mboshi
from stpt.text.vocabulary import Vocabulary

SMALL = ["--local_data_opts", "--dev 3", "--nj", 1, "--nproc", 1, "--test_sets", "test"]
SMALL += ["--inference_args", "max_tokens=5"]


@pytest.fixture(scope="module")
def corpus(shared, tmp_path_factory):
    """A cut of it, with WAV files in its training part as its repository has."""
    root, wanted = tmp_path_factory.mktemp("mboshi"), {"train": 36, "dev": 4}
    with tarfile.open(shared / "data/mboshi.tar.gz") as archive:
        archive.extractall(root / "whole", filter="data")
    for split, count in wanted.items():
        (folder := root / "cut/full_corpus_newsplit" / split).mkdir(parents=True)
        for audio in sorted(root.glob(f"whole/*/*/{split}/*.opus"))[:count]:
            for path in audio.parent.glob(f"{audio.stem}.*"):
                shutil.copy(path, folder)
    for audio in root.glob("cut/*/train/*.opus"):
        soundfile.write(audio.with_suffix(".wav"), read_audio(audio), 16000)
        audio.unlink()
    return root


def test_the_sets_are_the_literatures(corpus, tmp_path):
    prepare_mboshi(corpus / "whole/mboshi", tmp_path, 200)
    train, dev, test = (
        read_table(tmp_path / name / "text.fr") for name in ("train", "dev", "test")
    )
    assert (len(train), len(dev), len(test), len(train | dev | test)) == (4416, 200, 514, 5130)
    words = " ".join(test.values()).split()
    assert len(words) == 3904 and "l'eau" in words
    assert not re.search("&|' | '", " ".join([*train.values(), *words]))


def scores(recipe):
    return {(r["language"], r["metric"]): r["utterances"] for r in recipe.results()}


EXPECTED = {("fr", "bleu"): 4, ("fr", "chrf"): 4, ("mdw", "wer"): 4, ("mdw", "cer"): 4}


def test_s2t(corpus, tmp_path):
    recipe = Recipe(
        "mboshi_french/s2t1", tmp_path, *SMALL, *short("finetune"), MBOSHI=corpus / "cut"
    )
    recipe.run()
    assert scores(recipe) == EXPECTED
    assert "stpt transcribe" in (tmp_path / "exp/packed/README.md").read_text()


@pytest.mark.skipif(not find_mfa(), reason="needs MFA: run tools/install_mfa.sh")
def test_stpt_and_stemm_with_mfa_on_letters(corpus, tmp_path):
    (tmp_path / "mono.yaml").write_text(toy.QUICK_MFA)
    aligner = ["--mfa_config", tmp_path / "mono.yaml"]
    for method in ("stpt", "stemm"):
        options = [*SMALL, *short("text", "pretrain", "finetune"), *aligner]
        recipe = Recipe(
            f"mboshi_french/{method}1", tmp_path / method, *options, MBOSHI=corpus / "cut"
        )
        recipe.run()
        assert scores(recipe) == EXPECTED
        assert "ω" in Vocabulary.load(recipe.folder / "exp/packed").phonemes
        aligner = ["--mfa_model", tmp_path / "stpt/dump/text_mdw_fr/mfa/model.zip"]
