"""Turn a failing cut into a finding: the wrong side, the cause and the cure."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx

from ..model.graph import Node
from ..model.shapes import format_shape
from ..runs.results import SIDES, Finding, Side, WrongSide
from ..runs.store import Source
from ..runs.tensors import Values
from .bench import Bench, Runner, other
from .causes import EXPERIMENTS
from .judge import Judgement
from .minimise import shortest_span, without_spares
from .precision import first_overflow, inner_overflow, lower_precision
from .scene import Scene
from .sides import wrong_side

# These prepare the graph for others. Removing one often cures a fault that is not its own.
_GROUNDWORK = ("ConstantFolding", "ConstantSharing", "CommonSubexpressionElimination")
_PRECISION = (inner_overflow, lower_precision)
_FAILURES = {"error": "raises an error", "crash": "crashes", "hang": "hangs"}


@dataclass(frozen=True)
class Fault:
    """A finding, with the nodes and the tensors behind it."""

    finding: Finding
    nodes: tuple[Node, ...] = ()
    """The culprits. Empty if the finding is not pinned to any."""
    shows_at: Node | None = None
    """The first node whose output it makes differ."""
    values: dict[Source, Values] = field(default_factory=dict)
    side: Side | None = None
    """The side whose optimizers the finding names."""
    clause: str = ""
    """What an experiment confirmed."""


def explain(bench: Bench, arbiter: Runner, judgement: Judgement, known_side: WrongSide, *, experiment: bool) -> Fault:
    """`known_side` is what expected values have shown. Without `experiment`, state only what was seen."""
    symptom, nodes, tensor = judgement.symptom, judgement.cut.nodes, judgement.worst
    assert symptom is not None
    blamed = wrong_side(bench, arbiter, judgement) if known_side == "unknown" else known_side
    suspects: list[Side] = [side for side in reversed(SIDES) if blamed in (side, "both", "unknown")]
    cured_side, optimizers = _cure(bench, judgement, suspects) if experiment else (None, ())
    kind, pattern, clause, subject = symptom.kind, "", "", suspects[0]
    if not symptom.sides and len(nodes) > 1 and (overflow := _overflow_in(bench, judgement)):
        return overflow_fault(bench, judgement, overflow, known_side)
    if not symptom.sides and all(judgement.outcomes[side].values[tensor or ""].shape is not None for side in SIDES):
        tests = (*_PRECISION, *(EXPERIMENTS if experiment else ()))
        scenes = [Scene(bench, judgement, side) for side in suspects]
        # Some attribute often turns a wrong output into the right one, so only one side gets those experiments.
        trials = [(test, scene) for test in tests for scene in (scenes if test in _PRECISION else scenes[:1])]
        confirmed = ((test, scene.side, text) for test, scene in trials if (text := test(scene)))
        test, subject, clause = next(confirmed, (None, subject, ""))
        pattern = test.__name__.replace("_", " ") if test else ""
        if test in _PRECISION:
            kind = "precision"
    finding = replace(
        plain_finding(bench, judgement),
        kind=kind,
        wrong_side=blamed,
        optimizers=optimizers,
        pattern=pattern,
        cause=_sentence(bench, judgement, blamed, subject, clause, optimizers),
    )
    shows_at = bench.graph.producer[tensor] if tensor else nodes[-1]
    return Fault(finding, nodes, shows_at, evidence(judgement), cured_side, clause)


def plain_finding(bench: Bench, judgement: Judgement) -> Finding:
    """Return what the judgement itself shows, with no cause yet."""
    symptom, cut, tensor = judgement.symptom, judgement.cut, judgement.worst
    assert symptom is not None
    fed = cut.nodes[0].inputs if len(cut.nodes) == 1 else cut.inputs
    return Finding(
        kind=symptom.kind,
        nodes=tuple(node.name for node in cut.nodes),
        needs_context=len(cut.nodes) > 1,
        cause="",
        message=symptom.failure.message if symptom.failure else "",
        input_shapes=tuple(format_shape(bench.shape(name)) for name in fed),
        tensor=tensor,
        difference=judgement.differences[tensor] if tensor else None,
    )


def evidence(judgement: Judgement) -> dict[Source, Values]:
    tensor = judgement.worst
    return {side: {tensor: judgement.outcomes[side].values[tensor]} for side in SIDES} if tensor else {}


def overflow_fault(bench: Bench, judgement: Judgement, node: Node, blamed: WrongSide) -> Fault:
    cause = (
        f"{node.label} is the first node to overflow float16, whose largest value is 65504; "
        "only a backend that keeps float32 between nodes gets past it."
    )
    finding = replace(
        plain_finding(bench, judgement),
        kind="precision",
        pattern="float16 overflow",
        nodes=(node.name,),
        needs_context=False,
        wrong_side=blamed,
        cause=cause,
        input_shapes=tuple(format_shape(bench.shape(name)) for name in node.inputs),
    )
    return Fault(finding, (node,), node, evidence(judgement))


def _overflow_in(bench: Bench, judgement: Judgement) -> Node | None:
    """Return a node of the group that overflows, unless the sides also differ for data too small to overflow."""
    node = first_overflow(bench, judgement.cut.nodes)
    scene = Scene(bench, judgement, "candidate")
    if node is None or not isinstance(scene.right, np.ndarray):
        return None
    small = {name: value / value.dtype.type(1024) for name, value in scene.data().items() if value.dtype.kind == "f"}
    right, wrong = scene.rerun(small)
    mistakes = scene.mistakes_in(right, wrong)
    # Small data may underflow instead, so a side that was infinite and no longer is settles it too.
    was_infinite = np.isfinite(scene.right).all() != np.isfinite(scene.wrong).all()
    return node if was_infinite or (mistakes is not None and not mistakes.any()) else None


def _cure(bench: Bench, judgement: Judgement, suspects: Sequence[Side]) -> tuple[Side | None, tuple[str, ...]]:
    """Return the fewest optimizer passes whose removal makes a suspect side agree with the other."""
    assert judgement.symptom is not None
    if judgement.symptom.kind in ("hang", "nondeterministic"):  # One good run would prove nothing, or take too long.
        return None, ()
    for side in (side for side in suspects if not judgement.outcomes[other(side)].failure):

        def cures(passes: Sequence[str], side: Side = side) -> bool:
            outcome = bench.run(judgement.trial, side, disabled_optimizers=passes)
            if outcome.failure or judgement.outcomes[side].failure:
                return not outcome.failure
            return judgement.matches(judgement.outcomes[other(side)].values, outcome.values)

        passes = sorted(bench.backends[side].traits.optimizers, key=lambda name: name in _GROUNDWORK)
        if passes and cures(passes):
            return side, tuple(without_spares(shortest_span(passes, cures), cures))
    return None, ()


def _sentence(
    bench: Bench, judgement: Judgement, blamed: WrongSide, subject: Side, clause: str, optimizers: Sequence[str]
) -> str:
    symptom, nodes = judgement.symptom, judgement.cut.nodes
    assert symptom is not None
    if symptom.failure:
        side, shapes = symptom.sides[0], ", ".join(plain_finding(bench, judgement).input_shapes)
        what = nodes[0].label if len(nodes) == 1 else "these nodes"
        valid = "is valid and " if blamed == side and _passes_checker(judgement) else ""
        text = f"The {side} {_FAILURES[symptom.kind]} on {what}" + (f" with inputs {shapes}" if shapes else "")
        text += f", although the model {valid}runs on the {other(side)}"
    elif symptom.kind == "nondeterministic":
        who = "Both sides are" if len(symptom.sides) == 2 else f"The {symptom.sides[0]} is"
        text = f"{who} nondeterministic here: the result changes from run to run on the same inputs"
    else:
        opening = {"both": "Both sides are wrong", "unknown": "The sides differ"}.get(blamed, f"The {blamed} is wrong")
        if clause:
            text = f"{opening}: {clause}" if blamed in SIDES else f"{opening}; on the {subject}, {clause}"
        else:
            text = f"{opening}: {observation(judgement)}"
    if len(nodes) > 1:
        text += f"; it needs {_listed(nodes)} together"
    if optimizers:
        text += f"; turning off {' and '.join(optimizers)} cures it"
    if fallbacks := [place for outcome in judgement.outcomes.values() for place in outcome.fallbacks.values()]:
        text += f" (note that {'it' if len(nodes) == 1 else 'a part'} fell back to {fallbacks[0]})"
    if symptom.failure and symptom.kind == "error":
        text += f"; the runtime says: {symptom.failure.brief}"
    return f"{text}."


def observation(judgement: Judgement) -> str:
    assert judgement.worst is not None
    difference = judgement.differences[judgement.worst]
    if difference.kind == "shape":
        return f"the output is {difference.detail}"
    size = np.prod(judgement.outcomes["baseline"].values[judgement.worst].shape or 1)
    return f"{difference.count:,} of {max(size, difference.count):,} elements differ beyond rounding"


def _listed(nodes: Sequence[Node]) -> str:
    if len(nodes) > 5:
        return f"the {len(nodes)} nodes from {nodes[0].label} to {nodes[-1].label}"
    return f"{', '.join(node.label for node in nodes[:-1])} and {nodes[-1].label}"


def _passes_checker(judgement: Judgement) -> bool:
    model = onnx.load(judgement.trial.path, load_external_data=False)
    context = onnx.checker.C.CheckerContext()
    context.ir_version = model.ir_version
    context.opset_imports = {opset.domain: opset.version for opset in model.opset_import}
    try:
        for node in judgement.cut.nodes:
            if not node.has_body:
                onnx.checker.check_node(node.proto, context)
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True
