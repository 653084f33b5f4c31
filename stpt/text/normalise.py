"""Turns a written transcript into the words that were spoken."""

import re

from anyascii import anyascii
from num2words import num2words

VOICE, NOISE = "[voice]", "[noise]"

_EVENT = re.compile(r"[(\[]([^()\[\]]{1,40})[)\]]")
_VOICE_CUES = re.compile(
    r"\b(laugh(s|ter|ing)?|cheer(s|ing)?|sing(s|ing)|sigh(s|ing)?|gasp(s|ing)?|scream(s|ing)?"
    r"|whistl(es?|ing)|humming|sob(s|bing)|boo(s|ing)|groans?|voice)\b",
    re.IGNORECASE,
)
_NOISE_CUES = re.compile(
    r"\b(applause|music|video|audio|cough(s|ing)?|clap(s|ping)?|beep(s|ing)?|noises?|sounds?"
    r"|recording|static|ringing|buzzer|explosion|drums?|guitar|piano)\b",
    re.IGNORECASE,
)
_NUMBER = r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?"
_MONEY = re.compile(
    rf"([$£€])\s?({_NUMBER})((?: (?:thousand|million|billion|trillion)\b)?)", re.IGNORECASE
)
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_STANDALONE_NUMBER = re.compile(rf"(?<![A-Za-z\d])(?>{_NUMBER})(?![A-Za-z\d])")
_SIGNS = {
    " ^ ": "to the power of",
    "& amp;": "and",
    "&amp;": "and",
    "&": "and",
    "%": "percent",
    "@": "at",
    "+": "plus",
    "=": "equal",
}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))
_ENGLISH_WORD = re.compile(r"\[voice\]|\[noise\]|[A-Za-z\d]+(?:'[A-Za-z]+)*")
_DIGIT = re.compile(r"\d")
_MAX_NUMBER_DIGITS = 15
SPANS_SPACES = re.compile(r"[(\[$£€^&]")
"""Starts every pattern here that can hold a space."""


def english_words(text: str, mark_events: bool = False) -> list[str]:
    """ASCII words in their written case. Numbers and signs that stand alone are spelt out.

    With `mark_events`, `(Laughter)` becomes `[voice]` and `(Applause)` becomes `[noise]`.
    """
    if mark_events:
        text = _EVENT.sub(_event_word, text)
    if has_digits := _DIGIT.search(text):
        text = _MONEY.sub(_name_currency, text)
    if not text.isascii():
        text = anyascii(text)
    if has_digits:
        text = _STANDALONE_NUMBER.sub(lambda match: f" {spell_number(match[0])} ", text)
    return _ENGLISH_WORD.findall(_SIGN.sub(lambda match: f" {_SIGNS[match[0]]} ", text))


def _event_word(match: re.Match[str]) -> str:
    if len(match[1].split()) <= 3:
        if _VOICE_CUES.search(match[1]):
            return f" {VOICE} "
        if _NOISE_CUES.search(match[1]):
            return f" {NOISE} "
    return match[0]


def _name_currency(match: re.Match[str]) -> str:
    sign, amount, scale = match.groups()
    return f" {amount}{scale} {_CURRENCIES[sign]}{'' if amount + scale == '1' else 's'} "


def spell_number(written: str) -> str:
    whole, _, decimals = written.replace(",", "").partition(".")
    if len(whole) > _MAX_NUMBER_DIGITS or (len(whole) > 1 and whole.startswith("0")):
        words = _spell_digits(whole)
    else:
        is_year = written == whole and 1100 <= int(whole) < 2100
        words = num2words(int(whole), to="year" if is_year else "cardinal")
    return f"{words} point {_spell_digits(decimals)}" if decimals else words


def _spell_digits(digits: str) -> str:
    return " ".join(num2words(int(digit)) for digit in digits)


def spell_mixed_word(word: str) -> list[str]:
    """How a lower-case word with digits is said: `1990s`, `21st`, `mp3`."""
    if match := re.fullmatch(rf"(\d{{1,{_MAX_NUMBER_DIGITS}}})(st|nd|rd|th)", word):
        spoken = num2words(int(match[1]), to="ordinal")
    elif match := re.fullmatch(r"(\d+)'?s", word):
        spoken = re.sub("ys$", "ies", spell_number(match[1]) + "s")
    else:
        spoken = re.sub(r"\d+", lambda digits: f" {spell_number(digits[0])} ", word)
    return _ENGLISH_WORD.findall(spoken)
