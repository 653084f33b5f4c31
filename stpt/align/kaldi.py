"""A Kaldi experiment's phone alignments: CTM files, or per-frame phones in archives."""

import gzip
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import kaldiio.matio

from stpt.align.alignment import SILENCES, Alignment, Phone, Request, Word, within_segment
from stpt.core.errors import UserError
from stpt.core.files import read_lines, read_table
from stpt.text.g2p import Pronunciation

_POSITION = re.compile(r"_[BIES]$")


class KaldiAlignments:
    """A folder with `phones.txt` and what `ali-to-phones` wrote: with `--ctm-output` as
    `*.ctm`, or with `--per-frame` as `*.ark`. Either may be gzipped."""

    def __init__(self, folder: Path, frame_shift: float = 0.01) -> None:
        self.frame_shift, self.table = frame_shift, folder / "phones.txt"
        names = read_table(self.table) if self.table.exists() else {}
        self.names = {number: name for name, number in names.items()}
        self.files = sorted(p for p in folder.glob("*") if {".ctm", ".ark"} & set(p.suffixes))
        if not self.files:
            raise UserError(
                f"{folder} holds no *.ctm or *.ark; make them from ali.*.gz with "
                "`ali-to-phones --ctm-output final.mdl 'ark:gunzip -c ali.*.gz|' phones.ctm`"
            )

    def __call__(
        self, requests: Sequence[Request], lexicon: dict[str, Pronunciation]
    ) -> Iterator[Alignment | None]:
        wanted = {key for request in requests for key in (request.id, request.segment.recording)}
        phones = defaultdict(set)
        for path in self.files:
            read = self._read_ctm if ".ctm" in path.suffixes else self._read_archive
            for key, phone in read(path, wanted):
                phones[key].add(phone)
        words = {key: _group(sorted(own, key=lambda p: p.start)) for key, own in phones.items()}
        for request in requests:
            recording = words.get(request.segment.recording, [])
            yield words.get(request.id) or within_segment(recording, request) or None

    def _name(self, label: str, path: Path) -> str:
        if label.isdecimal() and label not in self.names:
            raise UserError(
                f"{path} has the phone {label}, which {self.table} lacks; "
                "copy that file there, and convert transition ids with ali-to-phones"
            )
        return self.names.get(label, label)

    def _read_ctm(self, path: Path, wanted: set[str]) -> Iterator[tuple[str, Phone]]:
        for number, line in enumerate(read_lines(path), 1):
            if not line.strip() or line.startswith(";;"):
                continue
            try:
                key, _, start, duration, label, *_ = line.split()
                times = float(start), float(start) + float(duration)
            except ValueError:
                raise UserError(
                    f"{path}:{number}: write `id channel start duration phone`"
                ) from None
            if key in wanted:
                yield key, Phone(self._name(label, path), *times)

    def _read_archive(self, path: Path, wanted: set[str]) -> Iterator[tuple[str, Phone]]:
        # Not kaldiio.load_ark, which would unpickle an entry that asks for it.
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            while key := (kaldiio.matio.read_token(file) or "").strip():
                labels: Iterator[str]
                if file.peek(1).startswith(b"\0"):
                    labels = map(str, kaldiio.matio.read_int32vector(file).tolist())
                else:
                    labels = iter(
                        file.readline().decode().replace("[", "").replace("]", "").split()
                    )
                frame = 0
                for label, run in groupby(labels if key in wanted else ()):
                    start, frame = frame, frame + len(list(run))
                    times = start * self.frame_shift, frame * self.frame_shift
                    yield key, Phone(self._name(label, path), *times)


def _group(phones: list[Phone]) -> Alignment:
    """Kaldi's `_I` and `_E` continue a word. Phones without suffixes each stand alone."""
    words: Alignment = []
    for phone in phones:
        label = _POSITION.sub("", phone.label)
        if label.lower() in SILENCES | {"nsn", "lau"}:
            continue
        if not (words and phone.label.endswith(("_I", "_E"))):
            words.append(Word("", []))
        words[-1].phones.append(phone._replace(label=label))
    return words
