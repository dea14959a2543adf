"""Find the NVIDIA GPU, and load the libraries that ONNX Runtime's providers link."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import sys
from typing import Any

from .adapter import UnavailableError
from .advice import install_command
from .ort_build import gpu_requirements, takes_libraries_from_wheels

_NO_GPU_FIX = "Use a machine with an NVIDIA GPU and its driver, or another backend, such as `ort-cpu:opt=all`."
_OTHER_CUDA_FIX = "or add `python=PATH` to the spec, naming a Python whose onnxruntime-gpu is built for CUDA {}"
_COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)
_TURING = (7, 5)


def find_gpu(device_id: int, needed: int) -> str:
    """Return the GPU's name, once the driver has shown that it can run code for CUDA `needed`."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise UnavailableError(f"No NVIDIA driver is installed, so CUDA has no GPU. {_NO_GPU_FIX}") from error
    status = driver.cuInit(0)
    if status:
        raise UnavailableError(f"The NVIDIA driver finds no usable GPU (CUDA error {status}). {_NO_GPU_FIX}")

    def ask(function: Any, *arguments: int) -> int:
        answer = ctypes.c_int()
        if function(ctypes.byref(answer), *arguments):
            raise UnavailableError(f"The NVIDIA driver has no GPU {device_id}. Set `device_id` to one that it lists.")
        return answer.value

    device = ask(driver.cuDeviceGet, device_id)
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    gpu = name.value.decode(errors="replace")
    offered = ask(driver.cuDriverGetVersion) // 1000
    if offered < needed:
        raise UnavailableError(
            f"The driver of the {gpu} supports CUDA {offered}, but this ONNX Runtime needs CUDA {needed}. "
            f"Update the driver, {_OTHER_CUDA_FIX.format(offered)}."
        )
    capability = tuple(ask(driver.cuDeviceGetAttribute, key, device) for key in _COMPUTE_CAPABILITY_ATTRIBUTES)
    if needed >= 13 and capability < _TURING:
        raise UnavailableError(
            f"CUDA {needed} no longer supports the {gpu}. Use a later GPU, {_OTHER_CUDA_FIX.format(12)}."
        )
    return gpu


def libraries_fix(version: str, cuda_major: int, *, tensorrt: bool) -> str:
    """Say how to get the libraries of this very build."""
    if not takes_libraries_from_wheels(version):
        cuda = f"CUDA {cuda_major}" if cuda_major else "CUDA"
        return f"Install {cuda}{', TensorRT' * tensorrt} and cuDNN for this release, and put them on the library path."
    return f"Install its libraries with `{install_command(*gpu_requirements(version, cuda_major, tensorrt=tensorrt))}`."


def preload(ort: Any, *, tensorrt: bool) -> None:
    """Load the libraries that came from wheels. Those of a system-wide install are found without help."""
    if hasattr(ort, "preload_dlls"):
        ort.preload_dlls()
    if tensorrt:
        # preload_dlls() leaves libnvinfer out; NVIDIA's wheel loads its libraries on import.
        with contextlib.suppress(ImportError):
            importlib.import_module("tensorrt_libs")
