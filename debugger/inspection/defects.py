"""Faults of the model itself: a wrong declared shape, or a size that the exporter froze."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..comparison.alignment import Alignment, Region
from ..comparison.trace import Trace
from ..graph.dataflow import ancestors, descendants
from ..graph.declared import false_shapes
from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.operands import Use, operands
from ..graph.shapes import Dim, TensorType
from ..inputs.sample import input_types
from ..runtimes.outcome import Failure
from ..store.results import Defect
from ..store.summary import place_in_words
from ..text import format_shape


def first_failure(trace: Trace) -> tuple[Node, Failure] | None:
    failed = [(block, failure) for block in trace.outcomes if (failure := trace.failure(block))]
    real = [(block.nodes[0], failure) for block, failure in failed if not failure.is_unsupported]
    return min(real, key=lambda each: each[0].index, default=None)


def input_sizes(trace: Trace) -> str:
    return ", ".join(f"{name} {format_shape(trace.shape(name))}" for name in trace.side.graph.inputs)


@dataclass(frozen=True)
class ConstantSize:
    """The constant that sets a node's output size. NaN stands for each part that is computed."""

    node: Node
    role: str
    values: np.ndarray

    def __str__(self) -> str:
        numbers = ", ".join("?" if math.isnan(number) else f"{number:g}" for number in self.values)
        return f"{self.node.label} has the constant {self.role} [{numbers}], frozen at export"


def may_be_frozen(graph: Graph) -> bool:
    return any(constant_size(graph, node) for node in graph.operators)


def looks_frozen(graph: Graph) -> bool:
    """Whether a constant size leaves less room than the inputs' dynamic axes need. Nothing is run to tell."""
    shapes = {name: slot.shape or () for name, slot in input_types(graph).items() if not slot.is_static}
    dynamic = [[axis for axis, dim in enumerate(shape) if not isinstance(dim, int)] for shape in shapes.values()]
    if not any(dynamic):
        return False
    has_batch, has_others = any(0 in axes for axes in dynamic), any(map(any, dynamic))
    # What is computed from a shape has a size of its own, whatever the input's is.
    carriers = set(descendants((node for node in graph.operators if node.op_type != "Shape"), shapes))

    def is_tight(size: ConstantSize) -> bool:
        is_free = ~(size.values > 0)
        if size.node.op_type == "Expand":
            return not is_free.any()
        if size.node not in carriers:
            return has_others and size.role == "sizes" and not is_free.any()
        if size.role == "scales":
            return has_others
        fixes_batch = has_batch and not is_free[:1].all()
        return fixes_batch or bool((size.values > 1).any() and is_free.sum() < max(map(len, dynamic)))

    return any(map(is_tight, filter(None, (constant_size(graph, node) for node in graph.operators))))


def may_misname_a_size(graph: Graph, inferred: Mapping[str, TensorType]) -> bool:
    """Whether inference and the model give one axis of an inner tensor two names, so that only a run can tell."""
    return any(
        isinstance(declared, str) and found not in (declared, None)
        for name in (graph.declared.keys() & inferred.keys()) - {*graph.outputs}
        for declared, found in zip(
            TensorType.of(graph.declared[name]).shape or (), inferred[name].shape or (), strict=False
        )
    )


def contradicted_shapes(graph: Graph, real: Mapping[str, TensorType], symbols: Mapping[str, int]) -> Iterator[Defect]:
    """Yield a defect for each first tensor whose declared shape is not its real one."""
    wrong: set[str] = set()
    for name in false_shapes(graph, {name: each.shape for name, each in real.items()}, symbols):
        node, declared = graph.producer[name], TensorType.of(graph.declared[name]).shape or ()
        if wrong.isdisjoint(node.inputs):
            sizes = ", ".join(f"{symbol} is {size}" for symbol, size in symbols.items() if symbol in declared)
            cause = f"'{name}'{place_in_words(node.scope)} is declared as {format_shape(declared)}, "
            cause += f"but is really {format_shape(real[name].shape)}" + f" when {sizes}" * bool(sizes)
            batch = symbols.get(str(declared[0])) if declared else None
            frozen = None if batch is None else _batch_freezer(graph, real, name, batch)
            cause += f": {frozen}." if frozen else "."
            culprit = frozen.node if frozen else node
            yield Defect(
                node=culprit.name, scope=node.scope, cause=cause, kind="frozen size" if frozen else "false shape"
            )
        wrong.add(name)


def frozen_size(alignment: Alignment, working: Trace | None, broken: Trace) -> Defect | None:
    """Name the node whose constant makes the model fail at this size. `working` is a trace at a size that runs."""
    if not (failure := first_failure(broken)):
        return None
    failing, graph = failure[0], alignment.graph
    nearest_first = reversed(ancestors(graph.operators, failing.outputs))
    sizes = filter(None, (constant_size(graph, node) for node in nearest_first))
    for size in sizes:
        if (
            _cannot_hold_its_input(size, working, broken)
            if size.node is failing
            else _mending_cures(alignment, working, broken, size, failing)
        ):
            shapes = ", ".join(format_shape(broken.shape(name)) for name in failing.inputs)
            cause = (
                f"The model fails at {'a second' if working else 'this'} input size ({input_sizes(broken)}), "
                f"because {size}: "
                f"{'it' if size.node is failing else failing.label} then fails on inputs of {shapes}."
            )
            return Defect(node=size.node.name, cause=cause, kind="frozen size")
    return None


def _batch_freezer(graph: Graph, real: Mapping[str, TensorType], name: str, batch: Dim) -> ConstantSize | None:
    """Return the nearest constant size that takes the batch in, and gives this tensor's first dimension out."""

    def first_dim(tensor: str) -> tuple[Dim, ...]:
        return (real.get(tensor, TensorType()).shape or ())[:1]

    for node in reversed(ancestors(graph.operators, [name])):
        size = constant_size(graph, node)
        if size and first_dim(node.inputs[0]) == (batch,) != first_dim(name) == first_dim(node.outputs[0]):
            return size
    return None


def constant_size(graph: Graph, node: Node) -> ConstantSize | None:
    if node.op_type == "Upsample" and node.attribute("scales"):
        return ConstantSize(node, "scales", np.array(node.attribute("scales")))
    for operand in reversed(operands(graph, node)):  # A Resize's `sizes` come after its `scales`, and override them.
        if operand.use is Use.SIZE and not np.isnan(values := _folded(graph, operand.name)).all():
            return ConstantSize(node, "target" if node.op_type == "Reshape" else operand.formal, values)
    return None


def _folded(graph: Graph, name: str) -> np.ndarray:
    """Follow casts and concatenations back to the weights that a small vector is made of."""
    node = graph.producer.get(name)
    if node and node.inputs and node.op_type in ("Cast", "Concat", "Identity", "Unsqueeze"):
        parts = node.proto.input if node.op_type == "Concat" else node.inputs[:1]
        return np.concatenate([_folded(graph, part) for part in parts])
    weight = graph.weight(name)
    return np.array([np.nan]) if weight is None or weight.dtype == object else weight.ravel().astype(np.float64)


def _cannot_hold_its_input(size: ConstantSize, working: Trace | None, broken: Trace) -> bool:
    node = size.node
    if node.op_type not in ("Reshape", "Expand"):
        return False
    if working is None:
        return not np.isnan(size.values).any()
    before, now = (run.shape(node.inputs[0]) or () for run in (working, broken))
    moved = [old for old, new in zip(before, now, strict=False) if old != new]
    # A partly computed target is to blame only if it spells out a size that has since moved.
    return bool(moved) and (not np.isnan(size.values).any() or bool(np.isin(moved, size.values).any()))


def _mending_cures(
    alignment: Alignment, working: Trace | None, trace: Trace, size: ConstantSize, failing: Node
) -> bool:
    """Whether the failing node runs once the frozen node's output has the batch, or a size that its inputs call for."""
    output = size.node.outputs[0]
    shape = trace.shape(output) or ()
    between = ancestors(descendants(alignment.blocks, [output]), failing.outputs)
    for mended in itertools.chain(_mended_shapes(trace, failing, shape), _batched_shapes(size, working, trace)):
        if size.node.op_type == "Reshape" and math.prod(mended) != math.prod(shape):
            continue  # No target could give that.
        stand_in = trace.side.workspace.put({output: np.ones(mended, trace.dtype(output))})
        if not trace.side.run(trace.trial(Region.of(between, failing.outputs), "screening", stand_in)).failure:
            return True
    return False


def _mended_shapes(trace: Trace, failing: Node, shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield shapes that take over the sizes on which the failing node's computed inputs disagree."""
    fed = [each for name in failing.inputs if not trace.side.graph.is_weight(name) and (each := trace.shape(name))]
    joined = failing.attribute("axis", 0) % len(fed[0]) if failing.op_type == "Concat" and fed else None
    for ours in fed:
        for theirs in fed:
            axes = (axis for axis in range(-min(len(ours), len(theirs)), 0) if len(ours) + axis != joined)
            clashes = {axis: (ours[axis], theirs[axis]) for axis in axes if ours[axis] != theirs[axis]}
            # The frozen output may reach the failing node with its axes in place, or transposed.
            in_place = (
                dict([clashes[at]] if at in clashes else []).get(shape[at], shape[at]) for at in range(-len(shape), 0)
            )
            anywhere = (dict(clashes.values()).get(length, length) for length in shape)
            yield from {tuple(in_place), tuple(anywhere)} - {shape}


def _batched_shapes(size: ConstantSize, working: Trace | None, trace: Trace) -> Iterator[tuple[int, ...]]:
    """Yield the shape that a Reshape such as `x.view(1, -1)` would give, if its first entry followed the batch."""
    shape, free = trace.shape(size.node.outputs[0]) or (), np.flatnonzero(size.values == -1)
    if size.role != "target" or len(shape) != size.values.size or not (size.values[0] > 0 and free.size):
        return
    for name, slot in input_types(trace.side.graph).items():
        if slot.shape and not isinstance(slot.shape[0], int):
            batch = (trace.shape(name) or (0,))[0]
            traced_at = (working.shape(name) or (0,))[0] if working else shape[0]
            if batch and traced_at and batch != traced_at:
                mended = [shape[0] * batch // traced_at, *shape[1:]]
                mended[free[0]] = shape[free[0]] * traced_at // batch
                if mended[free[0]] > 1:  # Or else the -1 stands for that very axis, which is then no batch.
                    yield tuple(mended)
