"""What the report keeps of a comparison: enough to mend a failure, or to tune the rounding model, without the GPU."""

from dataclasses import asdict
from typing import Any

from onnx_debugger import Comparison, NodeResult


def evidence_of(result: Comparison, *, in_full: bool = False) -> dict[str, Any]:
    """Unless `in_full`, keep of each operator only the innocent node that came nearest to its allowance."""
    nearest = {node.op_type: node for node in sorted(result.nodes, key=_score) if node.status != "culprit"}
    nodes = [
        node
        for node in result.nodes
        if in_full or node.status in ("culprit", "unchecked") or (node is nearest[node.op_type] and _score(node))
    ]
    return {
        "inputs": {each.name: f"{each.dtype} {each.shape}" for each in result.inputs},
        "outputs": {name: {"error": each.error, "score": each.score} for name, each in result.outputs.items()},
        "notes": result.notes,
        "findings": [asdict(finding) if in_full else finding.cause for finding in result.findings],
        "nodes": {node.name: _described(node, in_full) for node in sorted(nodes, key=_score, reverse=True)},
    }


def nearest_node(result: Comparison) -> str:
    node = max(result.nodes, key=_score)
    return f"{node.name} used {_score(node):.0%} of its allowance." if _score(node) else "Every node is identical."


def nearest_output(result: Comparison) -> str:
    output = max(result.outputs.values(), key=lambda output: output.score)
    return f"The output {output.name} used {output.score:.0%} of its allowance."


def _score(node: NodeResult) -> float:
    """Its own difference over its allowance."""
    return max((output.own.score for output in node.outputs if output.own), default=0.0)


def _described(node: NodeResult, in_full: bool) -> dict[str, Any]:
    facts = {"op_type": node.op_type, "status": node.status, "reason": node.reason, "score": _score(node)}
    if in_full:
        return facts | {"outputs": [asdict(output) for output in node.outputs]}
    relative = max((output.own.relative for output in node.outputs if output.own), default=0.0)
    return facts | {"relative": relative, "smallest_fault": node.smallest_fault}
