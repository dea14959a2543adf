"""Report, once, what a setting that trades precision for speed does to the untouched model.

Nodes are judged with such settings off, since TF32's error would bury a real fault.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..model.cut import Cut
from ..model.graph import Node
from ..runs.results import SIDES, Side
from .bench import Bench, Runner
from .explain import Fault, evidence, plain_finding
from .judge import Judgement, beyond, compare_values, judge
from .noise import plain_allowances
from .trace import Trace


@dataclass(frozen=True)
class Setting:
    """A backend that loses precision, and the change that takes it one step towards the one that was judged."""

    backend: Runner
    cure: str


def judge_as_given(bench: Bench, precise: Judgement, settings: Mapping[Side, Sequence[Setting]]) -> Judgement:
    """Judge the untouched model on the backends just as the user named them."""
    if precise.failures or not any(settings.values()):
        return precise
    bench.progress("Running the untouched model with its precision settings", 0, 0)
    given = {side: settings[side][0].backend if settings[side] else bench.backends[side] for side in SIDES}
    return judge(bench.between(given["baseline"], given["candidate"]), precise.trial)


def blame_setting(
    bench: Bench, trace: Trace, given: Judgement, side: Side, settings: Sequence[Setting]
) -> Fault | None:
    """Return a fault if this side, as given, differs from itself at full precision."""
    cures = []
    for setting in settings:
        symptom = judge(bench.between(bench.backends[side], setting.backend), given.trial).symptom
        if symptom is None or symptom.kind == "nondeterministic":
            break
        cures.append(setting.cure)
    if not cures:
        return None
    finding = replace(plain_finding(bench, given), nodes=(), needs_context=False, wrong_side=side)
    cure = f"setting {' and '.join(cures)} cures that"
    if given.failures:
        return Fault(replace(finding, cause=f"The {side} fails on the untouched model at lower precision; {cure}."))
    first, overflow = _first_affected(bench, trace, side, settings[0].backend)
    assert finding.difference is not None
    effect = f"moves the output '{finding.tensor}' by {finding.difference.relative:.2g} of its scale"
    if overflow:
        effect = f"overflows first at {overflow.label}"
    cause = f"The {side} computes at lower precision, which {effect}; {cure}."
    nodes = (overflow,) if overflow else ()
    finding = replace(finding, kind="precision", nodes=tuple(node.name for node in nodes), cause=cause)
    return Fault(finding, nodes, overflow or first, evidence(given))


def _first_affected(bench: Bench, trace: Trace, side: Side, given: Runner) -> tuple[Node | None, Node | None]:
    """Return the first node that the setting changes beyond rounding, and the first that it makes infinite."""
    nodes = [node for node in bench.graph.operators if trace[side].ran(node)]
    precise = trace[side].values
    outcome = bench.between(given, given).run(bench.trial(Cut.exposing_all(bench.graph, nodes), precise), side)
    first = None
    for node in [] if outcome.failure else nodes:
        allowances = plain_allowances(bench, Cut.exposing_all(bench.graph, [node]))
        rounding = {name: replace(allowance, exact=False) for name, allowance in allowances.items()}
        for name in beyond(compare_values(precise, outcome.values, rounding)):
            first = first or node
            before, after = precise[name].load(), outcome.values[name].load()
            comparable = isinstance(before, np.ndarray) and before.dtype.kind == "f" and before.shape == np.shape(after)
            # A mask constant that turns into an infinity does no harm.
            if comparable and (~np.isfinite(after) & (np.abs(before) < 1e30) & (before != -1e9)).any():
                return first, node
    return first, None
