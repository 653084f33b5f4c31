from stpt.corpora.grammar import distinct_pairs
from stpt.text.normalise import english_words

PAIRS = dict(distinct_pairs(60_000, seed=1))


def test_the_vocabulary_has_at_least_70_words():
    assert len({word for english in PAIRS for word in english_words(english.lower())}) >= 70


def test_the_german_agrees_and_reorders():
    def check(english_start, german_start, german_end):
        found = [german for english, german in PAIRS.items() if english.startswith(english_start)]
        assert found and all(g.startswith(german_start) and g.endswith(german_end) for g in found)

    check("An old man has seen", "Ein alter Mann hat", "gesehen.")
    check("Because the children can buy", "Weil die Kinder", "kaufen können.")
    check("Today the sister has", "Heute hat die Schwester", ("t.", "en."))
    assert all(" den alten Tisch" in g for e, g in PAIRS.items() if e.endswith("the old table."))
