"""An NVIDIA GPU, through CuPy."""

from contextlib import AbstractContextManager
from typing import Any

from .device import Device
from .kernel import Kernel, read_source

# Without fused multiply-add our kernels round as their emulation does.
NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")
_WITHOUT_A_GPU = "To run the same kernels on the CPU instead, use cupy:device=emulated."


class Gpu(Device):
    def __init__(self, number: int) -> None:
        """Starts the GPU. Raises RuntimeError, with the cause and the fix, if it cannot."""
        try:
            import cupy
        except ImportError as error:
            raise RuntimeError(
                f"CuPy cannot be imported ({error}). Install onnx-debugger[cuda]. {_WITHOUT_A_GPU}"
            ) from error
        self._cupy = cupy
        self._number = number
        self._modules: dict[Kernel, Any] = {}
        try:
            name = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
        except Exception as error:
            raise RuntimeError(
                f"NVIDIA GPU {number} was not found ({error}). Check that nvidia-smi lists it, with a driver recent "
                f"enough for CuPy's CUDA. {_WITHOUT_A_GPU}"
            ) from error
        try:
            # CuPy loads NVRTC and cuBLAS on first use; a missing one must not look like a fault of some node.
            with self.activate():
                square = cupy.ones((2, 2), dtype="float32")
                (square @ square + square).get()
        except Exception as error:
            raise RuntimeError(
                f"CuPy cannot compute on {name} ({error}). For CUDA's libraries, install onnx-debugger[cuda]. "
                f"{_WITHOUT_A_GPU}"
            ) from error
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
