"""The operator table. Importing a module enters its operators."""

from . import (  # noqa: F401
    activations,
    creation,
    elementwise,
    grid_sample,
    indexing,
    linear_algebra,
    normalization,
    quantization,
    reductions,
    resize,
    shapes,
    windows,
)
from .table import TABLE, Compute, find_operator

__all__ = ["TABLE", "Compute", "find_operator"]
