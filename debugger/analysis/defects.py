"""Faults of the model itself: a wrong declared shape, or a size that the exporter froze."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..backends.outcome import Failure
from ..model.cut import Cut
from ..model.graph import Graph, Node
from ..model.shapes import Dim, TensorType, format_shape
from ..runs.inspection import Defect
from .bench import Bench
from .trace import SideTrace

_SIZE_INPUTS = {"Reshape": {1: "target"}, "Expand": {1: "shape"}, "Upsample": {1: "scales"}}


@dataclass(frozen=True)
class Sized:
    """The model, traced at one size of its inputs."""

    bench: Bench
    trace: SideTrace

    @property
    def first_failure(self) -> tuple[Node, Failure] | None:
        failures = ((node, self.trace.failure(node)) for node in self.bench.graph.operators)
        return next(((node, failure) for node, failure in failures if failure and not failure.is_unsupported), None)

    @property
    def inputs(self) -> str:
        return ", ".join(f"{name} {format_shape(self.bench.shape(name))}" for name in self.bench.graph.inputs)


@dataclass(frozen=True)
class _ConstantSize:
    """The constant that sets a node's output size. NaN stands for each part that is computed."""

    node: Node
    role: str
    values: np.ndarray

    def __str__(self) -> str:
        numbers = ", ".join("?" if math.isnan(number) else f"{number:g}" for number in self.values)
        return f"{self.node.label} has the constant {self.role} [{numbers}], frozen at export"


def may_be_frozen(graph: Graph) -> bool:
    return any(_constant_size(graph, node) for node in graph.operators)


def contradicted_shapes(graph: Graph, real: Mapping[str, TensorType], symbols: Mapping[str, int]) -> Iterator[Defect]:
    """Yield a defect for each first tensor whose declared shape is not its real one."""
    wrong: set[str] = set()
    for node in graph.operators:
        for name in node.outputs:
            shape = real.get(name, TensorType()).shape
            declared = TensorType.of(graph.declared[name]).shape if name in graph.declared else None
            if declared is None or shape is None:
                continue
            # People reuse "height" for a smaller height, so only a symbol on the batch axis is taken at its word.
            sizes = (*(symbols.get(dim, dim) if isinstance(dim, str) else dim for dim in declared[:1]), *declared[1:])
            if len(shape) == len(sizes) and not any(map(_differ, sizes, shape)):
                continue
            if wrong.isdisjoint(node.inputs):
                cause = f"'{name}' is declared as {format_shape(declared)}, but is really {format_shape(shape)}"
                frozen = _batch_freezer(graph, real, name, sizes[0]) if sizes[:1] != declared[:1] else None
                yield Defect(
                    node=(frozen.node if frozen else node).name, cause=f"{cause}{f': {frozen}' * bool(frozen)}."
                )
            wrong.add(name)


def frozen_size(working: Sized | None, broken: Sized) -> Defect | None:
    """Name the node whose constant makes the model fail at this size."""
    if broken.first_failure is None:
        return None
    (failing, _), bench = broken.first_failure, broken.bench
    nearest_first = reversed(bench.graph.ancestors(failing.outputs))
    sizes = filter(None, (_constant_size(bench.graph, node) for node in nearest_first))
    for size in sizes:
        if (
            _cannot_hold_its_input(size, working, broken)
            if size.node is failing
            else _mending_cures(bench, size, failing)
        ):
            shapes = ", ".join(format_shape(bench.shape(name)) for name in failing.inputs)
            cause = (
                f"The model fails at {'a second' if working else 'this'} input size ({broken.inputs}), because {size}: "
                f"{'it' if size.node is failing else failing.label} then fails on inputs of {shapes}."
            )
            return Defect(node=size.node.name, cause=cause)
    return None


def _differ(declared: Dim, real: Dim) -> bool:
    return isinstance(declared, int) and isinstance(real, int) and declared != real


def _batch_freezer(graph: Graph, real: Mapping[str, TensorType], name: str, batch: Dim) -> _ConstantSize | None:
    """Return the nearest constant size that takes the batch in, and gives this tensor's first dimension out."""

    def first_dim(tensor: str) -> tuple[Dim, ...]:
        return (real.get(tensor, TensorType()).shape or ())[:1]

    for node in reversed(graph.ancestors([name])):
        size = _constant_size(graph, node)
        if size and first_dim(node.inputs[0]) == (batch,) != first_dim(name) == first_dim(node.outputs[0]):
            return size
    return None


def _constant_size(graph: Graph, node: Node) -> _ConstantSize | None:
    if node.op_type == "Upsample" and node.attribute("scales"):
        return _ConstantSize(node, "scales", np.array(node.attribute("scales")))
    roles = _SIZE_INPUTS.get(node.op_type, {})
    if node.op_type == "Resize":
        roles = {1: "scales"} if len(node.proto.input) == 2 else {3: "sizes", 2: "scales"}
    for position, role in roles.items():
        if node.input_at(position) and not np.isnan(values := _folded(graph, node.input_at(position))).all():
            return _ConstantSize(node, role, values)
    return None


def _folded(graph: Graph, name: str) -> np.ndarray:
    """Follow casts and concatenations back to the weights that a small vector is made of."""
    node = graph.producer.get(name)
    if node and node.inputs and node.op_type in ("Cast", "Concat", "Identity", "Unsqueeze"):
        parts = node.proto.input if node.op_type == "Concat" else node.inputs[:1]
        return np.concatenate([_folded(graph, part) for part in parts])
    weight = graph.weight(name)
    return np.array([np.nan]) if weight is None or weight.dtype == object else weight.ravel().astype(np.float64)


def _cannot_hold_its_input(size: _ConstantSize, working: Sized | None, broken: Sized) -> bool:
    node = size.node
    if node.op_type not in ("Reshape", "Expand"):
        return False
    if working is None:
        return not np.isnan(size.values).any()
    before, now = (run.bench.shape(node.inputs[0]) or () for run in (working, broken))
    moved = [old for old, new in zip(before, now, strict=False) if old != new]
    # A partly computed target is to blame only if it spells out a size that has since moved.
    return bool(moved) and (not np.isnan(size.values).any() or bool(np.isin(moved, size.values).any()))


def _mending_cures(bench: Bench, size: _ConstantSize, failing: Node) -> bool:
    """Whether the failing node runs once the frozen node's output has the size that its other inputs call for."""
    graph, output = bench.graph, size.node.outputs[0]
    shape = bench.shape(output) or ()
    between = graph.ancestors(failing.outputs, graph.descendants([output]))
    for mended in _mended_shapes(bench, failing, shape):
        if size.node.op_type == "Reshape" and math.prod(mended) != math.prod(shape):
            continue  # No target could give that.
        stand_in = bench.workspace.put({output: np.ones(mended, bench.dtype(output))})
        trial = replace(bench, types={}, thorough_types=None).trial(Cut.of(graph, between, failing.outputs), stand_in)
        if not bench.run(trial, "baseline").failure:
            return True
    return False


def _mended_shapes(bench: Bench, failing: Node, shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield shapes that take over the sizes on which the failing node's computed inputs disagree."""
    fed = [each for name in failing.inputs if not bench.graph.is_weight(name) and (each := bench.shape(name))]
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
