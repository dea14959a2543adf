"""Where tensors live and kernels run."""

import functools

from .device import Device, Tensor
from .emulated import Emulated
from .gpu import Gpu
from .kernel import WORD_SIZES, Kernel, index_struct, word

__all__ = ["WORD_SIZES", "Device", "Kernel", "Tensor", "index_struct", "open_device", "word"]


@functools.cache
def open_device(name: str) -> Device:
    """Starts a device, once for each process. Raises RuntimeError, with the cause and the fix, if it cannot."""
    if name == "emulated":
        return Emulated()
    if name.isdecimal():
        return Gpu(int(name))
    raise RuntimeError(
        f"There is no device {name!r}. Use a GPU's number, as in cupy:device=0, or cupy:device=emulated."
    )
