"""Entries of Kaldi archives."""

from pathlib import Path

import kaldiio
import numpy as np

from stpt.core.errors import UserError


def read_matrix(archive: Path, offset: int) -> np.ndarray:
    # Not kaldiio.load_mat, which would run a name that ends in "|" and unpickle an entry.
    with archive.open("rb") as file:
        file.seek(offset)
        if file.read(2) != b"\0B":
            raise UserError(f"{archive}:{offset} is not a binary Kaldi matrix; correct feats.scp")
        file.seek(offset)
        return kaldiio.matio.read_matrix_or_vector(file).astype(np.float32)
