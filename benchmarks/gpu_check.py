"""Checks the debugger on this machine's NVIDIA GPU, in under 8 minutes, and writes one report into FOLDER.

It tests the tree that it lies in, with no install and no network. The exit status is 0 if every step that applies here
passed, 1 if one failed or found no time, and 2 if packages or the GPU are missing. docs/gpu-check.md has the details.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpu.backends import Backend
    from gpu.step import Step


def plan(backends: Sequence[Backend], kernels: Backend) -> Iterator[Step]:
    """Yield the steps in the order in which they start. `backends` are those that work, with a GPU's first."""
    from gpu import comparisons, kernel_checks  # Only now is it known that their packages are there.
    from gpu.models import convolutional, large_operators, transformer

    yield from kernel_checks.tests(kernels)
    for backend in backends:
        yield comparisons.self_test(backend)
        for model in (convolutional, transformer, *[large_operators] * backend.is_torch):
            for precision in backend.precisions:
                yield comparisons.healthy(backend, model, precision)
        for model in (convolutional, transformer):
            for dtype in ("float32", "float16"):
                yield comparisons.planted_faults(backend, model, dtype)
    if not kernels.on_gpu:
        for model in (convolutional, transformer):
            yield comparisons.simulated_tf32(model)
    yield kernel_checks.nvidia_tests_of_the_engine(kernels)
    yield kernel_checks.benchmark(kernels)


if __name__ == "__main__":
    sys.dont_write_bytecode = True  # Not into the tree.
    from gpu.command import main

    sys.exit(main(__doc__, plan))
