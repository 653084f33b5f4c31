from contextlib import ExitStack
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stpt.core.unicode import tidy
from stpt.storage.store import Store
from stpt.text.corpus import Sentences, TextCorpus
from stpt.text.language import spoken_language
from stpt.text.lexicon import word_symbols
from stpt.text.prepare import load_vocabulary
from stpt.text.tokens import TokenWriter

SIGNS = "$ ( ) & amp; ^ % - é ﬁ"
PARTS = [" "] * 6 + f"the King’s 5 1,000 .5 million Laughter 21st {SIGNS}".split()
sentences = st.lists(st.sampled_from(PARTS), max_size=12).map("".join).map(tidy)
english = cache(lambda mark_events: spoken_language("en", {}, mark_events))


@pytest.mark.parametrize("units", ["phonemes", "subwords"])
@given(texts=st.lists(sentences, min_size=1, max_size=30))
def test_words_encode_as_their_sentences_do(prepared, in_subwords, tmp_path_factory, units, texts):
    root, folder = prepared if units == "phonemes" else in_subwords, tmp_path_factory.mktemp("t")
    vocabulary, language = load_vocabulary(root / "text"), english(units == "phonemes")
    assert vocabulary.target.splits_at_spaces
    with ExitStack() as stack:
        corpus = TextCorpus(root / "data/train", "en", ["de"])
        writer = TokenWriter(folder, corpus, vocabulary, {}, stack)
        writer.language = language  # Reading CMUdict for each example would take seconds.
        list(writer.write(Sentences(range(len(texts)), {"en": texts, "de": texts})))
    for row, text in enumerate(texts):
        words = language.words(text)
        expected = vocabulary.target.encode(" ".join(words))
        if units == "phonemes":
            symbols = (s for word in words for s in word_symbols(language.pronounce(word.lower())))
            expected = list(map(vocabulary.phonemes.index, symbols))
        assert Store(folder / "source")[row].tolist() == expected
        assert Store(folder / "target.de")[row].tolist() == vocabulary.target.encode(text)
