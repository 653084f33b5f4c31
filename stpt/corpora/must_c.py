"""MuST-C v1, v2 and v3. Segments are read from the talks in place."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import yaml

from stpt.audio.reading import RATE
from stpt.core.errors import UserError
from stpt.core.files import read_lines
from stpt.storage.datadir import Segment, Utterance, audio_entry, save_data_dir

SPLITS = ("train", "dev", "tst-COMMON", "tst-HE")


def prepare_must_c(root: Path, language: str, data: Path) -> None:
    """Writes `SPLIT.en-LANG` for each split that the release has; v3 has only train and dev."""
    pair = f"en-{language}"
    folder = (root if root.resolve().name == pair else root / pair) / "data"
    if not (splits := [split for split in SPLITS if (folder / split).is_dir()]):
        raise UserError(f"{folder} has no train or dev; unpack MuST-C's {pair} archive in {root}")
    for split in splits:
        save_data_dir(data / f"{split}.{pair}", _read_split(folder / split, language))


def _read_split(folder: Path, language: str) -> Iterator[Utterance]:
    listing, *texts = (folder / "txt" / f"{folder.name}.{end}" for end in ("yaml", "en", language))
    entries = list(_read_listing(listing))
    transcripts, translations = (_read_sentences(path, listing, len(entries)) for path in texts)
    talks = defaultdict(list)
    for number, (line, entry) in enumerate(entries):
        try:
            start, count = (int(float(entry[key]) * RATE) for key in ("offset", "duration"))
            talks[entry["wav"]].append((start, count, number))
        except (KeyError, ValueError, OverflowError):
            raise UserError(f"{listing}:{line} needs a wav, an offset and a duration") from None
    for name, segments in talks.items():
        talk, audio = Path(name).stem, audio_entry(folder / "wav" / name)
        for place, (start, count, number) in enumerate(sorted(segments)):
            yield Utterance(
                id=f"{talk}_{place}",
                audio=audio,
                speaker=entries[number][1].get("speaker_id", talk),
                transcript=transcripts[number],
                translations={language: translations[number]},
                segment=Segment(talk, start / RATE, (start + count) / RATE),
            )


def _read_listing(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each entry and its line. Parser events are several times faster than a built document."""
    line, scalars = 0, []
    try:
        for event in yaml.parse("\n".join(read_lines(path)), yaml.CBaseLoader):
            if isinstance(event, yaml.ScalarEvent):
                scalars.append(event.value)
            elif isinstance(event, yaml.MappingStartEvent):
                line, scalars = event.start_mark.line + 1 if event.start_mark else 0, []
            elif isinstance(event, yaml.MappingEndEvent):
                yield line, dict(zip(scalars[::2], scalars[1::2], strict=False))
    except yaml.YAMLError:
        raise UserError(f"{path} is not valid YAML after line {line}; unpack it again") from None


def _read_sentences(path: Path, listing: Path, count: int) -> list[str]:
    lines = list(read_lines(path))
    if len(lines) < count or any(map(str.strip, lines[count:])):
        raise UserError(
            f"{path} has {len(lines)} lines but {listing} has {count} segments; unpack them again"
        )
    return lines
