"""Attention without fused kernels: sequences of similar length are padded and run together."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from stpt.nn.dropout import dropout
from stpt.nn.packed import Layout

_BUCKET_OVERHEAD = 8_000
"""One more bucket costs about as much as this many query-key pairs of padding."""
_SCORES_IN_CACHE = 1 << 19
"""Long sequences go a few heads at a time, which halves the cost of their attention."""


class _Buckets(NamedTuple):
    """Sequences of similar length, padded to the longest of each group."""

    counts: list[int]
    query_rows: Tensor
    query_sizes: list[int]
    key_rows: Tensor
    key_sizes: list[int]
    key_masks: list[Tensor | None]
    unpad: Tensor


def bucketed_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    queries: Layout,
    keys: Layout,
    causal: bool,
    rate: float,
) -> Tensor:
    plan = _plan_buckets(queries.lengths, keys.lengths, q.device)
    groups = zip(
        q.index_select(0, plan.query_rows).split(plan.query_sizes),
        k.index_select(0, plan.key_rows).split(plan.key_sizes),
        v.index_select(0, plan.key_rows).split(plan.key_sizes),
        strict=True,
    )
    outputs = []
    for group, count, mask in zip(groups, plan.counts, plan.key_masks, strict=True):
        q, k, v = (each.unflatten(0, (count, -1)).transpose(1, 2) for each in group)
        # Padding comes last, where a causal query cannot see it.
        output = _padded(
            q, k, v, None if causal or mask is None else mask.to(q.dtype), causal, rate
        )
        outputs.append(output.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).index_select(0, plan.unpad)


def _padded(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    causal: bool,
    rate: float,
) -> Tensor:
    if not rate or q.device.type != "cpu":
        return F.scaled_dot_product_attention(q, k, v, mask, rate, is_causal=causal)
    # Spelt out, because PyTorch's own falls back to its slow CPU dropout.
    if causal:
        mask = torch.full((q.shape[2], k.shape[2]), -torch.inf).triu(1)
    heads = max(1, _SCORES_IN_CACHE // (len(q) * q.shape[2] * k.shape[2]))
    q, outputs = q * q.shape[-1] ** -0.5, []
    for queries, keys, values in zip(*(each.split(heads, 1) for each in (q, k, v)), strict=True):
        scores = queries @ keys.mT
        if mask is not None:
            scores += mask
        outputs.append(dropout(scores.softmax(-1), rate) @ values)
    return torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]


@lru_cache(maxsize=16)
@torch.inference_mode(False)
def _plan_buckets(
    query_lengths: tuple[int, ...], key_lengths: tuple[int, ...], device: torch.device
) -> _Buckets:
    groups = _group_by_length(query_lengths, key_lengths)
    query_rows, real_queries = _pad_rows(query_lengths, groups)
    key_rows, real_keys = _pad_rows(key_lengths, groups)
    is_real = np.concatenate([real.ravel() for real in real_queries])
    unpad = np.empty(sum(query_lengths), np.int64)
    unpad[query_rows[is_real]] = np.flatnonzero(is_real)

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    def key_mask(real: np.ndarray) -> Tensor | None:
        bias = np.where(real, np.float32(0), np.float32(-np.inf))
        return None if real.all() else tensor(bias[:, None, None])

    return _Buckets(
        counts=list(map(len, groups)),
        query_rows=tensor(query_rows),
        query_sizes=[real.size for real in real_queries],
        key_rows=tensor(key_rows),
        key_sizes=[real.size for real in real_keys],
        key_masks=list(map(key_mask, real_keys)),
        unpad=tensor(unpad),
    )


def _group_by_length(queries: tuple[int, ...], keys: tuple[int, ...]) -> list[list[int]]:
    groups: list[list[int]] = []
    longest_query = useful = 0
    for item in sorted(range(len(keys)), key=lambda item: -keys[item]):
        pairs = queries[item] * keys[item]
        longest_query, useful = max(longest_query, queries[item]), useful + pairs
        padded = (len(groups[-1]) + 1) * longest_query * keys[groups[-1][0]] if groups else 0
        if groups and padded - useful < _BUCKET_OVERHEAD:
            groups[-1].append(item)
        else:
            groups.append([item])
            longest_query, useful = queries[item], pairs
    return groups


def _pad_rows(
    lengths: tuple[int, ...], groups: list[list[int]]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The rows to gather for all groups, and which of each group's are not padding."""
    sizes = np.array(lengths)
    starts = np.cumsum(sizes) - sizes
    rows, real = [], []
    for group in groups:
        position = np.arange(sizes[group].max())
        real.append(position < sizes[group, None])
        rows.append((starts[group, None] + position * real[-1]).ravel())
    return np.concatenate(rows), real
