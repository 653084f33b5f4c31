"""Praat TextGrids, as any version of the Montreal Forced Aligner writes them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from praatio import textgrid

from stpt.align.alignment import SILENCES, Alignment, Phone, Request, Word, within_segment
from stpt.core.errors import UserError
from stpt.text.g2p import Pronunciation


def read_textgrid(path: Path) -> Alignment:
    try:
        grid = textgrid.openTextgrid(str(path), False, reportingMode="silence")
    except Exception as error:  # praatio lets its parser's own errors through.
        raise UserError(f"{path} is not a TextGrid ({error}); save it from Praat again") from None

    def tier(kind: str) -> list[Phone]:
        """With several speakers, tiers are named `SPEAKER - words`."""
        tiers = [each for each in grid.tiers if each.name.lower().rstrip("s").endswith(kind)]
        if not tiers:
            raise UserError(f"{path} has no tier named {kind}s; rename it")
        entries = sorted(entry for each in tiers for entry in each.entries)
        return [Phone(e.label, e.start, e.end) for e in entries if e.label.lower() not in SILENCES]

    phones, alignment = tier("phone")[::-1], []
    for word in tier("word"):
        own = []
        while phones and (phones[-1].start + phones[-1].end) / 2 < word.end:
            own.append(phones.pop())
        if own := [phone for phone in own if phone.end > word.start]:
            alignment.append(Word(word.label, own))
    return alignment


class TextGrids:
    """Existing TextGrids anywhere under a folder, named by utterance or by recording."""

    def __init__(self, folder: Path) -> None:
        paths = folder.rglob("*.TextGrid", case_sensitive=False)
        self.paths = {path.stem: path for path in sorted(paths)}
        if not self.paths:
            raise UserError(f"{folder} holds no TextGrid; name their folder with --alignments")

    def __call__(
        self, requests: Sequence[Request], lexicon: dict[str, Pronunciation]
    ) -> Iterator[Alignment | None]:
        read = lru_cache(maxsize=4)(read_textgrid)
        for request in requests:
            if path := self.paths.get(request.id):
                yield read(path)
            elif path := self.paths.get(request.segment.recording):
                yield within_segment(read(path), request)
            else:
                yield None
