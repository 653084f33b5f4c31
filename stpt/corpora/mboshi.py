"""Mboshi speech with French translations (Godard et al., 2018, arXiv 1710.03501)."""

import html
import re
import zlib
from pathlib import Path

from stpt.core.errors import UserError
from stpt.core.files import read_lines
from stpt.storage.datadir import Utterance, audio_entry, save_data_dir

_SPLITS = "full_corpus_newsplit"
_AUDIO = (".wav", ".flac", ".opus")


def prepare_mboshi(root: Path, data: Path, dev_size: int) -> None:
    """As in the literature, the corpus's `dev` is the test set. Our dev set is `dev_size` of its
    training utterances."""
    root = root if root.name == _SPLITS else root / _SPLITS
    training, test = _read_split(root / "train"), _read_split(root / "dev")
    if dev_size >= len(training):
        raise UserError(f"{root / 'train'} has {len(training)} utterances; lower --dev")
    training.sort(key=lambda utterance: (zlib.crc32(utterance.id.encode()), utterance.id))
    sets = {"train": training[dev_size:], "dev": training[:dev_size], "test": test}
    for name, utterances in sets.items():
        save_data_dir(data / name, utterances)


def _read_split(folder: Path) -> list[Utterance]:
    recordings = {
        path.stem: path for suffix in reversed(_AUDIO) for path in folder.glob(f"[!.]*{suffix}")
    }
    if not recordings:
        raise UserError(f"{folder} holds no audio; set MBOSHI in db.sh to the corpus's clone")

    def text(name: str, suffix: str) -> str:
        return " ".join(read_lines(folder / f"{name}.{suffix}"))

    return [
        Utterance(
            name,
            audio_entry(path),
            speaker=name.partition("_")[0],
            transcript=text(name, "mb.cleaned"),
            translations={"fr": _as_written(text(name, "fr.cleaned.noPunct"))},
        )
        for name, path in recordings.items()
    ]


def _as_written(french: str) -> str:
    """The corpus has `l&apos; eau`, and at times `l &apos;eau`, for `l'eau`."""
    return re.sub(r"\s*'\s*", "'", html.unescape(french))
