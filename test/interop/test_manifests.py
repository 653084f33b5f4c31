import io
import zipfile

import numpy as np
import pytest
import soundfile
import toy

from stpt.cli.main import main
from stpt.core.files import read_table
from stpt.core.outputs import Jobs
from stpt.corpora.indexing import build_index
from stpt.storage.alignments import AlignmentStore
from stpt.storage.datadir import DataDir
from stpt.storage.dump import alignment_dir
from stpt.storage.index import SpeechIndex
from stpt.text.prepare import load_vocabulary

HEADER = "id\taudio\tn_frames\ttgt_text\tspeaker\tsrc_text"
SAMPLES = (np.arange(8000) % 200 / 32768).astype(np.float32)


def run_import(folder, lines, *options):
    (folder / "m.tsv").write_text("\r\n".join(lines))
    main(["data", "import", str(folder / "m.tsv"), str(folder / "data/train"), *options])
    build_index(DataDir(folder / "data/train"), folder / "index", Jobs())
    return SpeechIndex(folder / "index")


def zip_cells(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        entries = archive.infolist()
    return [f"{path.name}:{e.header_offset + 30 + len(e.filename)}:{e.file_size}" for e in entries]


def test_features_in_a_zip_and_in_npy_files_and_cells_kept_as_typed(tmp_path):
    matrices = np.random.default_rng(0).normal(size=(3, 7, 80)).astype(np.float32)
    for number, matrix in enumerate(matrices):
        np.save(tmp_path / f"{number}.npy", matrix)
    cells = zip_cells(tmp_path / "f.zip", {n: (tmp_path / f"{n}.npy").read_bytes() for n in "01"})
    texts = {"007": '"never closed', "NA": "null", "c": "1e3\u2028\rx"}
    rows = zip(texts.items(), [*cells, "2.npy"], strict=True)
    lines = [HEADER, *(f"{key}\t{cell}\t7\t{text}\tspk 1\tNA" for (key, text), cell in rows), ""]
    index = run_import(tmp_path, lines, "--tgt_lang", "de")
    np.testing.assert_array_equal([index.fbank(row) for row in range(3)], matrices)
    assert read_table(tmp_path / "data/train/text.de") == texts | {"c": "1e3 x"}
    assert set(read_table(tmp_path / "data/train/text").values()) == {"NA"}


def test_audio_by_path_by_slice_and_in_a_zip(tmp_path):
    soundfile.write(tmp_path / "talk.wav", SAMPLES, 16000)
    soundfile.write(flac := io.BytesIO(), SAMPLES[:900], 16000, format="FLAC")
    cells = [
        "talk.wav",
        "talk.wav:1001:2999",
        *zip_cells(tmp_path / "a.zip", {"x": flac.getvalue()}),
    ]
    lines = [HEADER, *(f"u{number}\t{cell}\t0\thello" for number, cell in enumerate(cells))]
    index = run_import(tmp_path, lines)
    for row, expected in enumerate([SAMPLES, SAMPLES[1001:4000], SAMPLES[:900]]):
        np.testing.assert_array_equal(index.samples(row), expected)
    assert read_table(tmp_path / "data/train/text")["u0"] == "hello"


def test_a_wav2vec_manifest(tmp_path):
    (tmp_path / "root/a b").mkdir(parents=True)
    soundfile.write(tmp_path / "root/a b/1.flac", SAMPLES, 16000)
    index = run_import(tmp_path, [str(tmp_path / "root"), "a b/1.flac\t8000"])
    assert (index.ids.text(0), index.lengths.tolist()) == ("a_b-1", [8000])


def test_an_s2p_manifest_needs_no_aligner(tmp_path):
    soundfile.write(tmp_path / "a.wav", SAMPLES, 16000)
    lines = [
        "id\taudio\tn_frames\ttgt_text\talign",
        "u\ta.wav\t8000\t<sil> ▁K AE1 T\t0.2 0.5 0.7 1",
    ]
    run_import(tmp_path, lines)
    (tmp_path / "data/train").rename(tmp_path / "data/s2p")
    toy.write_set(tmp_path / "data/train", [("A cat.", "Eine Katze.")])
    toy.prepare(tmp_path)
    labels = AlignmentStore(alignment_dir(tmp_path / "text", "s2p")).frame_labels(0, 10)
    symbols = [load_vocabulary(tmp_path / "text").phonemes[label] for label in labels]
    assert symbols == ["<sil>"] * 2 + ["▁K"] * 3 + ["AE1"] * 2 + ["T"] * 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("u\tnone.wav\t1\tx", "m.tsv:2: .*--audio_root"),
        ("u\ta.zip:3:20\t1\tx", "m.tsv:2: .*uncompressed"),
        ("u\tm.tsv\t1\tx\ts\ty", "m.tsv:2: .*--tgt_lang"),
        ("u\tm.tsv\t1\tx\ts\ty\tz", "m.tsv:2 has more cells"),
    ],
)
def test_bad_rows_are_named(tmp_path, row, message):
    zip_cells(tmp_path / "a.zip", {"x": b"text"})
    with pytest.raises(SystemExit, match=message):
        run_import(tmp_path, [HEADER, row])
    assert not (tmp_path / "data/train").exists()
