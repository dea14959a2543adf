"""Matrix products in forms that other kernels run."""

import functools
import string
from typing import Any

import numpy as np

from .builder import Builder
from .idioms import along, at_least_float32, padded, sliced, vector
from .rule import rule
from .tensor import Tensor, require

_MOST_TERMS = 2**16
"""For each row, where a product is held in memory before it is summed."""


@rule("Gemm FusedMatMul", "Write {} as Transpose, MatMul, Mul and Add")
def gemm(
    b: Builder, x: Tensor, y: Tensor, bias: Any = None, *, alpha: float = 1, beta: float = 1, **flags: int
) -> Tensor:
    require(not any(flags[name] for name in flags.keys() - {"transA", "transB"}))
    require(x.dtype.kind not in "iu" or (float(alpha).is_integer() and float(beta).is_integer()))
    dtype = x.dtype
    if alpha != 1 and dtype == np.float16:  # The product may overflow before it is scaled down.
        x, y = at_least_float32(x), at_least_float32(y)
    product = (_transposed(x) if flags.get("transA") else x) @ (_transposed(y) if flags.get("transB") else y)
    product = product if alpha == 1 else (product * alpha).cast(dtype)
    # Sum, since optimisers make a Gemm again of a MatMul and an Add.
    add = b.Add if x.dtype.kind in "iu" or b.opset < 8 else b.Sum
    return add(product, bias if beta == 1 else bias * beta) if bias and beta else product


@rule("MatMul", "Broadcast the inputs of {} explicitly, to matrices of one batch shape")
def broadcast_matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    require(x.rank != 2 or y.rank != 2)
    left, right = _as_matrices(x, y)
    if (rank := max(left.rank, right.rank)) > 2:
        left, right = (_expanded(ours, theirs, rank) for ours, theirs in ((left, right), (right, left)))
    return _as_given(left @ right, x, y)


@rule("MatMul", "Pad the inputs of {} with zeros, so that neither is ever empty")
def never_empty_matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    left, right = _as_matrices(x, y)
    grown = [int(not (isinstance(size, int) and size)) for size in (*left.shape[-2:], right.shape[-1])]
    # A batch axis can grow only where the other side has none to broadcast against it.
    batch = [int(right.rank == 2 and not (isinstance(size, int) and size)) for size in left.shape[:-2]]
    require(any(grown) or any(batch))
    if isinstance(right.shape[-2], int) and right.shape[-2]:
        grown[1] = 0
    product = padded(left, [0] * left.rank, [*batch, *grown[:2]]) @ padded(right, [0, 0], grown[1:])
    rank = max(left.rank, right.rank)
    for axis, is_grown in zip((*range(len(batch)), rank - 2, rank - 1), (*batch, *grown[::2]), strict=True):
        product = sliced(product, axis, 0, -1) if is_grown else product
    return _as_given(product, x, y)


@rule("MatMul", "Write {} as Mul and ReduceSum, which holds every term in memory")
def matmul_as_sum(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    left, right = _as_matrices(x, y)
    require(np.prod([size for size in right.shape[-2:] if isinstance(size, int)]) <= _MOST_TERMS)
    terms = b.Unsqueeze(left, axes=[left.rank]) * b.Unsqueeze(right, axes=[right.rank - 2])
    return _as_given(b.ReduceSum(terms, axes=[max(left.rank, right.rank) - 1], keepdims=0), x, y)


@rule("MatMulInteger", "Write {} as a MatMul of int32, whose partial sums cannot saturate")
def integer_matmul(b: Builder, x: Tensor, y: Tensor, x_zero: Any = None, y_zero: Any = None) -> Tensor:
    left, right = x.cast(np.int32), y.cast(np.int32)
    if x_zero:
        left = left - (along(x_zero, 0, 2) if x_zero.rank == 1 and x.rank > 1 else x_zero).cast(np.int32)
    return left @ (right - y_zero.cast(np.int32) if y_zero else right)


@rule("Einsum", "Write {} as Transpose, Mul and ReduceSum, which holds every term in memory")
def einsum(b: Builder, *values: Tensor, equation: str) -> Tensor:
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    counts = [x.rank - len(term.replace("...", "")) for x, term in zip(values, terms, strict=True)]
    batch = string.digits[: max(counts)]
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, counts, strict=True)]
    require(all(len(set(term)) == len(term) for term in terms))
    once = "".join(sorted(each for each in given if each.isalpha() and given.count(each) == 1))
    result = result.replace("...", batch) if arrow else batch + once
    order = [*result, *sorted(set("".join(terms)) - set(result))]
    product = functools.reduce(b.Mul, [_arranged(x, term, order) for x, term in zip(values, terms, strict=True)])
    summed = list(range(len(result), len(order)))
    return b.ReduceSum(product, axes=summed, keepdims=0) if summed else product


def _arranged(x: Tensor, letters: str, order: list[str]) -> Tensor:
    if len(letters) > 1:
        x = x.builder.Transpose(x, perm=[letters.index(each) for each in order if each in letters])
    missing = [axis for axis, each in enumerate(order) if each not in letters]
    return x.builder.Unsqueeze(x, axes=missing) if missing else x


def _transposed(x: Tensor) -> Tensor:
    return x.builder.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def _as_matrices(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    b = x.builder
    return b.Unsqueeze(x, axes=[0]) if x.rank == 1 else x, b.Unsqueeze(y, axes=[1]) if y.rank == 1 else y


def _as_given(product: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Take off the axes that `_as_matrices` added."""
    rank = max(x.rank, y.rank, 2)
    added = [axis for axis, each in ((rank - 2, x), (rank - 1, y)) if each.rank == 1]
    return x.builder.Squeeze(product, axes=added) if added else product


def _expanded(x: Tensor, other: Tensor, rank: int) -> Tensor:
    one = x.builder.constant(1, np.int64)
    return x.builder.Expand(
        x, vector([*[one] * (rank - other.rank), *map(other.size, range(other.rank - 2)), one, one])
    )
