"""The aligner that the options name."""

from pathlib import Path
from typing import Any

from stpt.align.alignment import Aligner
from stpt.align.kaldi import KaldiAlignments
from stpt.align.mfa import Mfa
from stpt.align.sphinx import align_with_sphinx
from stpt.align.stage import MFA_MODEL
from stpt.align.textgrid import TextGrids
from stpt.core.digests import version
from stpt.core.errors import UserError, suggest
from stpt.text.prepare import load_vocabulary

_IMPORTERS = ("kaldi", "textgrid")
_ALIGNERS = ("sphinx", "mfa", *_IMPORTERS)


def check_aligner(name: str, language: str, has_alignments: bool) -> None:
    if name not in _ALIGNERS:
        raise UserError(f"there is no --aligner {name}; {suggest(name, _ALIGNERS)}")
    if name == "sphinx" and language != "en":
        raise UserError(f"sphinx aligns English only; use --aligner mfa for '{language}'")
    if name in _IMPORTERS and not has_alignments:
        raise UserError(f"--aligner {name} reads existing alignments; give --alignments FOLDER")


def choose_aligner(
    name: str, text_dir: Path, mfa_model: Path | None, alignments: Path | None, frame_shift: float
) -> tuple[Aligner, list[Any]]:
    """The aligner, and whatever decides its output."""
    check_aligner(name, load_vocabulary(text_dir).source_language, alignments is not None)
    if name == "sphinx":
        return align_with_sphinx, [name]
    if name == "mfa":
        model = mfa_model or text_dir / MFA_MODEL
        return Mfa(model), [name, model]
    assert alignments is not None
    if name == "kaldi":
        kaldi = KaldiAlignments(alignments, frame_shift)
        return kaldi, [name, frame_shift, kaldi.names, list(map(version, kaldi.files))]
    grids = TextGrids(alignments)
    return grids, [name, list(map(version, grids.paths.values()))]
