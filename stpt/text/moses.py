"""Undoes Moses' tokeniser, which ESPnet's translation recipes and some corpora have applied."""

from collections.abc import Callable
from functools import cache


@cache
def detokeniser(language: str) -> Callable[[str], str]:
    """For example, `it &apos;s a &quot; cat &quot; .` becomes `it's a "cat".`"""
    from sacremoses import MosesDetokenizer  # Slow to import, and most corpora never come here.

    moses = MosesDetokenizer(language)
    return lambda sentence: moses.detokenize(sentence.split())
