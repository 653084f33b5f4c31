"""Symbols that mean the same in every vocabulary."""

SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")
BOS, PAD, EOS, UNK = range(4)

WORD_START = "▁"
SILENCE = "<sil>"
MASK = "<mask>"

UNSPACED = ("zh", "ja", "th", "km", "lo", "my")
"""Languages that are written without spaces."""


def language_tag(language: str) -> str:
    return f"<lang:{language}>"
