import gzip
import json

import layouts
import numpy as np
import pytest
import soundfile
import toy
from hypothesis import given
from hypothesis import strategies as st

from stpt.audio.voice import cut_at_pauses
from stpt.core.errors import UserError
from stpt.core.files import read_lines, read_table
from stpt.core.outputs import Jobs, read_notes
from stpt.corpora.covost2 import prepare_covost2
from stpt.corpora.indexing import build_index
from stpt.corpora.librispeech import prepare_librispeech
from stpt.corpora.must_c import prepare_must_c
from stpt.corpora.text_only import Cleaning, prepare_text_only
from stpt.corpora.unlabelled import prepare_unlabelled
from stpt.storage.datadir import DataDir
from stpt.storage.index import SpeechIndex

ITEMS = [(np.full(16000, n / 64), {"en": f"line {n}", "de": f'"Zeile\u2028{n}'}) for n in range(14)]


@pytest.mark.parametrize("version", [1, 2])
def test_must_c_segments_keep_their_own_audio_and_text(tmp_path, version):
    root = layouts.write_must_c(
        tmp_path / "corpus", "de", {"train": ITEMS, "dev": ITEMS[:1]}, version
    )
    for path in root.glob("en-de/data/train/txt/*"):  # Listings need not be in order of time.
        path.write_text("\r\n".join(reversed(list(read_lines(path)))))
    prepare_must_c(root, "de", tmp_path / "data")
    data = DataDir(tmp_path / "data/train.en-de")
    build_index(data, tmp_path / "index", Jobs(3))
    index = SpeechIndex(tmp_path / "index")
    assert not list(index.folder.rglob("*.w64"))
    for row, (key, _, _, (text,)) in enumerate(data.entries(0, None, data.path / "text.de")):
        talk, place = map(int, key.split("_")[1:])
        assert text == f'"Zeile {12 * talk + place}'
        np.testing.assert_array_equal(index.samples(row), ITEMS[12 * talk + place][0])


def test_must_c_with_a_line_missing_is_refused(tmp_path):
    root = layouts.write_must_c(tmp_path, "de", {"train": ITEMS[:3]})
    (root / "en-de/data/train/txt/train.de").write_text("a\nb\n")
    with pytest.raises(UserError, match=r"train.de has 2 lines but .*train.yaml has 3"):
        prepare_must_c(root, "de", tmp_path / "data")
    with pytest.raises(UserError, match="en-fr archive"):
        prepare_must_c(root, "fr", tmp_path / "data")


def test_covost2_drops_unreadable_clips_from_training_only(tmp_path):
    splits = {
        "train": ITEMS[:2],
        "train_covost": ITEMS[2:3],
        "test": ITEMS[3:5],
        "other": ITEMS[5:6],
    }
    root = layouts.write_covost2(tmp_path / "corpus", "de", splits)
    for number in (1, 4):
        (root / f"en/clips/common_voice_en_{number}.mp3").write_bytes(b"broken")
    prepare_covost2(root, "en", "de", tmp_path / "data")
    train, test = (DataDir(tmp_path / f"data/{name}.en-de") for name in ("train", "test"))
    assert list(read_table(train.path / "text.de").values()) == ['"Zeile 1', '"Zeile 2']
    assert [note.id for note in read_notes(train.path)] == ["common_voice_en_1"]
    build_index(test, tmp_path / "index", Jobs())
    assert SpeechIndex(tmp_path / "index").lengths.tolist() == [0, 16000]


def test_librispeech(shared, tmp_path):
    prepare_librispeech(shared / "data/librispeech", "test-clean", tmp_path)
    assert read_table(tmp_path / "test-clean/text")["1089-134691-0000"] == "he could wait no longer"
    assert list(read_table(tmp_path / "test-clean/spk2utt")) == ["1089"]


def test_libri_lights_ten_hours_hold_its_one_hour(tmp_path):
    parts = {"1h/0/clean": ITEMS[:1], "1h/1/other": ITEMS[:2], "9h/clean": ITEMS[:4]}
    layouts.write_librispeech(tmp_path / "librispeech_finetuning", parts)
    for subset, count in (("train-10min", 1), ("train-1h", 3), ("train-10h", 7)):
        prepare_librispeech(tmp_path, subset, tmp_path / "data")
        assert DataDir(tmp_path / "data" / subset).rough_count() == count


def test_long_unlabelled_files_are_cut_in_their_pauses(shared, tmp_path):
    clips = [clip for clip, _ in layouts.kathleen(shared, 6)]
    (tmp_path / "in/a b").mkdir(parents=True)
    long = np.concatenate([np.pad(clip, (0, 16000)) for clip in clips])
    for name, samples in [
        ("long.flac", long),
        ("known.flac", long),
        ("a b/short.WAV", clips[0]),
        ("quiet.wav", 0 * long),
    ]:
        soundfile.write(tmp_path / "in" / name, samples, 16000)
    (tmp_path / "in/known.json").write_text(
        json.dumps({"voice_activity": [[1, 2], [2.5, 4], [9, 12]]})
    )
    prepare_unlabelled(tmp_path / "in", tmp_path / "data", 9, 1)
    segments = {entry.id: entry.segment for entry in DataDir(tmp_path / "data").entries()}
    assert [segments[f"known-000{n}"][1:] for n in (0, 1)] == [(1, 4), (9, 12)]
    assert "a_b-short-0000" in segments
    assert list(read_notes(tmp_path / "data")) == [("quiet", "left out: no speech was found")]
    kept = np.zeros(len(long), bool)
    for _, start, end in (segment for segment in segments.values() if segment.recording == "long"):
        assert end - start <= 9
        kept[int(start * 16000) : int(end * 16000)] = True
    assert not kept.all() and np.square(long[kept]).sum() > 0.995 * np.square(long).sum()


@given(st.lists(st.floats(0.01, 12), max_size=40))
def test_cuts_cover_all_speech_within_the_limit(steps):
    runs = np.cumsum(steps[: len(steps) // 2 * 2]).reshape(-1, 2)
    cuts = np.array(list(cut_at_pauses(runs, 10, 2))).reshape(-1, 2)
    assert (np.diff(cuts.ravel()) >= 0).all() and (cuts[:, 1] - cuts[:, 0] <= 10 + 1e-9).all()
    for start, end in runs:
        assert np.diff(cuts.clip(start, end)).sum() == pytest.approx(end - start)


def test_bitext_is_cleaned_and_loses_test_sentences(tmp_path):
    toy.write_set(tmp_path / "test", [("The king sleeps.", "Der König schläft.")])
    pairs = [
        ("Good\u2028morning", "Guten\rMorgen"),
        ("the KING sleeps", "anders als dort"),
        ("One", "eins zwei drei"),
        ("", "leer"),
        ("a " * 300, "b " * 300),
    ]
    english, german = ("\n".join(side).encode() for side in zip(*pairs, strict=True))
    (tmp_path / "wmt").mkdir()
    (tmp_path / "wmt/news.en.gz").write_bytes(gzip.compress(english))
    (tmp_path / "wmt/news.de").write_bytes(german)
    arguments = (
        [tmp_path / "wmt"],
        ["en", "de"],
        tmp_path / "out",
        [tmp_path / "test"],
        Cleaning(),
    )
    prepare_text_only(*arguments)
    assert (tmp_path / "out/sentences.de").read_text() == "Guten Morgen\n"
    assert [note.id for note in read_notes(tmp_path / "out")] == [
        f"news.en.gz:{n}" for n in (2, 3, 4, 5)
    ]
    (tmp_path / "wmt/news.de").write_text("eins\n")
    with pytest.raises(UserError, match=r"news.en.gz has 5, .*news.de has 1"):
        prepare_text_only(*arguments)
    assert (tmp_path / "out/sentences.de").read_text() == "Guten Morgen\n"
