"""The user's own corpus: a table of recordings, or a folder of audio with its text beside it."""

import html
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from stpt.core.errors import UserError, suggest
from stpt.core.files import read_lines
from stpt.core.unicode import tidy
from stpt.corpora.spreadsheet import column_key, read_rows
from stpt.corpora.unlabelled import find_audio
from stpt.storage.datadir import Segment, Utterance, audio_entry, id_from_path

log = logging.getLogger(__name__)

SYNONYMS = {
    "audio": "audio path file filename filepath wav wavfilename clip recording audiofile "
    "audiopath audiofilepath",
    "start": "start starttime begin offset",
    "end": "end endtime stop",
    "duration": "duration",
    "transcript": "transcript transcription text sentence source sourcetext srctext",
    "translation": "translation target targettext tgttext",
    "speaker": "speaker speakerid speakername spk clientid",
    "id": "id uttid utteranceid segmentid key",
    "split": "split set subset",
}
_SIDECARS = (".srt", ".vtt", ".txt", ".lab")
_MARKUP = re.compile(r"</?(?:[biu]|font|c|v|lang|ruby|rt|\d[\d:.]+)\b[^>]*>|\{\\[^}]*\}")
_CLOCK = re.compile(
    r"(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+)\s*s?", re.IGNORECASE
)


@dataclass(frozen=True)
class Reading:
    """How to read a source."""

    language: str | None = None
    """That of the translations."""
    audio_root: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """The table's own names for some of `SYNONYMS`."""
    source_language: str = "en"


def read_own_corpus(source: Path, reading: Reading) -> list[Utterance]:
    """An utterance's split, if the table has one, is in `extras["split"]`."""
    read = _read_folder if source.is_dir() else _read_table
    utterances = list(read(source, reading))
    if not utterances:
        raise UserError(f"{source} holds no utterances; add some rows")
    if reading.language and not any(utterance.translations for utterance in utterances):
        where = (
            f"NAME.{reading.language}.txt files" if source.is_dir() else "--column translation=NAME"
        )
        raise UserError(f"{source} has no translations; give {where}, or leave out --tgt_lang")
    if bare := sum(not (each.transcript or each.translations) for each in utterances):
        log.warning("%s: %d of %d utterances have no text", source, bare, len(utterances))
    if any(utterance.segment for utterance in utterances):
        _name_recordings(utterances)
    return utterances


def _name_recordings(utterances: list[Utterance]) -> None:
    names: dict[str, str] = {}
    taken: Counter[str] = Counter()
    for utterance in utterances:
        if utterance.audio not in names:
            name = id_from_path(Path(Path(utterance.audio).name))
            taken[name] += 1
            names[utterance.audio] = name if taken[name] == 1 else f"{name}~{taken[name]}"
        segment = utterance.segment or Segment("")
        utterance.segment = segment._replace(recording=names[utterance.audio])


def _read_table(path: Path, reading: Reading) -> Iterator[Utterance]:
    for role in reading.columns.keys() - SYNONYMS.keys():
        raise UserError(f"--column: there is no '{role}' to name; {suggest(role, SYNONYMS)}")
    own = {column_key(name): role for role, name in reading.columns.items()}
    usual = {n: role for role, names in SYNONYMS.items() for n in names.split()}
    roles = {name: role for name, role in usual.items() if role not in reading.columns} | own
    root = reading.audio_root or path.parent
    root = root / "clips" if (root / "clips").is_dir() and not reading.audio_root else root
    seen: dict[tuple[str, Segment | None], int] = {}
    per_file: Counter[str] = Counter()
    unused: dict[str, None] = {}
    for number, cells in read_rows(path, lambda name: roles.get(name) == "audio"):
        unused |= dict.fromkeys(name for name in cells if name and name not in roles)
        try:
            row = _by_role(cells, roles, own)
            utterance = _utterance(row, (root, reading.audio_root or path.parent), reading.language)
        except UserError as error:
            raise UserError(f"{path}:{number}: {error}") from None
        if (first := seen.setdefault((utterance.audio, utterance.segment), number)) != number:
            raise UserError(
                f"{path}:{number} has the same audio as line {first}; remove one, or name "
                "the columns of their times, in seconds, with --column start=NAME end=NAME"
            )
        if utterance.segment and not row.get("id"):
            per_file[utterance.id] += 1
            utterance.id += f"-{per_file[utterance.id]:05d}"
        yield utterance
    if unused:
        log.warning("%s: not used: %s (--column gives one a role)", path, ", ".join(unused))


def _by_role(cells: dict[str, str], roles: dict[str, str], own: dict[str, str]) -> dict[str, str]:
    if absent := own.keys() - cells.keys():
        raise UserError(f"there is no column '{absent.pop()}'; correct --column")
    names: dict[str, str] = {}
    for name in filter(roles.__contains__, cells):
        if (other := names.setdefault(roles[name], name)) != name:
            role = roles[name]
            raise UserError(f"'{other}' or '{name}' could be the {role}; say --column {role}=NAME")
    has_start, has_end = "start" in names, bool({"end", "duration"} & names.keys())
    has_other_times = any(name.startswith(("start", "begin")) for name in cells)
    if (has_start and not has_end) or (has_other_times and not has_start):
        raise UserError("the columns of times are unclear; use seconds, and --column start=X end=Y")
    return {role: cells[name].strip() for role, name in names.items()}


def _utterance(row: dict[str, str], roots: tuple[Path, Path], language: str | None) -> Utterance:
    if not row.get("audio"):
        raise UserError("the audio cell is empty; fill it in, or delete the row")
    name = Path(row["audio"].replace("\\", "/"))
    path = next((root / name for root in roots if (root / name).is_file()), None)
    if path is None:
        raise UserError(f"{roots[1] / name} does not exist; correct it, or give --audio_root")
    key = "_".join(tidy(row.get("id", "")).split()) or id_from_path(name.relative_to(name.anchor))
    utterance = Utterance(
        key, audio_entry(path), tidy(row.get("speaker", "")), row.get("transcript")
    )
    if "translation" in row:
        if language is None:
            raise UserError(
                "translations need a --tgt_lang that differs from --src_lang; give both"
            )
        utterance.translations[language] = row["translation"]
    if row.get("start") or row.get("end"):
        start = _seconds(row.get("start", "0"))
        end = _seconds(row["end"]) if row.get("end") else None
        end = start + _seconds(row["duration"]) if end is None and row.get("duration") else end
        if end is not None and end < start:
            raise UserError(f"it ends at {end:g} s, before its start at {start:g} s; correct it")
        utterance.segment = Segment("", start, end)
    if "split" in row:
        utterance.extras["split"] = row["split"].lower()
    return utterance


def _seconds(cell: str) -> float:
    """`75.5`, `75,5` or `1:15.5`. With both marks, as in `1,075.5`, the first groups digits."""
    text = re.sub(r"(?<=\d)[\s'’](?=\d{3})", "", cell)
    if "," in text and "." in text:
        text = text.replace(min(",.", key=text.index), "")
    if not (match := _CLOCK.fullmatch(text.replace(",", "."))):
        raise UserError(f"'{cell}' is not a time; write seconds, or hours:minutes:seconds")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def _read_folder(root: Path, reading: Reading) -> Iterator[Utterance]:
    """`NAME.txt` and the like are transcripts; `NAME.LANG.txt` are translations."""
    paths = find_audio(root)
    texts = {
        str(path).lower(): path
        for folder in {path.parent for path in paths}
        for path in folder.iterdir()
    }
    for path in paths:
        stem, key = str(path.with_suffix("")).lower(), id_from_path(path.relative_to(root))
        spoken = [stem, f"{stem}.{reading.source_language}", str(path)]
        transcripts, translations = (
            _read_cues(_first_of(texts, names))
            for names in (spoken, [f"{stem}.{reading.language}"])
        )
        if transcripts and translations and transcripts.keys() != translations.keys():
            raise UserError(f"{path}: its two texts have different times; give them the same cues")
        speaker = path.parent.name if path.parent != root else key
        for number, span in enumerate(transcripts or translations or [None], 1):
            utterance = Utterance(key, audio_entry(path), speaker, transcripts.get(span))
            if span:
                utterance.id, utterance.segment = f"{key}-{number:05d}", Segment("", *span)
            if translations:
                utterance.translations[str(reading.language)] = translations[span]
            yield utterance


def _first_of(texts: dict[str, Path], stems: list[str]) -> Path | None:
    names = (f"{stem}{suffix}".lower() for stem in stems for suffix in _SIDECARS)
    return next(filter(None, map(texts.get, names)), None)


def _read_cues(path: Path | None) -> dict[tuple[float, float] | None, str]:
    """Text by its span of time. None is the whole recording."""
    if path is None:
        return {}
    lines = list(read_lines(path))
    if path.suffix.lower() not in (".srt", ".vtt"):
        return {None: " ".join(lines)}
    # A cue's text runs from its times to the next empty line. pysubs2 would add WebVTT's cue
    # names and notes to the text before them.
    cues: dict[tuple[float, float] | None, str] = {}
    span = None
    for number, (line, following) in enumerate(pairwise([*lines, ""]), 1):
        if times := re.match(r"\s*(\d\S*)\s*-->\s*(\S+)", line):
            try:
                span = _seconds(times[1]), _seconds(times[2])
            except UserError as error:
                raise UserError(f"{path}:{number}: {error}") from None
            cues.setdefault(span, "")
        elif not line.strip() or (line.strip().isdecimal() and "-->" in following):
            span = None
        elif span:
            cues[span] += f" {html.unescape(_MARKUP.sub('', line))}"
    if not cues:
        raise UserError(f"{path} holds no subtitles; its times must read `start --> end`")
    return cues
