"""Report, once, what a setting that trades precision for speed does to the untouched model.

Nodes are judged with such settings off, since TF32's error would bury a real fault.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..model.cut import Cut
from ..model.graph import Node
from ..runs.results import SIDES, Side
from .bench import Bench, Runner
from .budget import Keeper, windows
from .explain import Fault, evidence, plain_finding
from .judge import Judgement, beyond, compare_values, judge
from .noise import plain_allowances
from .operators import is_random
from .trace import new_trace, trace


@dataclass(frozen=True)
class Setting:
    """A backend that loses precision, and the change that takes it one step towards the one that was judged."""

    backend: Runner
    cure: str


def blame_setting(bench: Bench, given: Judgement, side: Side, settings: Sequence[Setting]) -> Fault | None:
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
    first, overflow = _first_affected(bench.between(bench.backends[side], settings[0].backend))
    assert finding.difference is not None
    effect = f"moves the output '{finding.tensor}' by {finding.difference.relative:.2g} of its scale"
    if overflow:
        effect = f"overflows first at {overflow.label}"
    cause = f"The {side} computes at lower precision, which {effect}; {cure}."
    nodes = (overflow,) if overflow else ()
    finding = replace(finding, kind="precision", nodes=tuple(node.name for node in nodes), cause=cause)
    return Fault(finding, nodes, overflow or first, evidence(given))


def _first_affected(bench: Bench) -> tuple[Node | None, Node | None]:
    """Return the first node that the candidate's setting changes beyond rounding, and the first that it overflows."""
    # The keeper must not drop the run's own values, which a repeated result would share.
    sources = {
        name: stored
        for name, stored in bench.values.items()
        if name not in bench.graph.producer or is_random(bench.graph, bench.graph.producer[name])
    }
    bench = replace(bench, values=sources)
    traces, keeper, first = new_trace(bench), Keeper(bench, disk=0), None
    precise, given = (traces[side].values for side in SIDES)
    for window in windows(bench, [node for node in bench.graph.operators if not is_random(bench.graph, node)]):
        trace(bench, window, traces)
        for node in (node for node in window if all(each.ran(node) for each in traces.values())):
            allowances = plain_allowances(bench, Cut.exposing_all(bench.graph, [node]))
            rounding = {name: replace(allowance, exact=False) for name, allowance in allowances.items()}
            for name in beyond(compare_values(precise, given, rounding)):
                first = first or node
                if _overflowed(precise[name].load(), given[name].load()):
                    return first, node
            for name in node.outputs:
                keeper.add(name, [precise[name], given[name]])
        keeper.tidy(window[-1])
    return first, None


def _overflowed(before: Any, after: Any) -> bool:
    if not (isinstance(before, np.ndarray) and before.dtype.kind == "f" and before.shape == np.shape(after)):
        return False
    # A mask constant that turns into an infinity does no harm.
    return bool((~np.isfinite(after) & (before > -1e8) & (before < 1e30)).any())
