import pytest

from stpt.core.errors import UserError
from stpt.core.outputs import DataOutput, Jobs, Note, Output, read_notes


class Counting:
    def __init__(self, failing=()):
        self.made, self.failing = [], failing

    def make(self, shard):
        if shard.index in self.failing:
            raise UserError("broken")
        self.made.append(shard.index)
        (shard.folder / "part").write_text("abcdefg"[slice(*shard.span(7))])
        yield Note(f"id{shard.index}", "a reason")

    def merge(self, shards, folder):
        (folder / "part").write_text("".join((shard / "part").read_text() for shard in shards))
        return {}

    def build(self, folder, version, jobs):
        Output(folder, version).build(jobs, self.make, self.merge)
        return self.made


def test_only_missing_or_stale_work_is_done(tmp_path):
    out = tmp_path / "out"
    assert Counting().build(out, 1, Jobs(3, number=2)) == [1]
    assert not out.exists()
    assert Counting().build(out, 1, Jobs(3)) == [0, 2]
    assert (out / "part").read_text() == "abcdefg"
    assert [note.id for note in read_notes(out)] == ["id0", "id1", "id2"]
    assert Counting().build(out, 1, Jobs(5)) == []
    assert Counting().build(out, 2, Jobs(2)) == [0, 1]
    assert list(tmp_path.iterdir()) == [out]


def test_a_failure_keeps_the_earlier_result_and_the_finished_shards(tmp_path):
    out = tmp_path / "out"
    Counting().build(out, 1, Jobs())
    with pytest.raises(UserError):
        Counting(failing=[2]).build(out, 2, Jobs(3))
    assert Output(out, 1).is_current
    assert Counting().build(out, 2, Jobs(3)) == [2]


def test_a_folder_of_the_users_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UserError, match="did not write"):
        Output(tmp_path)


def test_a_users_changes_to_a_data_directory_are_never_lost(tmp_path):
    def write(content, kind=DataOutput):
        with kind(tmp_path / "data").writing() as folder:
            (folder / "text").write_text(content)

    write("first")
    write("second")
    (tmp_path / "data/text").write_text("corrected")
    (tmp_path / "data/text.de").write_text("added")
    write("second")
    with pytest.raises(UserError, match=r"your changes to text.*, text"):
        write("third")
    with pytest.raises(UserError, match="another kind"):
        write("second", Output)
    assert [path.read_text() for path in sorted(tmp_path.glob("data/text*"))] == [
        "corrected",
        "added",
    ]
