"""LibriSpeech, and Libri-light's labelled subsets, which have the same layout."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from stpt.core.errors import UserError
from stpt.core.files import read_table
from stpt.storage.datadir import Utterance, audio_entry, save_data_dir

LIGHT_SUBSETS = {"train-10min": ["1h/0"], "train-1h": ["1h"], "train-10h": ["1h", "9h"]}
"""Folders of Libri-light's `librispeech_finetuning`."""


def prepare_librispeech(root: Path, subset: str, data: Path) -> None:
    if subset in LIGHT_SUBSETS:
        folders = [_find(root, "librispeech_finetuning", part) for part in LIGHT_SUBSETS[subset]]
    else:
        folders = [_find(root, "LibriSpeech", subset)]
    save_data_dir(data / subset, _read_chapters(folders))


def _find(root: Path, archive: str, name: str) -> Path:
    """`root` is the folder that the archive unpacks to, or the one above it."""
    for folder in (root / name, root / archive / name):
        if folder.is_dir():
            return folder
    raise UserError(f"{root} has no {archive}/{name}; unpack it there, or leave the set out")


def _read_chapters(folders: Sequence[Path]) -> Iterator[Utterance]:
    for folder in folders:
        for chapter, _, names in folder.walk(follow_symlinks=True):
            for listing in (chapter / name for name in names if name.endswith(".trans.txt")):
                for key, text in read_table(listing).items():
                    audio = audio_entry(chapter / f"{key}.flac")
                    yield Utterance(key, audio, key.partition("-")[0], text.lower())
