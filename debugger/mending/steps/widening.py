"""A `precision` remedy: the fewest nodes or tensors of a narrower model stay in float32."""

from collections.abc import Iterator

from ..deployment import Remedy, exchanging
from ..goal import Goal
from ..precision import Widener


def widenings(goal: Goal) -> Iterator[Remedy]:
    """It answers for the outputs, so it waits for the check of the whole model."""
    sides, deployment, check = goal.checker.sides, goal.deployment, goal.checks[-1]
    if not check.is_a_cost:
        return
    widener = Widener(
        sides.right, sides.running(deployment), sides.alignment.ports, goal.limits.tolerance, goal.progress
    )
    found = widener.widened([example.inputs for example in check.examples])
    if isinstance(found, str):
        goal.give_up("precision", "Keep some of the model in float32", found)
    else:
        apply = exchanging(deployment.graph, found.graph)
        yield Remedy("precision", found.description, apply, found.nodes, found.widening, tuple(found.notes))
