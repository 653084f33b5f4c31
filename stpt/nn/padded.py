"""Runs a module that expects padded batches, such as ESPnet's, on packed sequences."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from stpt.nn.packed import Layout

type PaddedCall = Callable[[Tensor, Tensor], Sequence[Tensor]]
"""Takes [sequences, longest, width] and the lengths. Each output has the same first two sizes."""


def call_padded(call: PaddedCall, x: Tensor, layout: Layout, alone: bool = False) -> list[Tensor]:
    """Unpacks, calls and repacks. It waits for the device, and cannot be compiled.

    Padding often leaks into such a module's convolutions. With `alone`, each sequence gets a call
    of its own, so that its result does not depend on its batch mates.
    """
    lengths = list(filter(None, layout.real_lengths.tolist()))
    sequences = x[: sum(lengths)].split(lengths)
    results = []
    for group in [[each] for each in sequences] if alone else [list(sequences)]:
        own = torch.tensor([len(each) for each in group], device=x.device)
        padded = pad_sequence(group, batch_first=True)
        is_real = torch.arange(padded.shape[1], device=x.device) < own[:, None]
        results.append([output[is_real] for output in call(padded, own)])
    unused = (0, 0, 0, layout.rows - sum(lengths))
    return [F.pad(torch.cat(parts), unused) for parts in zip(*results, strict=True)]
