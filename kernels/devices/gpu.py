"""An NVIDIA GPU, through CuPy."""

from contextlib import AbstractContextManager
from typing import Any

from .advice import explained
from .device import Device
from .installed_cupy import OLDEST_RELEASE, is_recent
from .kernel import Kernel, read_source
from .probe import probe

# Without fused multiply-add our kernels round as their emulation does.
NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")


class Gpu(Device):
    def __init__(self, number: int) -> None:
        """Starts the GPU and proves that it computes. Raises RuntimeError, with the cause and the fix, if not."""
        try:
            import cupy
        except ImportError as error:
            raise explained("CuPy cannot be imported", str(error)) from error
        if not is_recent(cupy):
            raise explained("CuPy cannot be used", f"{cupy.__version__} is too old; {OLDEST_RELEASE} is needed")
        self._cupy = cupy
        self._number = number
        self._modules: dict[Kernel, Any] = {}
        try:
            name = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
        except Exception as error:
            raise explained(f"NVIDIA GPU {number} was not found", str(error)) from error
        try:
            probe(self)
        except RuntimeError as error:
            raise explained(f"CuPy cannot compute on {name}", str(error)) from error
        self.description = f"{name} (GPU {number}) with CuPy {cupy.__version__}"

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cupy, name)

    def activate(self) -> AbstractContextManager[Any]:
        return self._cupy.cuda.Device(self._number)

    def start_grid(self, kernel: Kernel, instance: str, blocks: int, threads: int, arguments: tuple[Any, ...]) -> None:
        if kernel not in self._modules:
            self._modules[kernel] = self._cupy.RawModule(
                code=read_source(kernel.file), options=NVRTC_OPTIONS, name_expressions=kernel.instances
            )
        self._modules[kernel].get_function(instance)((blocks,), (threads,), arguments)
