import toy
from recipe_runner import Recipe

from stpt.core.files import read_table


def test_data_preparation_holds_out_whole_speakers(shared, tmp_path):
    Recipe("an4/stpt1", tmp_path, AN4=shared / "data/an4").run("--stop_stage", "3")
    train, dev, test = (
        read_table(tmp_path / f"data/{s}/utt2spk") for s in ("train", "dev", "test")
    )
    assert (len(train) + len(dev), len(test)) == (948, 130)
    assert dev and set(dev.values()).isdisjoint(train.values())
    assert (
        read_table(tmp_path / "data/test/text")["fcaw-an406-fcaw-b"] == "RUBOUT G M E F THREE NINE"
    )


def test_an_unset_corpus_gets_advice(tmp_path):
    toy.assert_refused(Recipe("an4/stpt1", tmp_path, AN4="").attempt(), "set AN4 in db.sh")
