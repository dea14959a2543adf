"""A rule says how to write one kind of node differently. Applied to a model, it gives a `Rewrite`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import onnx
from onnx import helper

from ..graph.definitions import settings_of
from ..graph.graph import Graph
from ..graph.node import Node, rename_reads
from ..graph.operators import names
from .builder import Builder
from .site import Site
from .tensor import Tensor, require

_MOST_LABELS = 3


@dataclass(frozen=True)
class Rewrite:
    description: str
    nodes: tuple[str, ...]
    """The nodes that it replaces. Every other node keeps its name."""
    graph: Graph = field(repr=False)
    """The whole new model."""


@dataclass(frozen=True)
class Rule:
    """`write` takes a builder, the node's inputs, and its attributes as keywords. It returns the node's outputs.

    So a rule does not apply to a node with an input or an attribute that its function does not take.
    """

    operators: frozenset[str]
    """Empty if it is for any."""
    description: str
    write: Callable[..., Any]

    def replacement(self, site: Site, node: Node) -> list[onnx.NodeProto] | None:
        is_known = node.domain in ("", "ai.onnx.ml", "com.microsoft")
        if self.operators and not (is_known and node.op_type in self.operators):
            return None
        builder = Builder(site, node)
        try:
            results = self.write(builder, *builder.inputs, **settings_of(site.graph, node))
            return _connected(builder, [results] if isinstance(results, Tensor) else results)
        except Exception:  # Besides InapplicableError, ONNX and NumPy raise many kinds on an odd node.
            return None

    def applied(self, site: Site, nodes: Sequence[Node]) -> Rewrite | None:
        """Rewrite each of the nodes that it applies to."""
        replacements = {node: new for node in nodes if (new := self.replacement(site, node))}
        if not replacements:
            return None
        labels = ", ".join(node.label for node in list(replacements)[:_MOST_LABELS])
        labels += f" and {len(replacements) - _MOST_LABELS} more" * (len(replacements) > _MOST_LABELS)
        by_name = {node.name: new for node, new in replacements.items()}
        return Rewrite(self.description.replace("{}", labels), tuple(by_name), site.graph_of(site.replaced(by_name)))


def rule(operators: str, description: str) -> Callable[[Callable[..., Any]], Rule]:
    """Make a rule of a function. In the description, {} stands for the nodes."""
    return lambda write: Rule(names(operators), description, write)


def _connected(builder: Builder, results: Sequence[Tensor | None]) -> list[onnx.NodeProto]:
    """Return the builder's nodes, with the results under the names of the old node's outputs."""
    made = {name for node in builder.nodes for name in node.output}
    renamed: dict[str, str] = {}
    for position, name in enumerate(builder.node.proto.output):
        if (result := results[position] if position < len(results) else None) is None:
            require(not builder.site.is_read(name))
        elif name and result.name in made and result.name not in renamed:
            renamed[result.name] = name
        elif name:
            label = builder.site.new_name(f"{builder.node.name}/Identity")
            builder.nodes.append(helper.make_node("Identity", [builder.written(result)], [name], label))
    for node in builder.nodes:
        rename_reads(node, renamed)
        node.output[:] = [renamed.get(name, name) for name in node.output]
    return builder.nodes
