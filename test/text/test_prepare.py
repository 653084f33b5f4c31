import gzip
import logging
import re

import pytest

from stpt.core.errors import UserError
from stpt.core.files import read_lines
from stpt.core.outputs import Jobs, read_notes
from stpt.storage.dump import token_dir
from stpt.storage.store import Store
from stpt.text.prepare import build_tokens, build_vocabulary, load_vocabulary
from stpt.text.subwords import train_subwords


@pytest.mark.parametrize("kind", ["unigram", "bpe", "char"])
@pytest.mark.parametrize("shards", [1, 3])
def test_text_only_corpus(tmp_path, kind, shards, caplog):
    caplog.set_level(logging.INFO)
    english, german = ["A cat.", "...", "(Applause)", "Zorblax!"], ["Eine Katze.", "Ja", "", "Ö 5"]
    folder, text = tmp_path / "news", tmp_path / "text"
    folder.mkdir()
    (folder / "sentences.en.gz").write_bytes(gzip.compress("\r\n".join(english).encode()))
    (folder / "sentences.de").write_text("\n".join(german) + "\n")
    build_vocabulary(text, [folder], "en", ["de"], "phonemes", kind, 10_000)
    assert ("not 10000; using those" in caplog.text) == (kind != "char")
    build_tokens(folder, text, Jobs(shards))

    vocabulary, tokens = load_vocabulary(text), token_dir(text, "news")
    source, target = Store(tokens / "source"), Store(tokens / "target.de")
    assert [vocabulary.target.decode(target[row]) for row in range(4)] == german
    phonemes = [" ".join(vocabulary.phonemes[i] for i in source[row]) for row in range(4)]
    assert phonemes[:3] == ["▁AH0 ▁K AE1 T", "", "▁NOISE"]
    assert phonemes[3].endswith("B L AE1 K S")
    assert sorted(note.id for note in read_notes(tokens)) == ["2", "3"]


def test_too_few_pieces_for_chinese_names_the_smallest_size_that_works(shared):
    sentences = list(read_lines(shared / "data/ntrex/newstest2019-ref.zho-CN.txt"))[:400]
    with pytest.raises(UserError, match="--nbpe") as refusal:
        train_subwords(sentences, "unigram", 500, [])
    smallest = int(re.search(r"--nbpe (\d+)", str(refusal.value))[1])
    assert len(train_subwords(sentences, "unigram", smallest, [])[0]) == smallest
    with pytest.raises(UserError, match=f"--nbpe {smallest}"):
        train_subwords(sentences, "unigram", smallest - 1, [])
