"""Undoes Moses' tokeniser, which ESPnet's translation recipes apply to their text files."""

from collections.abc import Sequence
from pathlib import Path

from stpt.storage.datadir import tokenised_language


def as_written(path: Path, sentences: Sequence[str]) -> Sequence[str]:
    """From a file such as `text.tc.en`, `it &apos;s a cat .` becomes `it's a cat.` The sentences
    of any other file stay as they are."""
    if (language := tokenised_language(path)) is None:
        return sentences
    from sacremoses import MosesDetokenizer  # Slow to import, and most corpora never come here.

    moses = MosesDetokenizer(language)
    return [moses.detokenize(sentence.split()) for sentence in sentences]
