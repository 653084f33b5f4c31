"""TextGrids, Kaldi's files and the real Montreal Forced Aligner."""

import gzip
import subprocess
from concurrent.futures import ThreadPoolExecutor

import kaldiio
import layouts
import numpy as np
import pytest
import soundfile
import toy
from praatio import textgrid

from stpt.align.kaldi import KaldiAlignments
from stpt.align.mfa import Mfa, find_mfa
from stpt.align.stage import MFA_MODEL, AlignedSet, train_mfa
from stpt.align.textgrid import TextGrids
from stpt.core.errors import UserError
from stpt.core.outputs import Jobs, read_notes
from stpt.storage.alignments import AlignmentStore
from stpt.storage.dump import Dump

needs_mfa = pytest.mark.skipif(not find_mfa(), reason="needs MFA: run tools/install_mfa.sh")

PHONES = [(0.2, 0.3, "AH0"), (0.5, 0.6, "K"), (0.6, 0.9, "AE1"), (0.9, 1.017, "T")]
EXPECTED = (
    ["<sil>", "▁AH0", "<sil>", "▁K", "AE1", "T"],
    [0.2, 0.3, 0.5, 0.6, 0.9, 1],
    [-1, 0, -1, 1, 1, 1],
)


@pytest.fixture
def a_cat(tmp_path):
    """Second 2 to 3 of the recording `talk` is the utterance `u`."""
    data = tmp_path / "data/train"
    data.mkdir(parents=True)
    soundfile.write(data / "talk.wav", np.zeros(64000), 16000)
    files = {
        "wav.scp": f"talk {data}/talk.wav",
        "segments": "u talk 2 3",
        "text": "u A cat.",
        "text.de": "u x",
    }
    for name, line in files.items():
        (data / name).write_text(line)
    toy.prepare(tmp_path)
    aligned = AlignedSet(data, Dump(tmp_path / "audio", tmp_path / "text"))

    def align(aligner):
        aligned.align(aligner, ["imported"], 1, Jobs())
        store = AlignmentStore(aligned.folder)
        symbols = [aligned.vocabulary.phonemes[phoneme] for phoneme in store.phonemes[0]]
        return symbols, store.ends[0].astype(float).round(4).tolist(), store.words[0].tolist()

    return align


def save_grid(path, phones, silence="", format="long_textgrid", prefix="", shift=0):
    grid = textgrid.Textgrid()
    tiers = {"words": [(0.2, 0.3, "a"), (0.5, 1.017, "cat")], "phones": phones}
    for name, entries in tiers.items():
        entries = [(0, 0.2, silence), (0.3, 0.5, silence)] * bool(silence) + entries
        shifted = [(start + shift, end + shift, label) for start, end, label in entries]
        grid.addTier(textgrid.IntervalTier(prefix + name, shifted, 0, 1.017 + shift))
    grid.save(str(path), format, includeBlankSpaces=True)


@pytest.mark.parametrize("format", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize("silence", ["", "sil", "sp", "<eps>"])
def test_textgrids_of_any_version_read_alike(a_cat, tmp_path, silence, format):
    save_grid(tmp_path / "u.TextGrid", PHONES, silence, format)
    assert a_cat(TextGrids(tmp_path)) == EXPECTED


def test_a_whole_recordings_textgrid_without_stress_marks(a_cat, tmp_path):
    path, phones = tmp_path / "talk.textgrid", [(*times, p.rstrip("01")) for *times, p in PHONES]
    save_grid(path, phones, prefix="Ann - ", shift=2)
    path.write_bytes(path.read_text().encode("utf-16"))
    assert a_cat(TextGrids(tmp_path)) == EXPECTED


def test_another_pronunciation_keeps_its_own_phone(a_cat, tmp_path):
    save_grid(tmp_path / "u.TextGrid", [(0.2, 0.3, "EY1"), *PHONES[1:]])
    assert a_cat(TextGrids(tmp_path))[0][:2] == ["<sil>", "▁EY1"]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [(["spn"] * 4, r"unknown to the aligner \(spn\)"), ("əkæt", "another phone set")],
)
def test_useless_alignments_fail_the_stage_and_say_why(a_cat, tmp_path, labels, cause):
    save_grid(
        tmp_path / "u.TextGrid", [(*p[:2], label) for p, label in zip(PHONES, labels, strict=True)]
    )
    with pytest.raises(UserError, match=f"only 0 of 1 .*{cause}"):
        a_cat(TextGrids(tmp_path))


KALDI_PHONES = ["<eps>", "SIL", "AH0_S", "K_B", "AE1_I", "T_E"]
PER_FRAME = np.repeat([1, 2, 1, 3, 4, 5], [20, 10, 20, 10, 30, 10]).astype(np.int32)


@pytest.mark.parametrize(
    "form", ["ctm", "recording ctm", "text", "kaldiio", pytest.param("kaldi", marks=needs_mfa)]
)
def test_kaldi_alignments(a_cat, tmp_path, form):
    (tmp_path / "phones.txt").write_text("".join(f"{p} {n}\n" for n, p in enumerate(KALDI_PHONES)))
    text = f"other 1 1\nu {' '.join(map(str, PER_FRAME))} \n".encode()
    if "ctm" in form:
        key, shift, labels = ("u", 0, "2345") if form == "ctm" else ("talk", 2, KALDI_PHONES[2:])
        rows = zip(PHONES, labels, strict=True)
        lines = (f"{key} 1 {s + shift} {e - s:.3f} {label}\n" for (s, e, _), label in rows)
        (tmp_path / "phones.ctm").write_text("".join(lines))
    elif form == "text":
        (tmp_path / "phones.1.ark.gz").write_bytes(gzip.compress(text))
    elif form == "kaldiio":
        kaldiio.save_ark(str(tmp_path / "phones.ark"), {"other": PER_FRAME[:3], "u": PER_FRAME})
    else:
        command = [find_mfa().with_name("copy-int-vector"), "ark:-", f"ark:{tmp_path}/phones.ark"]
        subprocess.run(command, input=text, check=True, capture_output=True)
    assert a_cat(KaldiAlignments(tmp_path)) == EXPECTED


def test_transition_ids_are_refused(a_cat, tmp_path):
    (tmp_path / "ali.ark").write_text("u 2074 2074 3\n")
    with pytest.raises(UserError, match="ali-to-phones"):
        a_cat(KaldiAlignments(tmp_path))


@needs_mfa
def test_mfa_trains_on_graphemes_and_two_jobs_share_a_home(shared, tmp_path, monkeypatch):
    """English stands in for a language that has no lexicon."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    items = layouts.kathleen(shared, 60)
    clips = [items[0][0][:800], *(clip for clip, _ in items[1:])]
    toy.write_set(tmp_path / "data/train", [(texts["en"], "x") for _, texts in items], clips)
    toy.prepare(tmp_path, aligner=None, source_language="nl")
    dump = Dump(tmp_path / "audio", tmp_path / "text")
    (tmp_path / "mono.yaml").write_text(toy.QUICK_MFA)
    train_mfa([tmp_path / "data/train"], dump, tmp_path / "mono.yaml", 1)

    aligned, mfa = AlignedSet(tmp_path / "data/train", dump), Mfa(dump.text / MFA_MODEL)

    def align(number):
        aligned.align(mfa, ["mfa"], 0.9, Jobs(2, number))

    with ThreadPoolExecutor() as pool:
        list(pool.map(align, [1, 2]))
    align(None)
    assert "train-000" in [note.id for note in read_notes(aligned.folder)]
    store = AlignmentStore(aligned.folder)
    spelt = [aligned.vocabulary.phonemes[p] for p in store.phonemes[1][store.words[1] == 0]]
    assert "".join(spelt) == "▁" + items[1][1]["en"].split()[0].lower().replace("'", "")
    assert not (tmp_path / "home/Documents").exists()

    with pytest.raises(UserError, match="does not know the lexicon's phones"):
        list(mfa(aligned.requests([1]), dict.fromkeys(aligned.lexicon, ("AH0", "K"))))
