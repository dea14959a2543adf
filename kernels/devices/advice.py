"""What to do about a GPU that does not start, in terms of the build of CuPy that is installed."""

import re
import sys
from importlib import metadata

# Each wheel, with the oldest driver that its CUDA runs on.
_DRIVERS = {"cupy-cuda13x": 580, "cupy-cuda12x": 525}
_PIP = f'"{sys.executable}" -m pip'  # A bare `pip` may be another environment's, whose CuPy it would overwrite.
_FOR_OLDER_GPUS = (
    "CUDA 13 needs Turing or later; for an older GPU, uninstall cupy-cuda13x and run: "
    f'{_PIP} install "cupy-cuda12x[ctk]".'
)


def explained(problem: str, cause: str) -> RuntimeError:
    """The error for a GPU that cannot be used, with the fix that fits `cause`."""
    wheel = _installed_wheel()
    # CuPy's own advice names the CUDA 12 wheel, whichever is installed.
    told = re.sub(r" \(e\.g\., pip install [^)]*\)", "", " ".join(cause.split()))
    return RuntimeError(
        f"{problem} ({told}). {_fix(told, wheel)} To run the same kernels on the CPU instead, use cupy:device=emulated."
    )


def _fix(cause: str, wheel: str | None) -> str:
    def mentions(pattern: str) -> bool:
        return re.search(pattern, cause, re.IGNORECASE) is not None

    if mentions("DevicesUnavailable|DEVICE_UNAVAILABLE|AlreadyInUse|ALREADY_IN_USE"):
        return "Another process holds this GPU in exclusive mode. Wait for it, or choose another with cupy:device=N."
    if mentions("out of memory|MemoryAllocation|ALLOC_FAILED"):
        return "Its memory is full. Stop what nvidia-smi lists on it, or choose another with cupy:device=N."
    if mentions("no kernel image|NO_BINARY_FOR_GPU|gpu-architecture|ARCH_MISMATCH"):
        older = f" {_FOR_OLDER_GPUS}" if wheel == "cupy-cuda13x" else ""
        return f"This build of CuPy has no code for this GPU. For a new GPU: {_install(wheel, '--upgrade ')}{older}"
    if mentions("InsufficientDriver|DriverMismatch|Unsupported_?Ptx"):
        version = f"{_DRIVERS[wheel]} or later, for {wheel}" if wheel in _DRIVERS else "one that fits CuPy's CUDA"
        return f"Check that nvidia-smi works, and that the driver is {version}."
    if mentions("NoDevice|InvalidDevice"):
        return "Check that nvidia-smi lists it, and that CUDA_VISIBLE_DEVICES does not hide it."
    if mentions("wrong values"):
        return "Check the GPU and its driver with another CUDA program."
    return f"To get CuPy and CUDA's libraries: {_install(wheel, '--upgrade ' * mentions('too old'))}"


def _install(wheel: str | None, options: str) -> str:
    if wheel is None:
        return f'{_PIP} install "cupy-cuda13x[ctk]", or "cupy-cuda12x[ctk]" with a driver older than 580.'
    if wheel not in _DRIVERS:  # a wheel would overwrite a build from conda or from source
        return "update CuPy the way it was installed, with NVRTC, cuBLAS and the headers of its CUDA Toolkit."
    return f'{_PIP} install {options}"{wheel}[ctk]".'


def _installed_wheel() -> str | None:
    return next((name for name in (*_DRIVERS, "cupy") if any(metadata.distributions(name=name))), None)
