"""Hold the shapes that a model declares for its tensors against the real ones."""

from collections.abc import Iterator, Mapping, Sequence

from .graph import Graph
from .shapes import Dim, TensorType

Shapes = Mapping[str, Sequence[Dim] | None]


def false_shapes(graph: Graph, real: Shapes, symbols: Mapping[str, int]) -> Iterator[str]:
    """Yield each computed tensor whose declared shape is not its real one, in order.

    A symbol stands for one size, and a runtime shares buffers on its word. But people reuse "height" for the other
    height of an output, which does no harm, so there only the batch axis is held to its symbol.
    """
    sizes, loose = dict(symbols), _loose_symbols(graph, real)
    for name in (name for node in graph.operators for name in node.outputs if name in graph.declared):
        declared, shape = TensorType.of(graph.declared[name]).shape, real.get(name)
        is_output = name in graph.outputs
        # A merged decoder's branch gives an empty tensor for each output that it has nothing new for.
        if declared is None or shape is None or (is_output and 0 in shape):
            continue
        is_false = len(declared) != len(shape)
        for axis, (dim, size) in enumerate(zip(declared, shape, strict=False)):
            if isinstance(size, int) and isinstance(dim, str) and dim not in loose and not (is_output and axis):
                dim = sizes.get(dim) if is_output else sizes.setdefault(dim, size)
            is_false |= isinstance(size, int) and isinstance(dim, int) and dim != size
        if is_false:
            yield name


def _loose_symbols(graph: Graph, real: Shapes) -> set[Dim]:
    """Return the symbols that the inputs themselves give several sizes, so that they stand for none."""
    sizes: dict[Dim, set[Dim]] = {}
    for name, value in graph.inputs.items():
        for dim, size in zip(TensorType.of(value).shape or (), real.get(name) or (), strict=False):
            sizes.setdefault(dim, set()).add(size)
    return {dim for dim, seen in sizes.items() if len(seen) > 1}
