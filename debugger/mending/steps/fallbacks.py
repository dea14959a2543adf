"""A `fallback`: only the culprits run elsewhere, in a session of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...comparison.alignment import Block, Ports, Region
from ...graph.dataflow import ancestors, descendants, outputs_of
from ...graph.graph import Graph
from ...runtimes.installable import InstallableSpec
from ...runtimes.registry import parse_spec
from ...runtimes.spec import Spec
from ...text import listed
from ..deployment import Deployment, Part, Remedy
from ..goal import Goal
from ..parts import Cutter, renamed

PLAIN = parse_spec("ort-cpu")


def fallbacks(goal: Goal) -> Iterator[Remedy]:
    """Plain ONNX Runtime goes first, since a deployment is likelier to have it than the right side."""
    if not goal.fault.blocks or goal.checker.sides.alignment.is_lossy:
        return
    sides, own = goal.checker.sides, goal.deployment.spec
    region = sides.alignment.exposing_crossing(_with_those_between(sides.alignment.blocks, goal.fault.blocks))
    nodes = [node for block in region.blocks for node in block.core]
    culprits = listed([node.label for node in nodes], 4) + " of the original" * bool(sides.alignment.ports)
    if (piece := _piece(goal, region)) is None:
        goal.give_up("fallback", f"Run {culprits} apart", "The two models hold its tensors in different forms.")
        return
    plain, right = beside(PLAIN, own), sides.right.spec
    is_same = plain is not None and not sides.alignment.ports and plain == beside(own, own)
    helpers = {PLAIN: "ONNX Runtime's CPU provider, unoptimized"} if plain and not is_same else {}
    if right.interpreter() != own.interpreter():
        why = f"run.py cannot import it beside {own.without_paths()}, as it needs another Python environment."
        goal.give_up("fallback", f"Run {culprits} on {right.without_paths()}", why)
    elif beside(right, own) != plain:
        helpers[right] = f"{right.without_paths()}"
    for spec, name in helpers.items():
        yield _remedy(Part(piece, spec), f"Run {culprits} on {name}", [node.name for node in nodes])


def beside(spec: Spec, host: Spec) -> Spec | None:
    """Return the spec as it runs in the process of another, or None if we cannot tell that it starts there."""
    if not isinstance(spec, InstallableSpec):
        return spec if spec.interpreter() == host.interpreter() else None
    options = {key: value for key, value in spec.options.items() if key not in ("python", "version")}
    return replace(spec, options={**options, "python": host.interpreter()[0]})


def _remedy(part: Part, description: str, nodes: Sequence[str]) -> Remedy:
    def apply(deployment: Deployment) -> Deployment:
        return replace(deployment, fallbacks=(*deployment.fallbacks, part))

    return Remedy("fallback", description, apply, tuple(nodes))


def _with_those_between(blocks: Sequence[Block], culprits: Sequence[Block]) -> list[Block]:
    """One session cannot wait for a tensor that is made from its own results."""
    read = [name for block in culprits for name in block.inputs]
    between = {*descendants(blocks, outputs_of(culprits))}.intersection(ancestors(blocks, read))
    return [block for block in blocks if block in between or block in culprits]


def _piece(goal: Goal, region: Region) -> Graph | None:
    """Return the region of the right side's model, with the inputs and outputs that the mended model has there."""
    alignment = goal.checker.sides.alignment
    piece = Cutter(goal.checker.first.trace.values).cut_out(alignment.graph, region.nodes, region.outputs)
    return _in_the_copys_names(piece, alignment.ports) if alignment.ports else piece


def _in_the_copys_names(piece: Graph, ports: Ports) -> Graph | None:
    ends = [*piece.inputs, *piece.outputs]
    if not all(name in ports and ports[name].is_plain for name in ends):
        return None
    names = {name: f"{name} (original)" for name in (*piece.producer, *piece.initializers)}
    names |= {name: ports[name].name for name in ends}
    return renamed(piece, names)
