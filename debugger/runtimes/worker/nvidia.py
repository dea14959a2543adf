"""Find the NVIDIA GPU, and load the libraries that ONNX Runtime's providers link."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import sys
from typing import Any

from .adapter import UnavailableError

CUDA_FIX = 'Install CUDA\'s libraries with `pip install "onnxruntime-gpu[cuda,cudnn]"`.'
TENSORRT_FIX = 'Install TensorRT 10 with `pip install "tensorrt-cu13-libs<11" "onnxruntime-gpu[cuda,cudnn]"`.'
_NO_GPU_FIX = "Use a machine with an NVIDIA GPU and its driver, or another backend, such as `ort-cpu:opt=all`."
_OTHER_CUDA_FIX = "or add `python=PATH` to the spec, naming a Python whose onnxruntime-gpu is built for CUDA 12"
_COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)
_TURING = (7, 5)


def find_gpu(device_id: int, cuda_version: str) -> str:
    """Return the GPU's name, once the driver has shown that it can run code built with `cuda_version`."""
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
    needed, offered = int(cuda_version.split(".")[0] or 0), ask(driver.cuDriverGetVersion) // 1000
    if offered < needed:
        raise UnavailableError(
            f"The driver of the {gpu} supports CUDA {offered}, but this ONNX Runtime needs CUDA {needed}. "
            f"Update the driver (580 or later for CUDA 13), {_OTHER_CUDA_FIX}."
        )
    capability = tuple(ask(driver.cuDeviceGetAttribute, key, device) for key in _COMPUTE_CAPABILITY_ATTRIBUTES)
    if needed >= 13 and capability < _TURING:
        raise UnavailableError(f"CUDA {needed} no longer supports the {gpu}. Use a later GPU, {_OTHER_CUDA_FIX}.")
    return gpu


def preload(ort: Any, *, tensorrt: bool) -> None:
    """Load the libraries that came from wheels. Those of a system-wide install are found without help."""
    if hasattr(ort, "preload_dlls"):
        ort.preload_dlls()
    if tensorrt:
        # preload_dlls() leaves libnvinfer out; NVIDIA's wheel loads its libraries on import.
        with contextlib.suppress(ImportError):
            importlib.import_module("tensorrt_libs")
