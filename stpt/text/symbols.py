"""Symbols that several kinds of vocabulary share."""

SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")
"""The first symbols of our own vocabularies, and of fairseq's."""

WORD_START = "▁"
SILENCE = "<sil>"
MASK = "<mask>"

UNSPACED = ("zh", "ja", "th", "km", "lo", "my")
"""Languages that are written without spaces."""


def language_tag(language: str) -> str:
    return f"<lang:{language}>"
