"""ONNX Runtime's attention operators as MatMul and Softmax. ONNX's own has a function body."""

from typing import Any

import numpy as np

from .builder import Builder
from .idioms import END, along, arange, at_least, at_least_float32, padded, sliced, vector
from .rule import rule
from .tensor import Tensor, require

_PLAINLY = "Write {} as MatMul, a mask and Softmax"


@rule("MultiHeadAttention", _PLAINLY)
def multi_head(
    b: Builder, *inputs: Any, num_heads: int, scale: float = 0, unidirectional: int = 0, mask_filter_value: float = -1e4
) -> list[Tensor]:
    query, key, value, bias, padding, added, past_key, past_value, *others = list(inputs) + [None] * 8
    require(not any(others) and key.rank == value.rank == query.rank == 3)
    if bias:
        depth = query.size(2)
        ends = ((0, depth), (depth, depth * 2), (depth * 2, END))
        query, key, value = (x + sliced(bias, 0, *pair) for x, pair in zip((query, key, value), ends, strict=True))
    query, key, value = (_heads(x, num_heads) for x in (query, key, value))
    if past_key:
        key, value = b.Concat(past_key, key, axis=2), b.Concat(past_value, value, axis=2)
    scores = _scores(query, key, scale)
    if added:
        scores = scores + added.cast(scores.dtype)
    if padding:
        require(padding.rank == 2)
        scores = scores + b.Unsqueeze(padding < 1, axes=[1, 2]).cast(scores.dtype) * mask_filter_value
    if unidirectional:
        own = arange(query.size(2)) + (past_key.size(2) if past_key else 0)
        scores = b.Where(arange(key.size(2)) > along(own, 0, 2), -np.inf, scores)
    return [_attended(scores, value), key, value]


@rule("GroupQueryAttention", _PLAINLY)
def grouped_query(
    b: Builder,
    *inputs: Any,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    local_window_size: int = -1,
    **off: float,
) -> list[Tensor]:
    """The cache may be longer than what it holds, and the new tokens of each sequence go behind its own last one."""
    query, key, value, past_key, past_value, last, total, *others = inputs
    require(key and not any(others) and not any(off.values()) and "causal" not in off)
    count, last = query.size(1), b.Reshape(last, [-1, 1, 1, 1]).cast(np.int64)
    total = b.Reshape(total, [-1])[0].cast(np.int64)
    start = (last + 1 - count) * (total > count).cast(np.int64)  # A first prompt starts at 0, even if it is padded.
    places = arange(at_least(total, past_key.size(2)) if past_key else total)
    key, value = (
        _cache(_heads(new, kv_num_heads), old, start, places) for new, old in ((key, past_key), (value, past_value))
    )
    shared = np.arange(num_heads) // (num_heads // kv_num_heads)
    scores = _scores(_heads(query, num_heads), b.Gather(key, shared, axis=1), scale)
    own = start + along(arange(count), 0, 2)
    is_hidden = (places > own) | (places > last)
    if local_window_size > 0:
        is_hidden = is_hidden | ~(places > own - at_least(own - last, 0) - local_window_size)
    return [_attended(b.Where(is_hidden, -np.inf, scores), b.Gather(value, shared, axis=1)), key, value]


def _heads(x: Tensor, count: int) -> Tensor:
    return x.builder.Transpose(x.builder.Reshape(x, [0, 0, count, -1]), perm=[0, 2, 1, 3])


def _scores(query: Tensor, key: Tensor, scale: float) -> Tensor:
    b = query.builder
    products = at_least_float32(query) @ b.Transpose(at_least_float32(key), perm=[0, 1, 3, 2])
    return products * scale if scale else products / b.Sqrt(query.size(3).cast(products.dtype))


def _attended(scores: Tensor, value: Tensor) -> Tensor:
    b = scores.builder
    mixed = b.Softmax(scores, axis=3) @ value.cast(scores.dtype)
    return b.Reshape(b.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1]).cast(value.dtype)


def _cache(new: Tensor, past: Tensor | None, start: Tensor, places: Tensor) -> Tensor:
    """Return each sequence's past, then its new tokens, then zeros."""
    b, count, column = new.builder, new.size(2), along(places, 0, 2)
    held = past.size(2) if past else b.constant(0, np.int64)
    pool = padded(b.Concat(past, new, axis=2) if past else new, [0, 0], [1, 0])
    behind = column - start - at_least(column - start - count, 0) + held
    sources = behind + (column - behind) * (column < start).cast(np.int64)
    return b.GatherElements(pool, b.Expand(sources, vector([1, new.size(1), 1, new.size(3)])), axis=2)
