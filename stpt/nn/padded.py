"""Runs a module that expects padded batches, such as ESPnet's, on packed sequences."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from stpt.nn.packed import Layout

type PaddedCall = Callable[[Tensor, Tensor], Sequence[Tensor]]
"""Takes [sequences, longest, width] and the lengths. Each output has the same first two sizes."""
_LEAST_REAL = 0.75


def call_padded(call: PaddedCall, x: Tensor, layout: Layout, alone: bool = False) -> list[Tensor]:
    """Unpacks, calls and repacks. It waits for the device, and cannot be compiled.

    Padding often leaks into such a module's convolutions. With `alone`, each sequence gets a call
    of its own, so that its result does not depend on its batch mates.
    """
    lengths = list(filter(None, layout.real_lengths.tolist()))
    sequences = x[: sum(lengths)].split(lengths)
    groups = [[number] for number in range(len(lengths))] if alone else _similar_lengths(lengths)
    results: dict[int, tuple[Tensor, ...]] = {}
    for group in groups:
        own = [lengths[number] for number in group]
        padded = pad_sequence([sequences[number] for number in group], batch_first=True)
        outputs = call(padded, counts := torch.tensor(own, device=x.device))
        is_real = torch.arange(padded.shape[1], device=x.device) < counts[:, None]
        by_sequence = zip(*(output[is_real].split(own) for output in outputs), strict=True)
        results |= zip(group, by_sequence, strict=True)
    unused, in_order = (0, 0, 0, layout.rows - sum(lengths)), [results[k] for k in sorted(results)]
    return [F.pad(torch.cat(pieces), unused) for pieces in zip(*in_order, strict=True)]


def _similar_lengths(lengths: list[int]) -> list[list[int]]:
    """Groups with little padding, because batches are fitted to the memory by their real rows."""
    groups: list[list[int]] = []
    real = longest = 0
    for number in sorted(range(len(lengths)), key=lambda number: -lengths[number]):
        real += lengths[number]
        if groups and real >= _LEAST_REAL * longest * (len(groups[-1]) + 1):
            groups[-1].append(number)
        else:
            groups.append([number])
            real = longest = lengths[number]
    return groups
