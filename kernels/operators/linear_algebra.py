"""Matrix products."""

from ..devices import Device, Tensor
from .table import operator


@operator("MatMul")
def matmul(xp: Device, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operator("Gemm", since=7)
def gemm(
    xp: Device,
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    y = _scaled(alpha, (a.swapaxes(-1, -2) if transA and a.ndim > 1 else a) @ (b.T if transB else b))
    if c is not None and beta != 0:
        y = y + _scaled(beta, c)
    return y.astype(a.dtype, copy=False)


def _scaled(factor: float, x: Tensor) -> Tensor:
    return x if factor == 1 else factor * x  # even a factor of 1.0 would take integers through floats


@operator("Einsum")
def einsum(xp: Device, *inputs: Tensor, equation: str) -> Tensor:
    # Some contractions add up one term at a time, which drifts in float32.
    wide = [x.astype("float64") if x.dtype == "float32" else x for x in inputs]
    return xp.einsum(equation.replace(" ", ""), *wide, optimize=True).astype(inputs[0].dtype, copy=False)
