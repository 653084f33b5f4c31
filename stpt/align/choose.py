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
from stpt.core.errors import UserError
from stpt.text.prepare import load_vocabulary


def choose_aligner(
    name: str, text_dir: Path, mfa_model: Path | None, alignments: Path | None, frame_shift: float
) -> tuple[Aligner, list[Any]]:
    """The aligner, and whatever decides its output."""
    if name == "sphinx":
        if (language := load_vocabulary(text_dir).source_language) != "en":
            raise UserError(f"sphinx aligns English only; use --aligner mfa for '{language}'")
        return align_with_sphinx, [name]
    if name == "mfa":
        model = mfa_model or text_dir / MFA_MODEL
        return Mfa(model), [name, model]
    if alignments is None:
        raise UserError(f"--aligner {name} reads existing alignments; give --alignments FOLDER")
    if name == "kaldi":
        kaldi = KaldiAlignments(alignments, frame_shift)
        return kaldi, [name, frame_shift, kaldi.names, list(map(version, kaldi.files))]
    grids = TextGrids(alignments)
    return grids, [name, list(map(version, grids.paths.values()))]
