"""What rounding explains in a region's outputs, going by its operators and dtypes alone."""

import numpy as np

from ..graph import operators
from ..graph.node import Node
from ..tensors.allowance import Allowance
from ..tensors.dtypes import coarsest, is_float
from .alignment import Region
from .comparator import Comparator
from .interpolation import sampling_slack
from .trace import Trace


def plain_allowances(comparator: Comparator, region: Region) -> dict[str, Allowance]:
    """Return what each output of the region is allowed before any noise is measured."""
    reference, any_dtype = comparator.reference, any(side.is_truth for side in comparator.sides.values())
    makers = {name: node for node in region.nodes for name in node.outputs}
    # Each output is judged by what the region computed on the way to it.
    arithmetic: dict[str, np.dtype | None] = {}
    rounded: set[str] = set()
    quantised: set[str] = set()
    for node in region.nodes:
        dtypes = [arithmetic.get(name) for name in node.inputs]
        if operators.amplifies_rounding(node):
            dtypes += map(reference.dtype, node.outputs)
        arithmetic |= dict.fromkeys(node.outputs, coarsest(dtypes))
        if not operators.is_exact(node) or not rounded.isdisjoint(node.inputs):
            rounded.update(node.outputs)
        if operators.rounds_to_integers(node) or (operators.is_exact(node) and node.input_at(0) in quantised):
            quantised.update(node.outputs)

    def allowance(name: str) -> Allowance:
        node = makers.get(name)
        return Allowance(
            exact=name not in rounded,
            arithmetic=arithmetic.get(name),
            near_one=node is not None and node.op_type in operators.NEAR_ONE,
            step=_step(reference, node, name, quantised) if node else 0.0,
            slack=sampling_slack(reference, node) if node else 0.0,
            tolerance=comparator.tolerance,
            any_dtype=any_dtype,
        )

    return {name: allowance(name) for name in region.outputs}


def _step(reference: Trace, node: Node, name: str, quantised: set[str]) -> float:
    if name in quantised:
        dtype = reference.dtype(name)
        return float(dtype is not None and not is_float(dtype))
    if node.op_type == "DequantizeLinear" and node.input_at(0) in quantised:
        scale = reference.value(node.input_at(1))
        return 0.0 if scale is None else float(np.abs(scale.astype(np.float64)).max(initial=0))
    return 0.0
