import gzip
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stpt.core.errors import UserError
from stpt.core.files import read_lines, read_parallel, read_table, replacing, write_table
from stpt.core.unicode import tidy


@pytest.mark.parametrize(
    "control", ["\r", "\u2028", "\u2029", "\x85", "\x0b", "\x0c", "\x1c", "\0"]
)
def test_a_control_character_does_not_split_a_sentence(tmp_path, control):
    (tmp_path / "a").write_bytes(f"one{control}two\nthree\n".encode())
    (tmp_path / "b").write_text("eins zwei\ndrei\n")
    rows = [tuple(map(tidy, row)) for row in read_parallel(tmp_path / "a", tmp_path / "b")]
    assert rows == [("one two", "eins zwei"), ("three", "drei")]


@pytest.mark.parametrize(
    "saved",
    [
        "é1 café au lait\r\nb \r\n",
        "é1 café au lait\rb\r",
        "\ufeffé1 café au lait\nb",
        unicodedata.normalize("NFD", "é1 café au lait\nb\n"),
        "\n  é1\tcafé  au\u00a0lait \n\nb\n\n",
        "é1 ca\u200bfé au lait\nb\n",
    ],
)
def test_tables_read_alike_however_they_were_saved(tmp_path, saved):
    (tmp_path / "text").write_bytes(saved.encode())
    table = {key: tidy(value) for key, value in read_table(tmp_path / "text").items()}
    assert table == {"é1": "café au lait", "b": ""}


@given(st.dictionaries(st.from_regex(r"[a-zé\"$(]{1,6}", fullmatch=True), st.text().map(tidy)))
def test_tables_survive_writing_and_reading(tmp_path_factory, table):
    path = tmp_path_factory.mktemp("table") / "text"
    write_table(path, table)
    assert read_table(path) == table
    ids = [line.split(b" ")[0] for line in path.read_bytes().split(b"\n")[:-1]]
    assert ids == sorted(ids)


def test_parallel_files_of_different_lengths_are_refused(tmp_path):
    (tmp_path / "a.en").write_text("1\n2\n3\n")
    (tmp_path / "a.de.gz").write_bytes(gzip.compress(b"1\n2\n"))
    with pytest.raises(UserError, match=r"a\.en has 3, .*a\.de\.gz has 2"):
        list(read_parallel(tmp_path / "a.en", tmp_path / "a.de.gz"))


def test_a_repeated_id_and_another_encoding_are_refused(tmp_path):
    path = tmp_path / "text"
    path.write_text("a x\nb y\na z\n")
    with pytest.raises(UserError, match=r"text:3: the id 'a' is repeated"):
        read_table(path)
    path.write_bytes("a café\n".encode("latin-1"))
    with pytest.raises(UserError, match="save it as UTF-8"):
        list(read_lines(path))


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as temporary:
        temporary.write_text("ne")
        raise OSError("full")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
