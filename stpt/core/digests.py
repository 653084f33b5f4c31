"""Short stand-ins for contents, by which a stage tells whether its inputs have changed."""

import hashlib
import json
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any


def version(path: Path) -> tuple[str, int, int] | None:
    """Stands for the contents of a file that is too large to hash. None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return str(path.absolute()), status.st_size, status.st_mtime_ns


def digest(*parts: Any) -> str:
    """A short hash of the contents of each path and the JSON form of everything else."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        elif isinstance(part, Iterator):  # As a list of its items, which is never held.
            total.update(b"[")
            for number, items in enumerate(batched(part, 4096)):
                total.update((", " * bool(number) + json.dumps(items)[1:-1]).encode())
            total.update(b"]")
        else:
            total.update(json.dumps(part, sort_keys=True).encode())
    return total.hexdigest()[:16]
