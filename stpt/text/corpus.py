"""The sentences of one set: a data directory's, or those of a text-only corpus."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path

from stpt.data.datadir import PHONEMES, DataDir
from stpt.errors import UserError
from stpt.files import read_parallel, tidy

type Row = tuple[str, dict[str, str]]
"""An id, and its sentence in each language."""


class TextCorpus:
    """A text-only folder holds `sentences.LANG[.gz]`: no ids, and parallel by line."""

    def __init__(self, folder: Path, source_language: str, languages: Sequence[str]) -> None:
        self.folder = folder
        self.data = None if any(folder.glob("sentences.*")) else DataDir(folder)
        files = {
            language: self.data.text_file(language, source_language)
            if self.data
            else sentence_file(folder, language)
            for language in (source_language, *languages)
        }
        if self.data and (folder / PHONEMES).exists():
            files[PHONEMES] = folder / PHONEMES
        self.files = {language: path for language, path in files.items() if path}
        if not self.files:
            wanted = " or ".join(files)
            raise UserError(f"{folder} has no text in {wanted}; check --src_lang and --tgt_lang")

    @property
    def inputs(self) -> list[Path]:
        return [*self.files.values(), *(self.data.audio_files if self.data else [])]

    def count(self) -> int:
        if self.data:
            return len(self.data.ids)
        return sum(1 for _ in read_parallel(*self.files.values()))

    def rows(self, start: int = 0, stop: int | None = None, step: int = 1) -> Iterator[Row]:
        """The id of a text-only row is its line number."""
        lines: Iterator[tuple[str, Sequence[str]]]
        if self.data:
            columns = zip(*map(self.data.column, self.files.values()), strict=True)
            lines = zip(self.data.ids, columns, strict=True)
        else:
            lines = zip(map(str, count(1)), read_parallel(*self.files.values()), strict=False)
        for key, sentences in islice(lines, start, stop, step):
            yield key, dict(zip(self.files, map(tidy, sentences), strict=True))


def sentence_file(folder: Path, language: str) -> Path | None:
    candidates = (folder / f"sentences.{language}{suffix}" for suffix in ("", ".gz"))
    return next(filter(Path.exists, candidates), None)
