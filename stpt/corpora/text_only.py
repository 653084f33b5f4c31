"""Text without speech: language-model text, or bitext such as WMT's and OPUS's. It is streamed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path

from stpt.core.digests import version
from stpt.core.errors import UserError
from stpt.core.files import read_parallel, read_table
from stpt.core.outputs import DataOutput, Note, log_notes, write_notes
from stpt.core.unicode import tidy
from stpt.storage.datadir import DataDir
from stpt.text.moses import as_written
from stpt.text.symbols import UNSPACED

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_CHARACTERS_PER_WORD = 2
"""For languages that are written without spaces."""


@dataclass(frozen=True)
class Cleaning:
    max_words: int = 250
    max_ratio: float = 1.5
    """Between the two sides' lengths in words."""
    lowercase: bool = False


def prepare_text_only(
    sources: Sequence[Path],
    languages: Sequence[str],
    destination: Path,
    held_out: Sequence[Path],
    cleaning: Cleaning,
) -> None:
    """Leaves out every line that has a sentence of the `held_out` data directories."""
    groups = [group for source in sources for group in _find_files(source, languages)]
    references = [
        path for folder in held_out for path in sorted(DataDir(folder).path.glob("text*"))
    ]
    versions = [version(path) for group in groups for path in group]
    output = DataOutput(destination, versions, list(languages), astuple(cleaning), *references)
    if output.is_current:
        return
    unseen = {
        _key(tidy(text))
        for path in references
        for text in as_written(path, [*read_table(path).values()])
    } - {""}

    def copy(folder: Path, stack: ExitStack) -> Iterator[Note]:
        paths = (folder / f"sentences.{language}" for language in languages)
        files = [stack.enter_context(path.open("w", encoding="utf-8")) for path in paths]
        for group in groups:
            for number, row in enumerate(read_parallel(*group), 1):
                sentences = list(map(tidy, row))
                if fault := _fault(sentences, languages, unseen, cleaning):
                    yield Note(f"{group[0].name}:{number}", f"left out: {fault}")
                    continue
                for file, sentence in zip(files, sentences, strict=True):
                    file.write(f"{sentence.lower() if cleaning.lowercase else sentence}\n")

    with output.writing() as folder, ExitStack() as stack:
        write_notes(folder, copy(folder, stack))
    log_notes(destination)


def _key(sentence: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", sentence.casefold())


def _fault(
    sentences: list[str], languages: Sequence[str], unseen: set[str], cleaning: Cleaning
) -> str | None:
    if not all(sentences):
        return "empty"
    lengths = [
        len(text) / _CHARACTERS_PER_WORD if language[:2] in UNSPACED else text.count(" ") + 1
        for text, language in zip(sentences, languages, strict=True)
    ]
    if max(lengths) > cleaning.max_words:
        return f"over {cleaning.max_words} words"
    if max(lengths) > cleaning.max_ratio * min(lengths):
        return f"one side is over {cleaning.max_ratio:g} times the other"
    if unseen and any(_key(sentence) in unseen for sentence in sentences):
        return "a dev or test sentence"
    return None


def _find_files(source: Path, languages: Sequence[str]) -> list[list[Path]]:
    """`source` is a file in one language, the prefix of `.LANG[.gz]` files, or a folder of them."""
    if source.is_file() and len(languages) == 1:
        return [[source]]
    prefixes = [source]
    if source.is_dir():
        ending = re.compile(rf"\.{re.escape(languages[0])}(\.gz)?$")
        names = (path.name for path in source.iterdir() if ending.search(path.name))
        prefixes = sorted({source / ending.sub("", name) for name in names}) or [source / "*"]
    return [[language_file(prefix, language) for language in languages] for prefix in prefixes]


def language_file(prefix: Path, language: str) -> Path:
    for suffix in ("", ".gz"):
        if (path := prefix.with_name(f"{prefix.name}.{language}{suffix}")).is_file():
            return path
    raise UserError(f"{prefix}.{language} does not exist, plain or gzip; check the path")
