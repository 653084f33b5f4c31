import csv
import io
import json

import numpy as np
import pytest
import soundfile
import toy
from hypothesis import given
from hypothesis import strategies as st

from stpt.core.errors import UserError
from stpt.core.files import read_table
from stpt.corpora.own import Reading, read_own_corpus
from stpt.corpora.splitting import prepare_own_corpus
from stpt.corpora.spreadsheet import read_rows
from stpt.storage.datadir import DataDir, save_data_dir

CLEAN = {
    "segments": "007 talk 0.5000000 1.2500000\nNA talk 61.0000000 62.0000000\n",
    "text": '007 Yes, "really".\nNA null\n',
    "text.de": "007 Ja; wirklich.\nNA 1,5\n",
}
RECORDS = [
    {"id": "007", "audio": {"path": "talk.wav"}, "offset": 0.5, "duration": 0.75},
    {"id": "NA", "audio": "talk.wav", "offset": 61, "duration": 1},
]


def imported(folder, content, **reading):
    (folder / "talk.wav").touch()
    (folder / "table.csv").write_bytes(content.encode())
    save_data_dir(folder / "out", read_own_corpus(folder / "table.csv", Reading("de", **reading)))
    return {name: (folder / "out" / name).read_text() for name in CLEAN}


@pytest.mark.parametrize(
    "content",
    [
        "id,audio,start,end,transcript,translation\n"
        '007,talk.wav,0.5,1.25,"Yes, ""really"".",Ja; wirklich.\n'
        'NA,talk.wav,61,62,null,"1,5"\n',
        "\ufeffsep=;\r\nMy talks, 2026;;\r\n\r\nKey; File Name ;Start (s);END;Text;Target;\r\n"
        '007;.\\talk.wav;0,5;1,25;"Yes,\r\n""really"".";"Ja; wirklich.";\r\n'
        ";;;;;;\r\nNA;talk.wav;1:01;0:01:02,000;null;1,5",
        "Translation\tSentence\tPath\tbegin\tstop\tutt_id\n"
        'Ja; wirklich.\tYes, "really".\ttalk.wav\t.5\t1.25 s\t007\n'
        "1,5\tnull\ttalk.wav\t61\t62\tNA\n",
        json.dumps(RECORDS[0] | {"text": 'Yes, "really".', "translation": "Ja; wirklich."})
        + "\n\n"
        + json.dumps(RECORDS[1] | {"Text": "null", "translation": "1,5"}),
    ],
    ids=["clean", "spreadsheet", "tabs", "json lines"],
)
def test_tables_as_people_save_them(tmp_path, content):
    assert imported(tmp_path, content) == CLEAN


def test_a_quote_that_never_closes_swallows_no_row(tmp_path):
    (tmp_path / "t.csv").write_text('audio,text\na,"never closed\nb,plain\n\nc,five foot two"\n')
    texts = [row["text"] for _, row in read_rows(tmp_path / "t.csv", "audio".__eq__)]
    assert texts == ['"never closed', "plain", 'five foot two"']


@given(
    st.lists(st.text('ab",;\t é', min_size=1).map(lambda t: f"x{t}"), min_size=1),
    st.sampled_from(",;\t"),
)
def test_what_a_csv_writer_saves_is_read_back(tmp_path_factory, cells, delimiter):
    path, content = tmp_path_factory.mktemp("csv") / "t.csv", io.StringIO()
    rows = [["audio", "text"], *([cell, f"{cell}\nmore"] for cell in cells)]
    csv.writer(content, delimiter=delimiter).writerows(rows)
    path.write_bytes(content.getvalue().encode())
    assert [list(row.values()) for _, row in read_rows(path, "audio".__eq__)] == rows[1:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sound,text\ntalk.wav,a", "--column audio=NAME"),
        ("audio,text,sentence\ntalk.wav,a,b", "'text' or 'sentence' could be the transcript"),
        ("audio,text\ntalk.wav,a, b", "table.csv:2 has more cells"),
        ("audio,text\nnone.wav,a", "table.csv:2: .*none.wav does not exist"),
        ("audio,start,finish\ntalk.wav,1,2", "columns of times are unclear"),
        ("audio,start (ms),end (ms)\ntalk.wav,1,2", "columns of times are unclear"),
        ("audio,English,German\rtalk.wav,a,b", "--column translation=NAME"),
        ("audio,start,end\ntalk.wav,soon", "table.csv:2: 'soon' is not a time"),
        ("audio,start,end\ntalk.wav,2,1", "before its start"),
        ("audio,from_ms\ntalk.wav,0\ntalk.wav,900", "table.csv:3 has the same audio as line 2"),
        ("audio,text\n", "holds no utterances"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        imported(tmp_path, content)


def test_common_voice_and_named_columns(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/a.mp3").touch()
    (tmp_path / "dev.tsv").write_text(
        'client_id\tpath\tsentence\tDeutsch\nabc\ta.mp3\t"Quoted."\tx\n'
    )
    (found,) = read_own_corpus(
        tmp_path / "dev.tsv", Reading("de", columns={"translation": "Deutsch"})
    )
    assert (found.id, found.speaker, found.transcript) == ("a", "abc", '"Quoted."')
    assert found.translations == {"de": "x"}


def test_a_folder_with_text_and_subtitles_beside_the_audio(tmp_path):
    files = {
        "ann/a.WAV": "",
        "ann/a.TXT": "\ufeffTwo\r\nlines",
        "ann/a.de.lab": "Zwei",
        "b.mp3": "",
        "b.en.srt": "1\r\n00:00:01,000 --> 00:00:02,500\r\n<i>Hi</i>\r\nthere\r\n\r\n",
        "c.flac": "",
        "c.vtt": "WEBVTT\n\nNOTE x\n\n00:01.000 --> 00:02.000 align:start\nA &amp; B\n\n"
        "next\n00:03.000 --> 00:04.000\n7\n",
    }
    for name, content in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content.encode())
    save_data_dir(tmp_path / "out", read_own_corpus(tmp_path / "in", Reading("de")))
    texts = {"ann-a": "Two lines", "b-00001": "Hi there", "c-00001": "A & B", "c-00002": "7"}
    assert read_table(tmp_path / "out/text") == texts
    assert read_table(tmp_path / "out/text.de") == {"ann-a": "Zwei"}
    assert {e.id: e.segment for e in DataDir(tmp_path / "out").entries()}["b-00001"] == (
        "b",
        1,
        2.5,
    )


@pytest.mark.parametrize(("speakers", "kept_apart"), [(8, "utt2spk"), (1, "wav.scp")])
def test_held_out_sets_share_no_speaker_or_else_no_recording(tmp_path, speakers, kept_apart):
    rows = [f"{n % 16}.wav,{n},{n + 1},s{n % speakers}" for n in range(160)]
    (tmp_path / "t.csv").write_text("\n".join(["audio,start,end,speaker", *rows]))
    for number in range(16):
        (tmp_path / f"{number}.wav").touch()
    prepare_own_corpus({"train": tmp_path / "t.csv"}, Reading(), tmp_path / "data")
    sets = [DataDir(tmp_path / "data" / name) for name in ("train", "dev", "test")]
    groups = [set(read_table(data.path / kept_apart).values()) for data in sets]
    assert sum(data.rough_count() for data in sets) == 160 and sets[0].rough_count() >= 120
    assert sum(map(len, groups)) == len(set.union(*groups))


def test_check_lists_every_problem_in_one_run(tmp_path):
    soundfile.write(tmp_path / "r.wav", np.zeros(16000), 8000)
    files = {
        "train/wav.scp": f"r {tmp_path}/r.wav\ngone /no/such.wav\n",
        "train/segments": "a r 0 1\nb r 1 9\nc gone 0 1\nd r x y\n",
        "train/text": "a zorblax cat\na again\nz stray\nd fine\n",
        "test/wav.scp": f"t {tmp_path}/r.wav\n",
        "test/text": "t Zorblax Cat\n",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    done = toy.stpt("data", "check", "train", "test", "--json", cwd=tmp_path)
    toy.assert_refused(done, "4 more")
    report = json.loads(done.stdout)
    errors = "\n".join(report["sets"]["train"]["errors"])
    for words in (
        "segment b reaches",
        "gone: the audio",
        "d: write",
        "'a' is repeated",
        "z not found",
    ):
        assert words in errors
    assert report["sets"]["test"]["sample_rates"] == {"8000": 1}
    assert report["overlaps"] == [
        f"train and test share {kind}: t" for kind in ("audio", "sentences")
    ]
    (tmp_path / "test/text").write_text("t zorblax cat\n")
    done = toy.stpt("data", "check", "test", cwd=tmp_path)
    assert done.returncode == 0 and "guessed for: zorblax\n" in done.stdout


@pytest.mark.parametrize("sizes", [(300, 300, 300, 5, 5), (400, 5, 5, 5, 5)])
def test_large_speakers_stay_in_training(tmp_path, sizes):
    rows = [
        f"a.wav,{s}{n:03d},{s}{n:03d}.5,s{s}" for s, size in enumerate(sizes) for n in range(size)
    ]
    (tmp_path / "t.csv").write_text("\n".join(["audio,start,end,speaker", *rows]))
    (tmp_path / "a.wav").touch()
    prepare_own_corpus({"train": tmp_path / "t.csv"}, Reading(), tmp_path / "data")
    assert DataDir(tmp_path / "data/train").rough_count() > 0.95 * sum(sizes)
