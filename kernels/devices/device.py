"""What operators and launchers see of a GPU or of its emulation."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np

from .kernel import Kernel, Variant

# A `cupy.ndarray`, or the emulation's stand-in for one.
Tensor: TypeAlias = Any


class Device(ABC):
    """CuPy's functions (`xp.exp`, ...), `upload` and `launch`. By CuPy's custom an instance is called `xp`."""

    description: str
    threads_per_block = 256
    max_blocks = 65_535

    @abstractmethod
    def __getattr__(self, name: str) -> Any:
        """The CuPy function of that name."""

    @abstractmethod
    def activate(self) -> AbstractContextManager[Any]:
        """The context in which to use this device."""

    @abstractmethod
    def start_grid(self, kernel: Kernel, instance: str, blocks: int, threads: int, arguments: tuple[Any, ...]) -> None:
        """Runs one instance of a kernel on a grid of one dimension."""

    def upload(self, host: Any, dtype: Any = None) -> Tensor:
        """Copies an array or a number to the device, bit for bit. `asarray` turns a lone -0.0 into 0.0."""
        array = np.asarray(host, dtype)
        return self.asarray(np.atleast_1d(array)).reshape(array.shape)

    def launch(self, kernel: Kernel, variant: Variant, count: int, *arguments: Any) -> None:
        """Runs `kernel(count, *arguments)` over `count` items, of any number.

        An argument is a contiguous tensor, an int for an `Index`, a NumPy scalar, or an `index_struct`.
        """
        instance = kernel.instance(variant)
        if count == 0:
            return
        blocks = min(-(-count // self.threads_per_block), self.max_blocks)
        typed = tuple(np.int64(argument) if isinstance(argument, int) else argument for argument in (count, *arguments))
        self.start_grid(kernel, instance, blocks, self.threads_per_block, typed)
