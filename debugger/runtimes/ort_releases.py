"""What each release of ONNX Runtime on PyPI needs."""

from collections.abc import Sequence

from .releases import Release, Version
from .worker.ort import CUDA, TENSORRT
from .worker.ort_build import gpu_requirements, takes_libraries_from_wheels
from .worker.versions import series_of

PYTHONS = {
    (1, 2): range(7, 8),
    (1, 5): range(7, 9),
    (1, 7): range(7, 10),
    (1, 12): range(7, 11),
    (1, 15): range(8, 12),
    (1, 17): range(8, 13),
    (1, 20): range(10, 14),
    (1, 24): range(11, 15),
}
_CUDA_MAJORS = {(1, 2): 10, (1, 7): 11, (1, 19): 12, (1, 27): 13}
_FIRST_WITH_NUMPY_2 = (1, 19)
LAST_FOR_CUDA_12 = "1.26.0"


def release_for(provider: str, text: str) -> Release:
    """Return the CPU wheel, or the GPU wheel with the libraries of its own CUDA release."""
    version = Version.parse("ONNX Runtime", text, PYTHONS)
    series = series_of(version.text)
    numpy = "numpy" if series >= _FIRST_WITH_NUMPY_2 else "numpy<2"
    if provider not in (CUDA, TENSORRT):
        return Release(
            version=version,
            name="onnxruntime",
            satisfied_by=("onnxruntime", "onnxruntime-gpu"),
            requirements=(f"onnxruntime=={version.text}", numpy),
            megabytes=45,
        )
    cuda_major = _CUDA_MAJORS[max(first for first in _CUDA_MAJORS if first <= series)]
    return Release(
        version=version,
        name="onnxruntime-gpu" + "-tensorrt" * (provider == TENSORRT),
        satisfied_by=("onnxruntime-gpu",),
        requirements=(*gpu_requirements(version.text, cuda_major, tensorrt=provider == TENSORRT), numpy),
        megabytes=2500 if takes_libraries_from_wheels(version.text) else 300,
        cuda_major=cuda_major,
        brings_libraries=takes_libraries_from_wheels(version.text),
    )


def with_one_build(requirements: Sequence[str]) -> list[str]:
    """Leave the plain wheel out beside the GPU one, which has the CPU provider too and shares its files."""
    has_gpu = any(each.startswith("onnxruntime-gpu") for each in requirements)
    return [each for each in requirements if not (has_gpu and each.startswith("onnxruntime=="))]
