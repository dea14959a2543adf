"""What rounding explains in a region's outputs, going by its operators and dtypes alone."""

import numpy as np

from ..graph import operators
from ..graph.narrowing import quantiser_of
from ..graph.node import Node
from ..tensors.allowance import Allowance, Carried
from ..tensors.dtypes import coarsest, epsilon, is_float, largest
from .alignment import Block, Region
from .comparator import Comparator
from .interpolation import sampling_slack
from .trace import Trace

_UNITS_OF_ONE = 4


def plain_allowances(comparator: Comparator, region: Region) -> dict[str, Allowance]:
    """Return what each output of the region is allowed before any noise is measured."""
    reference, any_dtype = comparator.reference, any(side.is_truth for side in comparator.sides.values())
    makers = {name: node for node in region.nodes for name in node.outputs}
    # Each output is judged by what the region computed on the way to it.
    arithmetic: dict[str, np.dtype | None] = {}
    rounded: set[str] = set()
    quantised: set[str] = set()
    precision = comparator.precision_in(region)
    compound = {name: block for block in region.blocks if block.is_compound for name in block.outputs}
    narrowed = {name: block for block in region.blocks if block.precision for name in block.outputs}
    for node in region.nodes:
        dtypes = [precision, *(arithmetic.get(name) for name in node.inputs)]
        if operators.computes(node):
            dtypes += map(reference.dtype, node.outputs)
        arithmetic |= dict.fromkeys(node.outputs, coarsest(dtypes))
        theirs = (each for name in node.outputs if name in compound for each in compound[name].other_nodes)
        if precision or not all(map(operators.is_exact, (node, *theirs))) or not rounded.isdisjoint(node.inputs):
            rounded.update(node.outputs)
        if operators.rounds_to_integers(node) or (operators.is_exact(node) and node.input_at(0) in quantised):
            quantised.update(node.outputs)

    def allowance(name: str) -> Allowance:
        node = makers.get(name)
        carries = "bulk" if name in compound or not node else _carried(node, arithmetic.get(name))
        if name in narrowed and any(map(reference.side.graph.is_weight, _terms_of(narrowed[name]))):
            carries = "rounded weights"
        return Allowance(
            exact=name not in rounded,
            arithmetic=arithmetic.get(name),
            carries="outliers" if region.is_group or not node else carries,
            floor=_floor(node, arithmetic.get(name)) if node else 0.0,
            step=_step(reference, node, name, quantised) if node else 0.0,
            slack=sampling_slack(reference, node) if node else 0.0,
            limits=_limits(region, name),
            tolerance=comparator.tolerance,
            any_dtype=any_dtype,
            labels=comparator.labels,
        )

    return {name: allowance(name) for name in region.outputs}


def _terms_of(block: Block) -> list[str]:
    sums = (node for node in block.nodes if operators.sums(node) or node.op_type in ("Add", "Sub"))
    return [name for node in sums for name in node.inputs]


def _limits(region: Region, name: str) -> tuple[float, float] | None:
    """Return the range of a narrower model's type for this tensor, where one block of it is judged."""
    block, *others = region.blocks or [None]
    if others or not (block and block.is_lossy and name in block.ports):
        return None
    if quantiser := quantiser_of(region.graphs[-1], block.ports[name].name):
        return quantiser.limits
    return None if block.precision is None else (-largest(block.precision), largest(block.precision))


def _carried(node: Node, arithmetic: np.dtype | None) -> Carried:
    """One step is right to a few units of its result. But float32 kernels only approximate functions like Softplus."""
    is_approximated = operators.is_near_one(node) and arithmetic is not None and arithmetic.itemsize >= 4
    return "nothing" if operators.is_one_step(node) and not is_approximated else "bulk"


def _floor(node: Node, arithmetic: np.dtype | None) -> float:
    if arithmetic is None or not operators.is_near_one(node):
        return 0.0
    # A Sigmoid has no cancellation: only float32 kernels, which approximate it, lose its tiny results.
    is_narrow_sigmoid = node.op_type == "Sigmoid" and arithmetic.itemsize < 4
    return _UNITS_OF_ONE * epsilon(np.dtype(np.float32) if is_narrow_sigmoid else arithmetic)


def _step(reference: Trace, node: Node, name: str, quantised: set[str]) -> float:
    if name in quantised:
        dtype = reference.dtype(name)
        return float(dtype is not None and not is_float(dtype))
    if node.op_type == "DequantizeLinear" and node.input_at(0) in quantised:
        scale = reference.value(node.input_at(1))
        return 0.0 if scale is None else float(np.abs(scale.astype(np.float64)).max(initial=0))
    return 0.0
