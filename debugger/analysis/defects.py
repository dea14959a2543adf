"""Faults of the model itself: a wrong declared shape, or a size that the exporter froze."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..model.cut import Cut
from ..model.graph import Graph, Node
from ..model.shapes import TensorType, format_shape
from ..runs.inspection import Defect
from ..runs.tensors import Values
from .bench import Bench
from .trace import SideTrace


@dataclass(frozen=True)
class Sized:
    """The model, traced at one size of its inputs."""

    bench: Bench
    trace: SideTrace

    @property
    def failing(self) -> Node | None:
        failed = (
            node
            for node in self.bench.graph.operators
            if (failure := self.trace.failure(node))
            if not failure.is_unsupported
        )
        return next(failed, None)

    @property
    def inputs(self) -> str:
        return ", ".join(f"{name} {format_shape(self.bench.shape(name))}" for name in self.bench.graph.inputs)


def contradicted_shapes(graph: Graph, real: Mapping[str, TensorType], symbols: Mapping[str, int]) -> Iterator[Defect]:
    """Yield a defect for each first tensor whose declared shape is not its real one."""
    wrong: set[str] = set()
    for node in graph.operators:
        for name in node.outputs:
            shape = real.get(name, TensorType()).shape
            declared = TensorType.of(graph.declared[name]).shape if name in graph.declared else None
            if declared is None or shape is None:
                continue
            sizes = [
                symbols.get(dim, dim) if isinstance(dim, str) and name not in graph.outputs else dim for dim in declared
            ]
            if len(shape) != len(sizes) or any(
                isinstance(size, int) and isinstance(dim, int) and size != dim
                for size, dim in zip(sizes, shape, strict=True)
            ):
                if wrong.isdisjoint(node.inputs):
                    cause = f"'{name}' is declared as {format_shape(declared)}, but is really {format_shape(shape)}."
                    yield Defect(node=node.name, cause=cause)
                wrong.add(name)


def frozen_size(working: Sized | None, broken: Sized) -> Defect | None:
    """Name the node whose constant makes the model fail at this size. Mending that constant must cure the failure."""
    failing, graph = broken.failing, broken.bench.graph
    assert failing is not None
    failure = broken.trace.failure(failing)
    assert failure is not None
    upstream = [node for node in graph.ancestors(failing.inputs) if _constant_size(graph, node)]
    frozen = next(
        (node for node in [failing, *reversed(upstream)] if _is_to_blame(broken, working, node, failing)), None
    )
    if frozen is None:
        return None
    what, value = _constant_size(graph, frozen) or ("", np.empty(0))
    numbers = ", ".join(f"{number:g}" for number in np.ravel(value).tolist())
    where = "it" if frozen is failing else failing.label
    shapes = ", ".join(format_shape(broken.bench.shape(name)) for name in failing.inputs)
    cause = (
        f"The model fails at {'a second' if working else 'this'} input size ({broken.inputs}), because {frozen.label} "
        f"has the constant {what} [{numbers}], frozen at export: {where} then fails on inputs of {shapes}."
    )
    return Defect(node=frozen.name, cause=cause)


def may_be_frozen(graph: Graph) -> bool:
    return any(_constant_size(graph, node) for node in graph.operators)


def _constant_size(graph: Graph, node: Node) -> tuple[str, np.ndarray] | None:
    """Return the constant that sets the node's output size, and what to call it."""
    if node.op_type == "Upsample" and node.attribute("scales"):
        return "scales", np.array(node.attribute("scales"))
    roles = {"Reshape": {1: "target"}, "Expand": {1: "shape"}, "Upsample": {1: "scales"}}.get(node.op_type, {})
    if node.op_type == "Resize":
        roles = {1: "scales"} if len(node.proto.input) == 2 else {3: "sizes", 2: "scales"}
    for position, role in roles.items():
        value = _folded(graph, node.input_at(position))
        if value is not None and value.size:
            return role, value
    return None


def _folded(graph: Graph, name: str) -> np.ndarray | None:
    """Return the value of a weight, or of weights that are only cast or joined."""
    node = graph.producer.get(name)
    if node is None or node.op_type not in ("Cast", "Concat", "Identity", "Unsqueeze"):
        return graph.weight(name) if name else None
    parts = [_folded(graph, each) for each in (node.proto.input if node.op_type == "Concat" else node.inputs[:1])]
    return None if any(part is None for part in parts) else np.concatenate([np.ravel(part) for part in parts])  # type: ignore[arg-type]


def _is_to_blame(broken: Sized, working: Sized | None, node: Node, failing: Node) -> bool:
    bench, graph = broken.bench, broken.bench.graph
    if not _constant_size(graph, node):
        return False
    if node is failing:
        # Its target is fixed, and the size of its input is not.
        before = working.bench.shape(node.inputs[0]) if working else None
        return node.op_type in ("Reshape", "Expand") and before != bench.shape(node.inputs[0])
    output, shape = node.outputs[0], bench.shape(node.outputs[0])
    between = [each for each in graph.ancestors(failing.outputs) if each in set(graph.descendants([output]))]
    for mended in _mended_shapes(bench, failing, shape or ()):
        stand_in: Values = bench.workspace.put({output: np.ones(mended, bench.dtype(output))})
        trial = replace(bench, types={}, thorough_types=None).trial(Cut.of(graph, between, failing.outputs), stand_in)
        if not bench.run(trial, "baseline").failure:
            return True
    return False


def _mended_shapes(bench: Bench, failing: Node, shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield shapes for a frozen output that take over the sizes on which the failing node's inputs disagree."""
    fed = [each for name in failing.inputs if (each := bench.shape(name))]
    joined = failing.attribute("axis", 0) % len(fed[0]) if failing.op_type == "Concat" and fed else None
    for ours in fed:
        for theirs in fed:
            pairs = list(enumerate(zip(reversed(ours), reversed(theirs), strict=False), start=1))
            clashes = {-back: pair for back, pair in pairs if pair[0] != pair[1] and len(ours) - back != joined}
            in_place = [
                clashes[axis][1] if clashes.get(axis, (None,))[0] == shape[axis] else shape[axis]
                for axis in range(-len(shape), 0)
            ]
            anywhere = [dict(clashes.values()).get(size, size) for size in shape]
            yield from {tuple(in_place), tuple(anywhere)} - {shape}
