"""A small English-German grammar, for the demo's synthetic corpus.

The German needs more than a word-for-word lookup: articles and adjectives agree in gender,
number and case; the verb comes second in a main clause and last after "weil"; participles and
infinitives close their clause.
"""

import random
from typing import NamedTuple


class Noun(NamedTuple):
    english: str
    english_plural: str
    german: str
    german_plural: str
    gender: str


class Verb(NamedTuple):
    english: str
    english_third: str
    english_participle: str
    german: str
    german_third: str
    german_participle: str


def _rows(table: str) -> list[list[str]]:
    return [row.split() for row in table.split(",")]


AGENTS = [
    Noun(*row)
    for row in _rows(
        """man men Mann Männer m, woman women Frau Frauen f, child children Kind Kinder n,
        teacher teachers Lehrer Lehrer m, sister sisters Schwester Schwestern f,
        girl girls Mädchen Mädchen n, king kings König Könige m, doctor doctors Arzt Ärzte m"""
    )
]
THINGS = [
    Noun(*row)
    for row in _rows(
        """book books Buch Bücher n, table tables Tisch Tische m, flower flowers Blume Blumen f,
        house houses Haus Häuser n, garden gardens Garten Gärten m, lamp lamps Lampe Lampen f,
        horse horses Pferd Pferde n, bottle bottles Flasche Flaschen f"""
    )
]
VERBS = [
    Verb(*row)
    for row in _rows(
        """see sees seen sehen sieht gesehen, find finds found finden findet gefunden,
        buy buys bought kaufen kauft gekauft, paint paints painted malen malt gemalt,
        forget forgets forgotten vergessen vergisst vergessen,
        draw draws drawn zeichnen zeichnet gezeichnet"""
    )
]
ADJECTIVES = _rows(
    "old alt, small klein, beautiful schön, big groß, famous berühmt, strange seltsam"
)
ADVERBS = _rows("today heute, often oft, sometimes manchmal, now jetzt")
MODALS = _rows("will wird werden, can kann können, must muss müssen")
POSSESSIVES = _rows("my mein, our unser")

# Nominative and accusative, by gender; "p" is the plural.
_ARTICLES = {"m": ("der", "den"), "f": ("die", "die"), "n": ("das", "das"), "p": ("die", "die")}
_EIN_ENDINGS = {"m": ("", "en"), "f": ("e", "e"), "n": ("", ""), "p": ("e", "e")}
_WEAK_ENDINGS = {"m": ("e", "en"), "f": ("e", "e"), "n": ("e", "e"), "p": ("en", "en")}
_MIXED_ENDINGS = {"m": ("er", "en"), "f": ("e", "e"), "n": ("es", "es"), "p": ("en", "en")}


def _noun_phrase(rng: random.Random, nouns: list[Noun], case: int) -> tuple[str, str, bool]:
    """The English, the German, and whether it is plural."""
    noun, plural = rng.choice(nouns), rng.random() < 0.3
    gender = "p" if plural else noun.gender
    english = [noun.english_plural if plural else noun.english]
    german = [noun.german_plural if plural else noun.german]
    determiner, stem = rng.choice([["the", ""]] * 2 + POSSESSIVES + [["a", "ein"]] * (not plural))
    if rng.random() < 0.4:
        adjective, translated = rng.choice(ADJECTIVES)
        english.insert(0, adjective)
        german.insert(0, translated + (_MIXED_ENDINGS if stem else _WEAK_ENDINGS)[gender][case])
    english.insert(0, "an" if determiner == "a" and english[0][0] in "aeiou" else determiner)
    german.insert(0, stem + _EIN_ENDINGS[gender][case] if stem else _ARTICLES[gender][case])
    return " ".join(english), " ".join(german), plural


def sentence_pair(rng: random.Random) -> tuple[str, str]:
    subject, subjekt, plural = _noun_phrase(rng, AGENTS, case=0)
    thing, objekt, _ = _noun_phrase(rng, THINGS, case=1)
    verb, tense = rng.choice(VERBS), rng.choice(["present", "perfect", "modal"])
    if tense == "present":
        predicate = verb.english if plural else verb.english_third
        finite, final = verb.german if plural else verb.german_third, ""
    elif tense == "perfect":
        predicate = f"{'have' if plural else 'has'} {verb.english_participle}"
        finite, final = "haben" if plural else "hat", verb.german_participle
    else:
        modal, *forms = rng.choice(MODALS)
        predicate, finite, final = f"{modal} {verb.english}", forms[plural], verb.german
    english = f"{subject} {predicate} {thing}"
    opening = rng.choice(["", "adverb", "because"])
    if opening == "adverb":
        adverb, translated = rng.choice(ADVERBS)
        english, german = f"{adverb} {english}", f"{translated} {finite} {subjekt} {objekt} {final}"
    elif opening == "because":
        english, german = f"because {english}", f"weil {subjekt} {objekt} {final} {finite}"
    else:
        german = f"{subjekt} {finite} {objekt} {final}"
    return _as_sentence(english), _as_sentence(german)


def _as_sentence(words: str) -> str:
    text = " ".join(words.split())
    return f"{text[0].upper()}{text[1:]}."


def distinct_pairs(count: int, seed: int) -> list[tuple[str, str]]:
    """No English sentence occurs twice, and a larger `count` only adds to the end."""
    rng = random.Random(seed)
    pairs: dict[str, str] = {}
    while len(pairs) < count:
        pairs.setdefault(*sentence_pair(rng))
    return list(pairs.items())
