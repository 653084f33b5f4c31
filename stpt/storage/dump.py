"""One prepared set in one target language, as training reads it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from stpt.core.errors import UserError
from stpt.core.outputs import STAMP, read_stamp
from stpt.storage.alignments import AlignmentStore
from stpt.storage.index import SpeechIndex
from stpt.storage.store import Store


@dataclass
class Corpus:
    """All parts have the same rows. An empty row means that the item lacks that part."""

    name: str
    language: str = ""
    speech: SpeechIndex | None = None
    source: Store | None = None
    target: Store | None = None
    alignment: AlignmentStore | None = None
    transcript: Store | None = None
    """As a second target, in characters or phonemes; `source` is the transcript as an input."""
    content: tuple[str, ...] = ()
    """Digests of the parts."""

    def lengths(self, part: str, rows: np.ndarray | None = None) -> np.ndarray:
        if part == "speech":
            assert self.speech is not None
            return self.speech.lengths if rows is None else self.speech.lengths[rows]
        return getattr(self, part).lengths(rows)

    def has(self, part: str) -> bool:
        return getattr(self, part) is not None

    def id(self, row: int) -> str:
        return self.speech.ids.text(row) if self.speech else f"{self.name}:{row + 1}"


class Symbols(Protocol):
    """What is read here of a `Vocabulary`."""

    @property
    def digest(self) -> str: ...

    @property
    def languages(self) -> list[str]: ...

    @property
    def transcript(self) -> "Symbols | None": ...


@dataclass(frozen=True)
class Dump:
    """The output folders of stages 2 to 4."""

    audio: Path
    text: Path

    def unlabelled(self, name: str) -> Corpus:
        speech = SpeechIndex(self.audio / name)
        return Corpus(name, speech=speech, content=(speech.stamp["content"],))

    def labelled(
        self,
        name: str,
        vocabulary: Symbols,
        aligned: bool = False,
        transcript_units: str | None = None,
    ) -> list[Corpus]:
        """One corpus for each target language that the set has."""
        folder = token_dir(self.text, name)
        stamp = read_stamp(folder, stage=3)
        if stamp["vocabulary"] != vocabulary.digest:
            raise UserError(f"{folder} was made with another vocabulary; run stage 3 again")
        base = self.unlabelled(name) if stamp["ids"] else Corpus(name)
        if base.speech and base.speech.stamp["ids"] != stamp["ids"]:
            raise UserError(f"the utterances of {name} have changed; run again from stage 2")
        content, alignment = (*base.content, stamp["content"]), None
        source = Store(folder / "source") if Store.exists(folder / "source") else None
        if aligned and base.speech and source is not None:
            alignments = alignment_dir(self.text, name)
            facts = read_stamp(alignments, stage=4)
            if facts["made_from"] != list(content):
                raise UserError(f"{alignments / STAMP} is out of date; run stage 4 again")
            content, alignment = (*content, facts["content"]), AlignmentStore(alignments)
        transcript = None
        if transcript_units and vocabulary.transcript and base.speech:
            other = Dump(self.audio, transcript_dir(self.text, transcript_units))
            (transcribed,) = other.labelled(name, vocabulary.transcript)
            content, transcript = (*content, *transcribed.content), transcribed.target
        targets: dict[str, Store | None] = {
            language: Store(folder / f"target.{language}")
            for language in vocabulary.languages
            if Store.exists(folder / f"target.{language}")
        }
        return [
            Corpus(name, language, base.speech, source, target, alignment, transcript, content)
            for language, target in (targets or {"": None}).items()
        ]


def token_dir(text_dir: Path, name: str) -> Path:
    return text_dir / "tokens" / name


def alignment_dir(text_dir: Path, name: str) -> Path:
    return text_dir / "alignments" / name


def transcript_dir(text_dir: Path, units: str) -> Path:
    """Another output of stage 3, whose target is the transcript. It stands apart so that adding
    it changes nothing that earlier experiments were trained on."""
    return text_dir / f"transcript_{units}"
