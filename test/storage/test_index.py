"""Data directories and audio, as users bring them."""

import os
import pickle
import shlex
import tracemalloc

import kaldiio
import numpy as np
import pytest
import soundfile
import soxr
import toy
from hypothesis import given
from hypothesis import strategies as st

from stpt.audio.fbank import fbank
from stpt.audio.reading import RATE
from stpt.core.digests import digest
from stpt.core.errors import UserError
from stpt.core.outputs import Jobs, Shard, read_notes
from stpt.corpora import indexing
from stpt.corpora.indexing import build_index
from stpt.storage.datadir import DataDir, Utterance, audio_entry, write_data_dir
from stpt.storage.index import SpeechIndex

SPEECH = toy.speak("The old man sees a small house.")


def index(folder, scp, segments=None, shards=1, features=False):
    data = folder / "data"
    data.mkdir(exist_ok=True)
    (data / "wav.scp").write_text(scp)
    if segments:
        (data / "segments").write_text(segments)
    build_index(DataDir(data), folder / "index", Jobs(shards), features)
    return SpeechIndex(folder / "index")


@pytest.fixture
def second(tmp_path):
    path = tmp_path / "second.wav"
    soundfile.write(path, np.resize(SPEECH, RATE), RATE)
    return path


@pytest.mark.parametrize(
    ("rate", "channels", "format", "subtype"),
    [
        (16000, 1, "FLAC", "PCM_16"),
        (22050, 1, "WAV", "PCM_24"),
        (44100, 2, "WAV", "FLOAT"),
        (48000, 2, "OGG", "VORBIS"),
        (44100, 1, "MP3", "MPEG_LAYER_III"),
        (16000, 1, "NIST", "PCM_16"),
    ],
)
def test_any_format_gives_the_16_khz_mono_samples(tmp_path, rate, channels, format, subtype):
    stored = np.stack([soxr.resample(SPEECH, RATE, rate)] * channels, axis=1)
    soundfile.write(tmp_path / "clip", stored, rate, subtype, format=format)
    samples = index(tmp_path, f"a {tmp_path / 'clip'}\n").samples(0)
    assert abs(len(samples) - len(SPEECH)) <= 1
    assert np.corrcoef(samples[:12000], SPEECH[:12000])[0, 1] > 0.99


@pytest.mark.parametrize("shards", [1, 2, 5])
def test_segments_of_files_and_pipes(tmp_path, second, shards):
    scp = f"file {second}\npipe cat {shlex.quote(str(second))} |\n"
    segments = "c pipe 0.25 0.5\na file 0.25 0.5\nb file 0.5 -1\nd pipe 0 0.1\n"
    found = pickle.loads(pickle.dumps(index(tmp_path, scp, segments, shards)))
    whole = soundfile.read(second, dtype="float32")[0]
    expected = [whole[4000:8000], whole[8000:], whole[4000:8000], whole[:1600]]
    assert [found.ids.text(row) for row in range(4)] == list("abcd")
    for row, samples in enumerate(expected):
        np.testing.assert_array_equal(found.samples(row), samples)


def test_a_slight_overrun_is_clamped_and_a_large_one_refused(tmp_path, second):
    found = index(tmp_path, f"r {second}\n", "near r 0.5 1.005\n")
    assert found.lengths.tolist() == [8000]
    assert [note.id for note in read_notes(found.folder)] == ["near"]
    with pytest.raises(UserError, match=r"segment far reaches 6\.00 s"):
        index(tmp_path, f"r {second}\n", "far r 0.5 6\n")
    assert SpeechIndex(tmp_path / "index").ids.text(0) == "near"


@pytest.mark.parametrize(
    ("scp", "segments", "message"),
    [
        ("u7 echo no such codec >&2; exit 3 |", None, "u7: .*status 3: no such codec"),
        ("u7 /no/such.wav", None, "u7: .*/no/such.wav does not exist"),
        (f"u7 {__file__}", None, "u7: cannot read"),
        ("u7", None, "no audio is named for u7"),
        ("", None, "lists no utterances"),
        ("r x.wav", "u7 r 1,5 2,5", "u7: write `id recording start end`"),
        ("r x.wav", "u7 r 2 1", "u7: 2.0 to 1.0"),
        ("r x.wav", "u7 q 1 2", "u7: add the recording 'q'"),
    ],
)
def test_bad_entries_are_refused_by_id(tmp_path, scp, segments, message):
    with pytest.raises(UserError, match=message):
        index(tmp_path, scp, segments)


def test_a_path_is_never_run(tmp_path, second, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = second.rename(tmp_path / 'it\'s "é" $(touch ran); x.wav')
    assert index(tmp_path, f"a {odd}\n").lengths.tolist() == [RATE]
    assert not (tmp_path / "ran").exists()
    with pytest.raises(UserError, match="rename the file"):
        audio_entry(tmp_path / "touch ran |")
    with pytest.raises(UserError, match="'two words'"):
        write_data_dir(tmp_path, [Utterance("two words", "x.wav")])


def test_an_empty_file_keeps_its_row(tmp_path, second):
    (tmp_path / "empty.wav").touch()
    found = index(tmp_path, f"a {tmp_path / 'empty.wav'}\nb {second}\n", features=True)
    assert found.lengths.tolist() == [0, RATE]
    assert found.fbank(0).shape == (1, 80)
    assert list(read_notes(found.folder)) == [("a", "the audio is empty")]


def test_replaced_audio_is_indexed_again(tmp_path, second):
    index(tmp_path, f"a {second}\n")
    soundfile.write(second, SPEECH[:4000], RATE)
    os.utime(second, ns=(1, 1))
    with pytest.raises(UserError, match="changed since it was indexed"):
        SpeechIndex(tmp_path / "index").samples(0)
    assert index(tmp_path, f"a {second}\n").lengths.tolist() == [4000]


def test_stored_features_are_kaldi_archives_that_can_stand_in_for_audio(tmp_path, second):
    found = index(tmp_path, f"r {second}\n", "é r 0 0.5\nb r 0.2 1\n", shards=2, features=True)
    matrices = kaldiio.load_scp(str(found.folder / "feats.scp"))
    np.testing.assert_array_equal(matrices["é"], fbank(found.samples(1)))
    (tmp_path / "only").mkdir()
    (tmp_path / "only/feats.scp").write_bytes((found.folder / "feats.scp").read_bytes())
    build_index(DataDir(tmp_path / "only"), tmp_path / "again", Jobs())
    np.testing.assert_array_equal(SpeechIndex(tmp_path / "again").fbank(0), matrices["b"])


def test_text_for_an_unknown_id_is_refused(tmp_path):
    (tmp_path / "wav.scp").write_text("a x.wav\nb y.wav\n")
    (tmp_path / "text").write_text("b  two\n")
    entries = DataDir(tmp_path).entries(0, None, tmp_path / "text")
    assert [entry.values for entry in entries] == [[""], ["two"]]
    (tmp_path / "text").write_text("c three\n")
    with pytest.raises(UserError, match="c not found in"):
        list(DataDir(tmp_path).entries(0, None, tmp_path / "text"))


def test_the_content_follows_the_sound_and_not_its_place(tmp_path, second):
    def content(path, segments="a r 0 0.5\nb r 0.5 0.9\n", shards=1):
        return index(tmp_path, f"r {path}\n", segments, shards).stamp["content"]

    first, moved = content(second), second.rename(tmp_path / "moved.wav")
    assert content(moved, shards=2) == first
    assert content(moved, "a r 0.1 0.6\nb r 0.5 0.9\n") != first
    soundfile.write(second, np.resize(SPEECH, RATE) / 2, RATE)
    assert content(second) != first


@given(
    st.dictionaries(st.text("abcé-", min_size=1, max_size=3), st.booleans(), min_size=1), st.data()
)
def test_shards_stream_each_utterance_once_from_files_in_any_order(
    tmp_path_factory, has_text, data
):
    folder = tmp_path_factory.mktemp("data")
    for name, keys in (("wav.scp", has_text), ("text", filter(has_text.get, has_text))):
        keys = sorted(keys)
        keys = data.draw(st.just(keys) | st.permutations(keys))
        (folder / name).write_text("\n".join(f"{key} {name} {key}\n" for key in keys).strip())
    listing, count = DataDir(folder), data.draw(st.integers(1, 5))
    spans = [Shard(folder, index, count).span(listing.rough_count()) for index in range(count)]
    entries = [entry for span in spans for entry in listing.entries(*span, folder / "text")]
    assert [(entry.id, entry.audio, *entry.values) for entry in entries] == [
        (key, f"wav.scp {key}", f"text {key}" * has_text[key]) for key in sorted(has_text)
    ]
    assert digest(listing.ids()) == digest(sorted(has_text))


def test_the_index_does_not_depend_on_batches_or_shards(prepared, tmp_path, monkeypatch):
    whole = SpeechIndex(prepared / "audio/train")
    monkeypatch.setattr(indexing, "_ROWS_AT_ONCE", 5)
    build_index(DataDir(prepared / "data/train"), tmp_path / "index", Jobs(3), features=True)
    parts = SpeechIndex(tmp_path / "index")
    assert parts.stamp["content"] == whole.stamp["content"]
    for row in range(len(whole)):
        np.testing.assert_array_equal(parts.samples(row), whole.samples(row))
        np.testing.assert_array_equal(parts.fbank(row), whole.fbank(row))


def test_a_sorted_listing_is_not_held_in_memory(tmp_path):
    for name in ("wav.scp", "text"):
        (tmp_path / name).write_text("".join(f"{n:06d} some words\n" for n in range(20_000)))
    tracemalloc.start()
    count = sum(1 for _ in DataDir(tmp_path).entries(0, None, tmp_path / "text"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 20_000 and peak < 200_000
