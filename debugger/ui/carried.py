"""Accumulated differences that a node only carries.

An operator that must be exact, such as Relu, allows no rounding, so the run scores any accumulated difference there as
immense, even in a healthy model. Shown as it is, that would be a false alarm.
"""

from dataclasses import replace

from ..runs.results import Comparison, NodeResult, TensorResult

_NO_ROUNDING_ALLOWED = 1e20


def with_carried_scores(result: Comparison) -> Comparison:
    """Give such an output, if its node is right in itself, the score of the node's worst input."""
    scores: dict[str, float] = {}

    def carried(node: NodeResult, output: TensorResult) -> TensorResult:
        difference, fed = output.accumulated, max((scores.get(name, 0) for name in node.inputs), default=0)
        if difference is None:
            return output
        innocent = node.status != "culprit" and output.own and output.own.kind == "identical"
        if innocent and fed and difference.score > _NO_ROUNDING_ALLOWED and "float" in (output.dtype or ""):
            difference = replace(difference, score=fed)
            if fed <= 1:
                difference = replace(difference, kind="rounding", count=0)
        scores[output.name] = difference.score
        return replace(output, accumulated=difference)

    nodes = (replace(node, outputs=tuple(carried(node, output) for output in node.outputs)) for node in result.nodes)
    return replace(result, nodes=tuple(nodes))
