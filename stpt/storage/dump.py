"""One prepared set in one target language, as training reads it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stpt.core.errors import UserError
from stpt.core.outputs import STAMP, read_stamp
from stpt.storage.alignments import AlignmentStore, alignment_dir
from stpt.storage.index import SpeechIndex
from stpt.storage.store import Store
from stpt.text.prepare import token_dir
from stpt.text.vocabulary import Vocabulary


@dataclass
class Corpus:
    """All parts have the same rows. An empty row means that the item lacks that part."""

    name: str
    language: str = ""
    speech: SpeechIndex | None = None
    source: Store | None = None
    target: Store | None = None
    alignment: AlignmentStore | None = None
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


@dataclass(frozen=True)
class Dump:
    """The output folders of stages 2 to 4."""

    audio: Path
    text: Path

    def unlabelled(self, name: str) -> Corpus:
        speech = SpeechIndex(self.audio / name)
        return Corpus(name, speech=speech, content=(speech.stamp["content"],))

    def labelled(self, name: str, vocabulary: Vocabulary, aligned: bool = False) -> list[Corpus]:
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
        targets: dict[str, Store | None] = {
            language: Store(folder / f"target.{language}")
            for language in vocabulary.languages
            if Store.exists(folder / f"target.{language}")
        }
        return [
            Corpus(name, language, base.speech, source, target, alignment, content)
            for language, target in (targets or {"": None}).items()
        ]
