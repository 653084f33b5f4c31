"""Cleans text of what cannot be seen, so that equal sentences compare equal."""

import re
import unicodedata

_INVISIBLE = re.compile("[\u200b\ufeff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def tidy(sentence: str) -> str:
    """Composed accents, single spaces and no control characters."""
    sentence = unicodedata.normalize("NFC", sentence)
    if not sentence.isprintable():  # The plain space is the only printable one.
        sentence = _CONTROL.sub(" ", _INVISIBLE.sub("", sentence))
    elif "  " not in sentence:
        return sentence.strip()
    return " ".join(sentence.split())
