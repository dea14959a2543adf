"""Random single nodes for each rewrite, with awkward values and sizes. Each function takes a `Draw`."""

from . import compound, elementwise, layout, products, reductions, windows  # noqa: F401  They fill NODES.
from .draw import NODES, Draw

__all__ = ["NODES", "Draw"]
