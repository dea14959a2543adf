"""A `rewrite` of a converted copy: where the converter broke it, it gets the original's nodes and weights back."""

from collections.abc import Iterator

from ...graph.dataflow import outputs_of
from ...text import listed
from ..deployment import Remedy, exchanging
from ..goal import Goal
from ..parts import renamed
from ..precision.mixing import Mixer


def restorations(goal: Goal) -> Iterator[Remedy]:
    """The cost of narrower types is left to the next step, which finds the fewest nodes for it."""
    sides, copy = goal.checker.sides, goal.deployment.graph
    if sides.alignment.ports and goal.fault.blocks and not (sides.is_own_float32_form or goal.checks[-1].is_a_cost):
        ports, tensors = sides.alignment.ports, outputs_of(goal.fault.blocks)
        mixer = Mixer(sides.alignment.graph, copy, ports)
        mixed = mixer.mixed(tensors)
        # The checks and later remedies know these tensors by the copy's names.
        lost = [
            name
            for name in tensors
            if name in ports and ports[name].is_plain and ports[name].name not in mixed.producer
        ]
        restored = renamed(mixed, {mixer.wide_name(name): ports[name].name for name in lost})
        nodes = [node for block in goal.fault.blocks for node in block.core]
        description = f"Put back {listed([node.label for node in nodes], 4)} as in the original, with the weights"
        yield Remedy("rewrite", description, exchanging(copy, restored), tuple(node.name for node in nodes))
