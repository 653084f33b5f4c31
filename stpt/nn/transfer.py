"""Any structure of tensors as one buffer: one hand-over from a loader process, one device copy."""

import io
import math
import pickle
from typing import Any, Self

import torch
from torch import Tensor

_ALIGNMENT = 256


class TensorBuffer[T]:
    def __init__(self, content: T) -> None:
        tensors: list[tuple[int, Tensor]] = []
        size = 0

        class Packer(pickle.Pickler):
            def persistent_id(self, value: Any) -> Any:
                nonlocal size
                if not isinstance(value, Tensor):
                    return None
                start = size
                size += _ALIGNMENT * math.ceil(value.nbytes / _ALIGNMENT)
                tensors.append((start, value))
                return start, tuple(value.shape), value.dtype

        skeleton = io.BytesIO()
        Packer(skeleton).dump(content)
        self._skeleton = skeleton.getvalue()
        self._buffer = torch.empty(size, dtype=torch.uint8)
        for start, tensor in tensors:
            _view(self._buffer, start, tuple(tensor.shape), tensor.dtype).copy_(tensor)
        tensors.clear()  # The class above is in a reference cycle, which would keep them alive.

    def pin_memory(self) -> Self:
        """Called by PyTorch's DataLoader."""
        self._buffer = self._buffer.pin_memory()
        return self

    def to(self, device: torch.device) -> T:
        return _Unpacker(self._skeleton, self._buffer.to(device, non_blocking=True)).load()


class _Unpacker(pickle.Unpickler):
    def __init__(self, skeleton: bytes, buffer: Tensor) -> None:
        super().__init__(io.BytesIO(skeleton))
        self.buffer = buffer

    def persistent_load(self, place: Any) -> Tensor:
        return _view(self.buffer, *place)


def _view(buffer: Tensor, start: int, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    return buffer[start : start + size].view(dtype).view(shape).detach()
