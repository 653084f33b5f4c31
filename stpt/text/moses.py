"""Undoes Moses' tokeniser, which ESPnet's translation recipes apply to their text files."""

from collections.abc import Sequence
from pathlib import Path

from stpt.storage.datadir import tokenised_language


def as_written(path: Path, sentences: Sequence[str], language: str = "en") -> Sequence[str]:
    """From a file such as `text.tc.en`, `it &apos;s a cat .` becomes `it's a cat.` The sentences
    of any other file stay as they are, except the `text` beside those, which is in `language`."""
    beside = path.parent.glob("text.*") if path.name == "text" else ()
    if not (tokenised_language(path) or any(map(tokenised_language, beside))):
        return sentences
    from sacremoses import MosesDetokenizer  # Slow to import, and most corpora never come here.

    moses = MosesDetokenizer(tokenised_language(path) or language)
    return [moses.detokenize(sentence.split()) for sentence in sentences]
