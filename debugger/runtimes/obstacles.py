"""Failures that are the machine's and not the model's. They end a comparison, and are never a finding."""

import re
from typing import NamedTuple


class Obstacle(NamedTuple):
    signs: str
    """A regular expression for what runtimes, drivers and libraries say of it."""
    cause: str
    fix: str
    is_crowding: bool = False
    """Whether another process on the GPU may be the cause."""


OUT_OF_MEMORY = Obstacle(
    r"out.?of.?(device.|host.)?memory|bad.alloc|alloc(ation)?.fail(ed|ure)|cudaErrorMemoryAllocation|8007000E"
    r"|(failed|unable) to allocate|(can|could) ?not allocate|not enough memory|CL_OUT_OF_RESOURCES"
    r"|Available memory of \d+ is smaller|insufficient (\w+ )?(memory|workspace)|Exceeded max size of memory",
    "it ran out of memory",
    "Use smaller inputs, or free some memory.",
    is_crowding=True,
)
_OBSTACLES = (
    Obstacle(
        r"no kernel image|NoKernelImage|NO_BINARY_FOR_GPU|invalid device function|ARCH_MISMATCH|Unsupported SM"
        r"|unsupported toolchain|UNSUPPORTED_PTX_VERSION",
        "this build has no kernels for this GPU",
        "Use a release or a build that supports the GPU's compute capability.",
    ),
    Obstacle(
        r"busy or unavailable|DevicesUnavailable|DEVICE_UNAVAILABLE",
        "another process holds the GPU, which is in exclusive mode",
        "End that process, or choose another GPU. If both sides use a GPU, give each its own.",
        is_crowding=True,
    ),
    OUT_OF_MEMORY,
    # These libraries load their parts, and create their handles, only when an operator first needs them.
    Obstacle(
        r"(Could not (load|locate)( library)?|Unable to load any of) \{?(lib)?cu(dnn|blas)|SUBLIBRARY_\w+",
        "a part of cuDNN or cuBLAS does not load",
        "Install the whole library in one release, and put it on the library path.",
    ),
    Obstacle(
        r"CU(BLAS|DNN)_STATUS_NOT_INITIALIZED",
        "cuDNN or cuBLAS does not start",
        "Free some of the GPU's memory, and check that the library fits the driver.",
        is_crowding=True,
    ),
    Obstacle(
        r"uncorrectable (ECC|NVLink)|ECC_?Uncorrectable",
        "the GPU's hardware reports an error",
        "Choose another GPU.",
    ),
)
ONLY_LOGS_WHY = re.compile(r"TensorRT EP (failed to|could not) (create|build|deserialize)", re.IGNORECASE)
"""Other errors are read by themselves: TensorRT also logs a lack of memory for each kernel that it only passes over."""
_QUOTED = 100


def obstacle_in(*texts: str) -> tuple[Obstacle, str] | None:
    """Return the first obstacle that the texts show, and the words around its sign."""
    for text in texts:
        for obstacle in _OBSTACLES:
            if sign := re.search(obstacle.signs, text, re.IGNORECASE):
                before, after = text[: sign.start()].rpartition("\n")[2], text[sign.end() :].partition("\n")[0]
                return obstacle, " ".join(f"{before[-_QUOTED:]}{sign[0]}{after[:_QUOTED]}".split())
    return None
