"""Proves that a device computes. CuPy loads each library on first use, where its failure would look like a node's."""

from collections.abc import Callable

import numpy as np

from .device import Device, Tensor
from .kernel import Kernel

COUNT_UP = Kernel("probe.cu", "count_up", (("float32",),))

# Small whole numbers, so that every result is exact, even in TF32.
_MATRIX = np.arange(64, dtype=np.float32).reshape(8, 8)


def _counted(xp: Device, x: Tensor) -> Tensor:
    y = xp.empty(x.shape, x.dtype)
    xp.launch(COUNT_UP, ("float32",), y.size, y)
    return y


_CHECKS: dict[str, tuple[Callable[[Device, Tensor], Tensor], np.ndarray]] = {
    "a kernel compiled by NVRTC": (_counted, _MATRIX),
    "an elementwise kernel": (lambda xp, x: x + x, 2 * _MATRIX),
    "a cuBLAS matrix product": (lambda xp, x: x @ x, _MATRIX @ _MATRIX),
    # The one that comes compiled in CuPy's wheel, and so the one that a wheel can lack for a GPU.
    "a Thrust sort": (lambda xp, x: xp.argsort(x.reshape(-1)[::-1]), np.arange(_MATRIX.size)[::-1]),
}


def probe(xp: Device) -> None:
    """Raises RuntimeError, naming the step, if one fails or gives a wrong value."""
    for step, (compute, expected) in _CHECKS.items():
        try:
            with xp.activate():
                actual = compute(xp, xp.upload(_MATRIX)).get()
        except Exception as error:
            raise RuntimeError(f"{step} failed with {type(error).__name__}: {error}") from error
        if not np.array_equal(actual, expected):
            raise RuntimeError(f"{step} gave wrong values")
