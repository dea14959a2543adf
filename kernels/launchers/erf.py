"""Launches erf.cu."""

from ..devices import Device, Kernel, Tensor

ERF = Kernel("erf.cu", "error_function", (("float32",), ("float64",)))


def erf(xp: Device, x: Tensor) -> Tensor:
    y = xp.empty(x.shape, x.dtype)
    xp.launch(ERF, (x.dtype.name,), y.size, xp.ascontiguousarray(x), y)
    return y
