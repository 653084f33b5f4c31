import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from stpt.align.alignment import Phone, Word
from stpt.align.matching import timeline
from stpt.align.sphinx import align_with_sphinx
from stpt.align.stage import AlignedSet
from stpt.audio.reading import read_audio
from stpt.core.errors import UserError
from stpt.core.files import read_table
from stpt.core.outputs import Jobs, read_notes
from stpt.corpora.grammar import distinct_pairs
from stpt.storage.alignments import AlignmentStore, frame_labels
from stpt.storage.dump import Dump, alignment_dir, token_dir
from stpt.storage.store import Store
from stpt.text.prepare import load_vocabulary


@given(st.lists(st.floats(0, 1, width=32), max_size=20), st.integers(1, 500))
def test_labels_cover_every_frame_in_order(ends, frames):
    ends = np.array([*sorted(ends), 1], np.float32)
    labels = frame_labels(np.arange(len(ends)), ends, frames)
    assert len(labels) == frames and (np.diff(labels) >= 0).all()


def test_gaps_are_silence_and_a_late_end_is_clamped():
    alignment = [
        Word("a", [Phone("AH", 0.2, 0.3)]),
        Word("cat", [Phone("K", 0.5, 0.6), Phone("AE", 0.6, 0.9), Phone("T", 0.9, 1.017)]),
    ]
    symbols = ["<sil>", "▁AH0", "▁K", "AE1", "T"]
    ids = {symbol: number for number, symbol in enumerate(symbols)}
    line = timeline(alignment, [("AH0",), ("K", "AE1", "T")], 1.0, ids)
    assert line == ([0, 1, 0, 2, 3, 4], [0.2, 0.3, 0.5, 0.6, 0.9, 1.0], [-1, 0, -1, 1, 1, 1])


def test_sphinx_aligns_real_speech_with_the_phonemes_of_t2t(shared, tmp_path):
    corpus = shared / "data/kathleen"
    key, text = next(iter(read_table(corpus / "text").items()))
    speech = read_audio(next(corpus.glob(f"audio/{key}.*")))
    texts = [text, text.replace("Steels", "Steelz (Applause)"), text, text]
    clips = [speech, np.pad(speech, (16000, 0)), speech[:640], speech[:0]]
    toy.write_set(tmp_path / "data/train", [(each, "x") for each in texts], clips)
    toy.prepare(tmp_path, aligner=align_with_sphinx)

    folder = alignment_dir(tmp_path / "text", "train")
    store, source = AlignmentStore(folder), Store(token_dir(tmp_path / "text", "train") / "source")
    assert [note.id for note in read_notes(folder)] == ["train-002", "train-003"]
    assert store.phonemes[0][store.words[0] >= 0].tolist() == source[0].tolist()
    assert load_vocabulary(tmp_path / "text").phonemes[store.phonemes[1][0]] == "<sil>"
    ends = [store.ends[r][store.words[r] == 3][-1] * len(clips[r]) / 16000 for r in (0, 1)]
    assert ends[1] - ends[0] == pytest.approx(1.0, abs=0.05)


def test_low_coverage_fails_the_stage(tmp_path):
    toy.write_set(tmp_path / "data/train", distinct_pairs(4, seed=0))
    dump = Dump(toy.prepare(tmp_path) / "audio", tmp_path / "text")

    def all_but_one(requests, lexicon):
        yield from toy.align_tones(requests[:1], lexicon)
        yield from [None] * (len(requests) - 1)

    with pytest.raises(UserError, match=r"only 1 of 4 .*--min_coverage"):
        AlignedSet(tmp_path / "data/train", dump).align(all_but_one, ["other"], 0.8, Jobs())
    assert AlignmentStore(alignment_dir(dump.text, "train")).lengths().all()
