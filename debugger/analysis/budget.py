"""Keep memory and disk bounded: work through the graph in windows, and let go of tensors that are done with."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..model.graph import Graph, Node
from ..model.shapes import TensorType, infer_types
from ..runs.tensors import Stored, Values
from .bench import Bench
from .difference import gap_between
from .trace import Trace

# Two workers each hold a window's outputs and weights, and about as much again while they compute.
_WINDOWS_IN_MEMORY = 4
# Where a window is cheap to load, small ones are faster: each reuses the memory of the last, and new memory is dear.
_REUSED_BYTES = 64 * 2**20
_FEW_NODES = 32  # Only the budget makes a window shorter, since its edges part a node from its neighbours.
_LEAD_INS_IN_MEMORY = 16
_MOST_NODES = 2000  # Runtimes take more than linear time over a model with very many outputs.
_PICTURE_SIDE = 64


def windows(bench: Bench, nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Split the nodes into runs whose outputs and weights fit the budget. A node that does not goes alone."""
    graph, limit = bench.graph, bench.budget.memory // _WINDOWS_IN_MEMORY
    sizes, guessed = _estimate_bytes(bench, bench.types)
    if guessed > limit:  # Only now are the exact sizes worth the time that they take.
        shapes = {name: shape for name in graph.inputs if (shape := bench.shape(name)) is not None}
        sizes, _ = _estimate_bytes(bench, infer_types(graph, shapes))
    enough = min(limit, _REUSED_BYTES) if bench.takes_any_shape else limit
    window: list[Node] = []
    used = 0
    for node in nodes:
        need = _weight_bytes(graph, node) + sum(sizes[name] for name in node.outputs)
        if window and (used + need > (limit if len(window) < _FEW_NODES else enough) or len(window) == _MOST_NODES):
            yield window
            window, used = [], 0
        window.append(node)
        used += need
    if window:
        yield window


def lead_in(bench: Bench, traces: Trace, window: Sequence[Node]) -> list[Node]:
    """Return the traced nodes that feed the window, as far as running them again takes little memory."""
    graph, room, chosen = bench.graph, bench.budget.memory // _LEAD_INS_IN_MEMORY, []
    producers = {graph.producer[name] for node in window for name in node.inputs if name in graph.producer}
    for node in sorted(producers, key=lambda node: -node.index):
        if all(each.ran(node) for each in traces.values()):
            names = [name for name in (*node.inputs, *node.outputs) if not graph.is_weight(name)]
            need = _weight_bytes(graph, node) + sum(bench.values[name].size_in_bytes for name in names)
            if need <= room and not any(each.values[name].is_dropped for each in traces.values() for name in names):
                chosen.append(node)
                room -= need
    return chosen


class Keeper:
    """Deletes the large tensors that no later node reads, once they pass the disk budget."""

    def __init__(self, bench: Bench, disk: int) -> None:
        self._bench, self._disk = bench, disk
        self._waiting: dict[str, list[Stored]] = {}
        self._pinned: set[str] = set(bench.graph.outputs)
        self._used = 0
        self.pictures: Values = {}
        """For each deleted tensor, its largest accumulated differences on a small grid."""

    def add(self, name: str, copies: Iterable[Stored]) -> None:
        """Take note of a tensor's copies. The first two are the sides' traces, if there are two sides."""
        self._waiting[name] = list(copies)

    def pin(self, names: Iterable[str]) -> None:
        self._pinned.update(names)

    def tidy(self, done: Node) -> None:
        """Keep or delete each tensor whose last reader is at or before this node."""
        consumers = self._bench.graph.consumers
        for name in [name for name in self._waiting if all(n.index <= done.index for n in consumers.get(name, ()))]:
            copies = self._waiting.pop(name)
            large = {id(stored): stored for stored in copies if stored.can_drop}.values()
            size = sum(stored.size_in_bytes for stored in large)
            if name in self._pinned or self._used + size <= self._disk:
                self._used += size
            elif large:
                if len(copies) > 1 and copies[0].shape == copies[1].shape and copies[0].dtype == copies[1].dtype:
                    self.pictures |= self._bench.workspace.put({name: _picture(copies[0].load(), copies[1].load())})
                for stored in large:
                    stored.drop()


def _weight_bytes(graph: Graph, node: Node) -> int:
    return sum(graph.weights[name].length for name in node.inputs if name in graph.weights)


def _picture(baseline: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    """Pool by maximum, so that one bad element survives. Columns are the last axis, and rows all the others."""
    columns = baseline.shape[-1]
    first, second = baseline.reshape(-1, columns), candidate.reshape(-1, columns)
    height = math.ceil(len(first) / _PICTURE_SIDE)
    starts = np.arange(0, columns, math.ceil(columns / _PICTURE_SIDE))
    bands = (gap_between(first[top : top + height], second[top : top + height]) for top in range(0, len(first), height))
    return np.array([np.maximum.reduceat(band.reshape(-1, columns).max(axis=0), starts) for band in bands], np.float32)


def _estimate_bytes(bench: Bench, types: Mapping[str, TensorType]) -> tuple[dict[str, int], int]:
    """Return each tensor's size, and the sum of the guessed ones, which are taken from a node's largest input."""
    sizes = {name: bench.values[name].size_in_bytes for name in bench.graph.inputs}
    guessed = 0
    for node in bench.graph.operators:
        for name in node.outputs:
            known = types.get(name, TensorType())
            shape = known.sizes(bench.symbols)
            if shape is None or known.dtype is None:
                sizes[name] = max((sizes.get(each, 0) for each in node.inputs), default=0)
                guessed += sizes[name]
            else:
                sizes[name] = math.prod(shape) * known.dtype.itemsize
    return sizes, guessed
