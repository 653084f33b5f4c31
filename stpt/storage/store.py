"""Memory-mapped rows of varying length. They open at once and processes share their pages."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

_DTYPES = ("uint8", "uint16", "int32", "int64", "float32")


def _with_suffix(stem: Path, suffix: str) -> Path:
    return stem.with_name(f"{stem.name}.{suffix}")


def map_array(path: Path, dtype: DTypeLike) -> np.ndarray:
    if not path.stat().st_size:
        return np.empty(0, dtype)
    return np.asarray(np.memmap(path, dtype, "r"))  # Plain arrays slice much faster.


class Store:
    """`STEM.ends` holds where each row ends in `STEM.DTYPE`."""

    def __init__(self, stem: Path) -> None:
        self.stem = stem
        self.ends = map_array(_with_suffix(stem, "ends"), np.int64)
        dtype = next(name for name in _DTYPES if _with_suffix(stem, name).exists())
        self.values = map_array(_with_suffix(stem, dtype), dtype)

    @staticmethod
    def exists(stem: Path) -> bool:
        return _with_suffix(stem, "ends").exists()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stem,)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.ends[row - 1] if row else 0 : self.ends[row]]

    def text(self, row: int) -> str:
        return self[row].tobytes().decode()

    def texts(self) -> Iterator[str]:
        values = self.values.data
        for start, end in pairwise(chain([0], self.ends.data)):
            yield str(values[start:end], "utf-8")

    def lengths(self, rows: np.ndarray | None = None) -> np.ndarray:
        if rows is None:
            lengths = np.empty(len(self), np.int32)
            lengths[:1] = self.ends[:1]
            np.subtract(self.ends[1:], self.ends[:-1], out=lengths[1:], casting="unsafe")
            return lengths
        return self.ends[rows] - np.where(rows > 0, self.ends[rows - 1], 0)


class StoreWriter:
    def __init__(self, stem: Path, dtype: str) -> None:
        self._dtype = dtype
        self._ends = _with_suffix(stem, "ends").open("wb")
        self._values = _with_suffix(stem, dtype).open("wb")
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ends.close()
        self._values.close()

    def extend_flat(self, values: ArrayLike, lengths: ArrayLike) -> None:
        """Appends rows of the given lengths, laid end to end in `values`."""
        values = np.asarray(values, self._dtype)
        self._ends.write((self._size + np.cumsum(lengths, dtype=np.int64)).tobytes())
        self._values.write(values.data)
        self._size += len(values)

    def append(self, row: Sequence[float] | np.ndarray) -> None:
        self.extend_flat(row, [len(row)])

    def extend_texts(self, texts: Iterable[str]) -> None:
        encoded = [text.encode() for text in texts]
        self.extend_flat(np.frombuffer(b"".join(encoded), np.uint8), list(map(len, encoded)))


def concatenate_stores(shards: Sequence[Path], folder: Path) -> None:
    """Joins every store of the `shards` into a store of the same name in `folder`."""
    for ends in shards[0].glob("*.ends"):
        stores = [Store(shard / ends.stem) for shard in shards]
        with StoreWriter(folder / ends.stem, stores[0].values.dtype.name) as writer:
            for store in stores:
                writer.extend_flat(store.values, store.lengths())
