"""ESPnet's own data directories, as they are."""

from contextlib import chdir

import kaldiio
import numpy as np
import pytest

from stpt.cli.main import main
from stpt.core.errors import UserError
from stpt.core.files import write_table
from stpt.core.outputs import Jobs
from stpt.corpora.indexing import build_index
from stpt.storage.datadir import DataDir
from stpt.storage.dump import Dump
from stpt.storage.index import SpeechIndex
from stpt.text.corpus import TextCorpus
from stpt.text.prepare import load_vocabulary

TEXTS = {
    "text.tc.en": "It &apos;s a cat &amp; a dog .",
    "text.lc.rm.en": "it &apos;s a cat a dog",
    "text.tc.de": "Es ist eine &quot; Katze &quot; , oder ?",
    "text.lc.de": "es ist eine &quot; katze &quot; , oder ?",
}
SAMPLES = (np.arange(9000) % 300 * 50).astype(np.int16)


def write_directory(recipe, names, text=None, **archive):
    """With the archive's path from ESPnet's recipe folder, as its stage 3 writes it."""
    folder = recipe / "dump/raw/train"
    (folder / "data").mkdir(parents=True)
    clips = {"u1": (16000, SAMPLES), "u2": (16000, SAMPLES[:4000])}
    with chdir(recipe):
        kaldiio.save_ark(
            "dump/raw/train/data/wav.ark", clips, scp="dump/raw/train/wav.scp", **archive
        )
    for name, source in {
        **{name: name for name in names},
        **({"text": text} if text else {}),
    }.items():
        (folder / name).write_text("".join(f"{key} {TEXTS[source]}\n" for key in clips))
    return folder


@pytest.mark.parametrize(
    "archive",
    [{}, {"write_function": "soundfile", "write_kwargs": {"format": "flac"}}],
    ids=["wav.ark", "flac.ark"],
)
def test_audio_in_an_archive(tmp_path, archive):
    folder = write_directory(tmp_path, [], **archive)
    build_index(DataDir(folder), tmp_path / "index", Jobs())
    index = SpeechIndex(tmp_path / "index")
    for row, expected in enumerate([SAMPLES, SAMPLES[:4000]]):
        np.testing.assert_array_equal(index.samples(row) * 32768, expected)

    path = folder / "data/wav.ark"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=r"u2: .*wav.ark ends within the audio"):
        build_index(DataDir(folder), tmp_path / "index", Jobs())
    (folder / "wav.scp").write_text(f"u1 {path}:1")
    with pytest.raises(UserError, match="no audio starts at"):
        build_index(DataDir(folder), tmp_path / "index", Jobs())


@pytest.mark.parametrize(
    ("names", "text", "transcript"),
    [
        (TEXTS, "text.tc.de", "It's a cat & a dog."),
        (["text.lc.rm.en", "text.tc.de"], "text.tc.de", "it's a cat a dog"),
        (["text.tc.de"], "text.lc.rm.en", "it's a cat a dog"),
        (["text.tc.de"], "text.tc.de", ""),
    ],
)
def test_text_comes_back_as_it_was_written(tmp_path, names, text, transcript):
    corpus = TextCorpus(write_directory(tmp_path, names, text), "en", ["de"])
    assert corpus.column("de")["u1"] == 'Es ist eine "Katze", oder?'
    assert corpus.column("en")["u1"] == transcript


def test_a_tokenised_reference_scores_the_written_text(tmp_path, capsys):
    folder = write_directory(tmp_path, TEXTS)
    write_table(tmp_path / "hyp", dict.fromkeys(["u1", "u2"], 'Es ist eine "Katze", oder?'))
    main(["score", "chrf", "--ref", str(folder / "text.tc.de"), "--hyp", str(tmp_path / "hyp")])
    assert capsys.readouterr().out.startswith("chrF 100.00")


def test_a_directory_that_espnet_wrote(shared, tmp_path):
    folder, dump = (
        shared / "cases/inputs/espnet",
        ["--audio", tmp_path / "audio", "--text", tmp_path / "text"],
    )
    for command in (
        ["data", "check", folder],
        ["prepare", "audio", folder, *dump[:2]],
        ["prepare", "vocabulary", folder, "--tgt_lang", "de", *dump[2:]],
        ["prepare", "tokens", folder, *dump[2:]],
    ):
        main(list(map(str, command)))
    vocabulary = load_vocabulary(tmp_path / "text")
    (corpus,) = Dump(*dump[1::2]).labelled("espnet", vocabulary)
    assert vocabulary.target.decode(corpus.target[0]) == 'Es ist eine "Katze".'
    assert vocabulary.source.decode(corpus.source[0]) == "IH1 T S | AH0 | K AE1 T"
    assert corpus.speech.lengths.tolist() == [32000]


def test_relative_paths_are_found_after_other_kinds_of_entry(tmp_path):
    (folder := tmp_path / "data/train").mkdir(parents=True)
    (tmp_path / "c.wav").touch()
    entries = {"a": "/elsewhere/a.wav", "b": "missing.wav", "c": "c.wav"}
    write_table(folder / "wav.scp", entries)
    assert DataDir(folder).resolve("c.wav") == str(tmp_path / "c.wav")
    assert DataDir(folder).resolve(entries["a"]) == entries["a"]
