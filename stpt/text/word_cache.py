"""Encodes text a word at a time. Words repeat, so nearly all of them cost one lookup."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

_MAX_WORDS = 1 << 20
_ID = np.dtype(np.int32)


class WordCache(dict[str, bytes]):
    """`encode` gives the ids of any text. For a sentence, they must be those of its words end to
    end, unless `needs_context` says otherwise."""

    def __init__(
        self, encode: Callable[[str], Sequence[int]], needs_context: Callable[[str], object]
    ) -> None:
        super().__init__()
        self._encode, self._needs_context = encode, needs_context

    def __missing__(self, word: str) -> bytes:
        if len(self) >= _MAX_WORDS:
            self.clear()
        ids = self[word] = self._as_bytes(word)
        return ids

    def _as_bytes(self, text: str) -> bytes:
        return np.array(self._encode(text), _ID).tobytes()

    def encode(self, sentences: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """All the sentences' ids end to end, and how many each has."""
        lookup, needs_context = self.__getitem__, self._needs_context
        rows = [
            self._as_bytes(text) if needs_context(text) else b"".join(map(lookup, text.split()))
            for text in sentences
        ]
        sizes = np.fromiter(map(len, rows), np.int64, len(rows))
        return np.frombuffer(b"".join(rows), _ID), sizes // _ID.itemsize
