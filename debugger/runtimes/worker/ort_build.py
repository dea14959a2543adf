"""Which build of ONNX Runtime a worker has, so that advice fits it."""

from __future__ import annotations

import mmap
import re
from pathlib import Path
from typing import Any

from .versions import series_of

_PACKAGES = {
    "CUDAExecutionProvider": "onnxruntime-gpu",
    "TensorrtExecutionProvider": "onnxruntime-gpu",
    "DmlExecutionProvider": "onnxruntime-directml",
    "OpenVINOExecutionProvider": "onnxruntime-openvino",
    "QNNExecutionProvider": "onnxruntime-qnn",
    "CoreMLExecutionProvider": "onnxruntime for macOS",
}


def takes_libraries_from_wheels(version: str) -> bool:
    """The extras and `preload_dlls` came with 1.21. Those of 1.27 name packages that were never published."""
    return series_of(version) >= (1, 21) and series_of(version) != (1, 27)


def gpu_requirements(version: str, cuda_major: int, *, tensorrt: bool) -> list[str]:
    """Return this very release, so that pip does not replace it, with its libraries. Its provider links TensorRT 10."""
    if not takes_libraries_from_wheels(version):
        return [f"onnxruntime-gpu=={version}"]
    return [f"onnxruntime-gpu[cuda,cudnn]=={version}", *[f"tensorrt-cu{cuda_major}-libs<11"] * tensorrt]


def package_of(ort: Any) -> str:
    """Return the pip distribution that it came from, or "". All of them import as `onnxruntime`."""
    records = Path(ort.__file__).parents[1].glob(f"onnxruntime*-{ort.__version__}.dist-info")
    installed = sorted(record.name.partition("-")[0].replace("_", "-") for record in records)
    return getattr(ort, "package_name", "") or "".join(installed[-1:])


def cuda_major_of(ort: Any) -> int:
    """Return the CUDA release that it was built for, or 0. Before 1.21 only the cuBLAS that it links tells."""
    if getattr(ort, "cuda_version", ""):
        return int(ort.cuda_version.split(".")[0])
    for library in Path(ort.__file__).parent.glob("capi/*onnxruntime_providers_cuda.*"):
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            linked = re.search(rb"cublas(?:\.so\.|64_)(\d+)", content)
            return int(linked.group(1)) if linked else 0
    return 0


def how_to_get(provider: str) -> str:
    """Builds overwrite each other's files, so the advice is never to install one over another."""
    build = _PACKAGES.get(provider, "a build that has it")
    return f"Install {build} in an environment of its own, and add `python=PATH` to the spec."
