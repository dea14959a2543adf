"""What the check needs of its Python, found without importing any of it."""

import ctypes.util
import importlib.metadata
import importlib.util
import re
import shutil
import sys

# Each module, with the package that brings it.
_PACKAGES = {
    "click": "click",
    "cupy": "cupy-cuda13x",
    "hypothesis": "hypothesis",
    "jinja2": "jinja2",
    "ml_dtypes": "ml-dtypes",
    "msgspec": "msgspec",
    "numpy": "numpy",
    "onnx": "onnx",
    "onnx_ir": "onnx-ir",
    "onnx_shape_inference": "onnx-shape-inference",
    "onnxruntime": "onnxruntime-gpu",
    "PIL": "pillow",
    "psutil": "psutil",
    "pytest": "pytest",
    "rich": "rich",
}
_OLDEST = {"onnx": (1, 23), "onnx-ir": (1, 0), "onnxruntime": (1, 30), "onnxruntime-gpu": (1, 30)}
_NVRTC = "nvidia-cuda-nvrtc"
_ALSO_REPORTED = ("cuda", "cupy", "nvidia", "onnx", "openvino", "tensorrt", "torch")


def what_is_lacking() -> str:
    """Return the cause and the fix, or "" if everything is there."""
    if sys.version_info < (3, 11):  # noqa: UP036, since nothing has been installed that would have checked it.
        return f"This is Python {sys.version.split()[0]}. Run the check with Python 3.11 or later."
    installed = versions()
    lacking = [package for module, package in _PACKAGES.items() if importlib.util.find_spec(module) is None]
    lacking += [
        f'"{package}>={major}.{minor}"'
        for package, (major, minor) in _OLDEST.items()
        if package in installed and tuple(map(int, re.findall(r"\d+", installed[package])[:2])) < (major, minor)
    ]
    has_wheel = any(package.startswith(_NVRTC) for package in installed)
    if not (has_wheel or shutil.which("nvcc") or ctypes.util.find_library("nvrtc")):
        lacking.append(_NVRTC)
    if not lacking:
        return ""
    return (
        f"{sys.executable} lacks packages that the check needs. Add them, or use another environment:\n"
        f"  {sys.executable} -m pip install {' '.join(lacking)}"
    )


def versions() -> dict[str, str]:
    """Return the release of each installed package that bears on the result."""
    found: dict[str, str] = {}
    for each in importlib.metadata.distributions():
        name = re.sub(r"[_.]", "-", each.name or "").lower()
        if name in _PACKAGES.values() or name.startswith(_ALSO_REPORTED):
            found.setdefault(name, each.version)  # The first on the path is the one that is imported.
    return dict(sorted(found.items()))
