"""Which build of ONNX Runtime a worker has, so that advice fits it."""

from __future__ import annotations

import mmap
import re
from pathlib import Path
from typing import Any

_PACKAGES = {
    "CUDAExecutionProvider": "onnxruntime-gpu",
    "TensorrtExecutionProvider": "onnxruntime-gpu",
    "DmlExecutionProvider": "onnxruntime-directml",
    "OpenVINOExecutionProvider": "onnxruntime-openvino",
    "QNNExecutionProvider": "onnxruntime-qnn",
    "CoreMLExecutionProvider": "onnxruntime for macOS",
}


def release_of(ort: Any) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", ort.__version__)[:2])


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
