"""The sentences of one set: a data directory's, or those of a text-only corpus."""

from collections.abc import Iterator, Sequence
from itertools import batched, islice
from pathlib import Path
from typing import NamedTuple

from stpt.core.errors import UserError
from stpt.core.files import count_lines, read_parallel
from stpt.core.unicode import tidy
from stpt.storage.datadir import PHONEMES, DataDir
from stpt.text.moses import as_written

_ROWS_AT_ONCE = 4096


class Sentences(NamedTuple):
    ids: Sequence[str] | range
    """Of a text-only corpus, its line numbers."""
    sentences: dict[str, Sequence[str]]
    """By language."""


class TextCorpus:
    """A text-only folder holds `sentences.LANG[.gz]`: no ids, and parallel by line."""

    def __init__(self, folder: Path, source_language: str, languages: Sequence[str]) -> None:
        self.folder, self.languages = folder, (source_language, *languages)
        self.data = None if any(folder.glob("sentences.*")) else DataDir(folder)
        files = {
            language: self.data.text_file(language, source_language)
            if self.data
            else sentence_file(folder, language)
            for language in self.languages
        }
        if self.data and (folder / PHONEMES).exists():
            files[PHONEMES] = folder / PHONEMES
        self.files = {language: path for language, path in files.items() if path}

    def require_text(self) -> None:
        """Speech that has only translations may stand beside transcribed speech."""
        is_untranscribed = len(set(self.languages)) == 1 and any(self.folder.glob("text.*"))
        if not (self.files or is_untranscribed):
            wanted = " or ".join(dict.fromkeys(self.languages))
            raise UserError(
                f"{self.folder} has no text in {wanted}; check --src_lang and --tgt_lang"
            )

    @property
    def inputs(self) -> list[Path]:
        return [*self.files.values(), *(self.data.audio_files if self.data else [])]

    def rough_count(self) -> int:
        return self.data.rough_count() if self.data else count_lines(self.inputs[0])

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[Sentences]:
        paths = self.files.values()
        if self.data:
            for entries in batched(self.data.entries(start, stop, *paths), _ROWS_AT_ONCE):
                values = zip(*(entry.values for entry in entries), strict=True)
                columns = map(as_written, paths, values, self.files)
                yield Sentences(
                    [e.id for e in entries], dict(zip(self.files, columns, strict=True))
                )
            return
        lines = islice(read_parallel(*paths, skip=start), None if stop is None else stop - start)
        for rows in batched(lines, _ROWS_AT_ONCE):
            tidied = (list(map(tidy, column)) for column in zip(*rows, strict=True))
            numbers = range(start + 1, start + 1 + len(rows))
            yield Sentences(numbers, dict(zip(self.files, tidied, strict=True)))
            start += len(rows)

    def column(self, language: str) -> dict[str, str]:
        """Each id's sentence; empty where there is none."""
        return {
            str(key): text
            for ids, sentences in self.batches()
            for key, text in zip(ids, sentences.get(language) or [""] * len(ids), strict=True)
        }


def sentence_file(folder: Path, language: str) -> Path | None:
    candidates = (folder / f"sentences.{language}{suffix}" for suffix in ("", ".gz"))
    return next(filter(Path.exists, candidates), None)
