import numpy as np
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from stpt.core.errors import UserError
from stpt.text import lexicon
from stpt.text.g2p import AnalogyG2p
from stpt.text.noise import infill_noise
from stpt.text.normalise import english_words


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Well—it's a so-called “café”.", "Well it's a so called cafe"),
        ("$5, £1 or $2.5 million", "five dollars one pound or two point five million dollars"),
        ("AT&T: 12% in 1984", "AT and T twelve percent in nineteen eighty four"),
        ("CA: the 1990s, 10,000 and 007", "CA the 1990s ten thousand and zero zero seven"),
        ("2 ^ 3 = 8 & amp; a+b", "two to the power of three equal eight and a plus b"),
        ("(Laughter) don’t 'quote'", "Laughter don't quote"),
        ("♫ … ♫", ""),
    ],
)
def test_written_text_becomes_spoken_words(written, spoken):
    assert english_words(written) == spoken.split()


def test_events_become_symbols():
    words = english_words("(Laughter) Thanks (to you) (Applause ends)", mark_events=True)
    assert words == ["[voice]", "Thanks", "to", "you", "[noise]"]


@pytest.mark.parametrize(
    ("word", "same_as"),
    [
        ("1990s", "nineteen nineties"),
        ("21st", "twenty first"),
        ("co2", "co two"),
        ("xkcd", "x k c d"),
    ],
)
def test_odd_words_are_said_as_people_say_them(word, same_as):
    pronounce = toy.pronounce()
    assert pronounce(word) == sum(map(pronounce, same_as.split()), ())


@given(st.text(max_size=30) | st.text("abcxyz'019$.,%([)] ", max_size=30))
def test_any_text_gets_phonemes_from_the_inventory(text):
    symbols = set(lexicon.inventory(lexicon.arpabet()))
    for word in english_words(text, mark_events=True):
        assert set(lexicon.word_symbols(toy.pronounce()(word.lower()))) <= symbols


def test_guessed_pronunciations_of_held_out_words():
    known = {word: spoken for word, spoken in lexicon.cmu_dictionary().items() if word.isalpha()}
    held_out = {word: known.pop(word) for word in list(known)[::100]}
    guess = AnalogyG2p(known)

    def plain(spoken):
        return list(map(lexicon.without_stress, spoken))

    errors = sum(Levenshtein.distance(plain(guess(w)), plain(s)) for w, s in held_out.items())
    rate = errors / sum(map(len, held_out.values()))
    print(f"phoneme error rate {rate:.3f} on {len(held_out)} words")
    assert rate < 0.12


def test_a_lexicon_must_use_the_inventory(tmp_path):
    path = tmp_path / "lexicon"
    path.write_text("Tomato\t0.99 T AH0 M AA1 T OW2\ntomato(2) T AH0\ncat K AE T\n")
    entries = lexicon.read_lexicon(path)
    assert entries["tomato"] == ("T", "AH0", "M", "AA1", "T", "OW2")
    with pytest.raises(UserError, match=r"'cat' has AE; .*stress marks"):
        lexicon.check_arpabet(entries, path)


MASK, RANDOM = 1000, 1001


def noised(words, seed, ratio=0.3):
    """Word w is the tokens 2w (which starts it) and 2w + 1."""
    starts = np.arange(1002) % 2 == 0
    rng = np.random.default_rng(seed)
    return infill_noise(np.arange(2 * words), starts, ratio, MASK, np.array([RANDOM]), rng)


@given(st.integers(0, 60), st.integers(0, 2**32))
def test_infilling_removes_whole_words_within_its_budget(words, seed):
    tokens = noised(words, seed)
    kept = tokens[tokens < MASK]
    assert (np.diff(kept) > 0).all() and (kept[::2] + 1 == kept[1::2]).all()
    assert tokens[:1].tolist() == [0][:words]
    removed = words - len(kept) // 2
    assert (words > 1) <= removed <= np.ceil(0.3 * max(0, words - 1))


def test_infilling_statistics():
    tokens = np.concatenate([noised(101, seed) for seed in range(300)])
    masks, randoms = (tokens == MASK).sum(), (tokens == RANDOM).sum()
    assert randoms / (masks + randoms) == pytest.approx(0.1, abs=0.02)
    assert 0.23 < 1 - (tokens < MASK).sum() / (300 * 202) < 0.3  # Spans may overlap.
