"""The whole method, from the untouched run to the list of faults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..errors import DebuggerError
from ..model.cut import Cut
from ..model.graph import Node
from ..runs.results import SIDES, Difference, Side
from ..runs.tensors import Values
from .as_given import UntouchedRuns
from .bench import Bench, Runner
from .budget import Keeper, lead_in, windows
from .context import CRASHES, MOST_GROUPS, ContextSearch, begin_quick_look
from .expected import Expectation
from .explain import Fault, evidence, explain, observation, plain_finding
from .isolate import Isolation, Own, not_run
from .judge import Judgement, judge
from .operators import is_random
from .settings import Setting, blame_setting
from .sides import as_wrong_side
from .trace import Trace, new_trace, trace
from .untouched import Untouched

_MOST_EXPLAINED = 12


@dataclass(frozen=True)
class Investigation:
    untouched: Judgement
    """The untouched model, on the backends just as the user named them."""
    trace: Trace
    accumulated: dict[str, Difference]
    own: dict[Node, Own]
    faults: list[Fault]
    notes: list[str]
    pictures: Values


def investigate(
    bench: Bench, arbiter: Runner, settings: Mapping[Side, Sequence[Setting]], expected: Values
) -> Investigation:
    graph, runs = bench.graph, UntouchedRuns(bench, settings)
    notes, nodes = runs.notes, [node for node in graph.operators if not is_random(graph, node)]
    traces, keeper = new_trace(bench), Keeper(bench, bench.budget.disk)
    keeper.pin(expected)
    isolation = Isolation(bench, traces)
    for window in windows(bench, nodes):
        trace(bench, window, traces, lead_in(bench, traces, window))
        _refuse_unknown_operators(bench, traces, window)
        has_failed = any(each.has_failed for each in traces.values())  # Only then does the untouched model matter.
        isolation.measure(window, runs.at_full_precision(traces).failures if has_failed else ())
        _hand_over(keeper, traces, isolation.own, window)
        if any(isolation.own[node].guilt for node in window):
            arbiter.start()
    untouched = runs.at_full_precision(traces)
    isolation.finish(untouched)
    if keeper.pictures:
        notes.append(
            f"Past the disk budget of {bench.budget.disk / 2**20:,.0f} MiB, {len(keeper.pictures)} tensors were "
            "judged and then kept only as statistics and a pooled picture. Raise --disk to keep them whole."
        )
    own = isolation.own | {node: _pinned(bench, node, untouched) for node in untouched.pinned}

    innocent = [node for node in nodes if own[node].differences and not own[node].guilt]
    may_fail = _failures_that_count(bench, untouched, traces, notes)
    bench.progress("Judging the untouched model", 0, 0)
    guilty = [each.guilt for each in own.values() if each.guilt]
    whole = untouched.judged(measure_noise=not guilty)
    explained: dict[Cut, Fault] = {}
    together: Judgement | None = whole
    if len(innocent) < len(nodes):
        quick_look = begin_quick_look(bench, innocent, untouched, traces)
        if guilty and not expected:  # What expected values show depends on the findings still to come.
            explained[guilty[0].cut] = explain(bench, arbiter, guilty[0], "unknown", experiment=True)
        together = quick_look()
    search = ContextSearch(bench, innocent, isolation.accumulated, spoilt=bool(guilty))
    search.search(together if together and not together.symptom else None, may_fail, isolation.wrong_in_trace)
    if len(search.groups) == MOST_GROUPS:
        notes.append(f"The search stopped after {MOST_GROUPS} faults that need context; there may be more.")
    guilty += search.groups
    guilty.sort(key=lambda judgement: judgement.cut.nodes[0].index)

    given = runs.judged_as_given(whole)
    expectation = None
    if expected:
        fed = [node for node in nodes if all(name in bench.values for name in node.outputs)]
        expectation = Expectation(bench, expected, None if untouched.failures else untouched.trial, fed)
        notes.append(f"{len(expectation.compared)} of {len(expected)} expected tensors were compared on both sides.")
    faults = _explain_all(bench, arbiter, guilty, expectation, explained)
    if expectation:
        faults += expectation.common_faults(arbiter, [node for judgement in guilty for node in judgement.cut.nodes])
    faults.sort(key=lambda fault: (fault.nodes or (fault.shows_at,))[0].index)  # type: ignore[union-attr]
    if not guilty and _needs_an_answer(whole, may_fail, own):
        faults.append(_unlocated(bench, whole))
    if given.symptom and given is not whole:
        blamed = (blame_setting(bench, given, side, settings[side]) for side in reversed(SIDES))
        if fault := next(filter(None, blamed), None) or (None if faults else _unlocated(bench, given)):
            faults.append(fault)
            notes.append("Each node's status is from a run at full precision, so that rounding cannot bury a fault.")
    return Investigation(given, traces, isolation.accumulated, own, faults, notes, keeper.pictures)


def _hand_over(keeper: Keeper, traces: Trace, own: Mapping[Node, Own], window: Sequence[Node]) -> None:
    for node in window:
        if own[node].guilt or not traces["baseline"].ran(node):  # The baseline could not compute the latter again.
            keeper.pin([*node.inputs, *node.outputs])
        views = [*(each.values for each in traces.values()), *own[node].values.values()]
        for name in node.outputs:
            keeper.add(name, (values[name] for values in views if name in values))
    keeper.tidy(window[-1])


def _refuse_unknown_operators(bench: Bench, traces: Trace, nodes: Sequence[Node]) -> None:
    for node in nodes:
        failures = [traces[side].failure(node) for side in SIDES]
        if all(failure and failure.is_unsupported for failure in failures) and not bench.graph.schema(node):
            name = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
            raise DebuggerError(
                f"Neither backend knows the operator {name}, of the node '{node.name}'. "
                "Choose backends that implement it, or export the model without it."
            )


def _pinned(bench: Bench, node: Node, untouched: Untouched) -> Own:
    """A random node's values cannot be compared, but it can still be why the untouched model fails."""
    if untouched.failures and bench.can_feed(node):
        judgement = judge(bench, bench.trial(Cut.exposing_all(bench.graph, [node])))
        if judgement.symptom and judgement.symptom.failure:
            return Own(guilt=judgement)
        if judgement.failures:
            return not_run(judgement.failures)
    return Own(unchecked="it is random, so both sides were fed the same draw")


def _failures_that_count(bench: Bench, untouched: Untouched, traces: Trace, notes: list[str]) -> set[tuple[Side, str]]:
    """Return the sides and kinds of failure that a group of nodes may be blamed for."""
    counted = set(CRASHES)
    for side, failure in untouched.failures.items():
        if failure.kind == "hang" and traces[side].seconds > untouched.runs[-1][side].seconds / 2:
            notes.append(f"The {side} is slow, not hung: its parts took {traces[side].seconds:.3g} s. Raise --timeout.")
        elif failure.kind != "declined":
            counted |= {(side, "error"), (side, "hang")}
    return counted


def _explain_all(
    bench: Bench,
    arbiter: Runner,
    guilty: list[Judgement],
    expectation: Expectation | None,
    explained: Mapping[Cut, Fault],
) -> list[Fault]:
    faults: list[Fault] = []
    for done, judgement in enumerate(guilty):
        bench.progress("Explaining the findings", done, len(guilty))
        others = [node for each in guilty if each is not judgement for node in each.cut.nodes]
        known = expectation.wrong_side(judgement.cut.nodes, others) if expectation else "unknown"
        fault = explained.get(judgement.cut)
        faults.append(fault or explain(bench, arbiter, judgement, known, experiment=done < _MOST_EXPLAINED))
    # A backend that computes in a narrower float does so in node after node, but that is one fault.
    lossy = [fault for fault in faults if fault.finding.kind == "precision" and fault.clause]
    if len(lossy) < 2:
        return faults
    first = next((fault for fault in lossy if "overflows" in fault.clause), lossy[0])
    nodes = tuple(dict.fromkeys(node for fault in (first, *lossy) for node in fault.nodes))
    cause = f"{first.finding.cause.removesuffix('.')}, at {first.nodes[0].label}; {len(lossy) - 1} more lose precision."
    finding = replace(first.finding, nodes=tuple(node.name for node in nodes), cause=cause)
    merged = replace(first, finding=finding, nodes=nodes, shows_at=lossy[0].shows_at)
    return [merged, *(fault for fault in faults if not any(fault is each for each in lossy))]


def _needs_an_answer(whole: Judgement, may_fail: set[tuple[Side, str]], own: Mapping[Node, Own]) -> bool:
    """Whether the untouched model failed, for another reason than a node that a side does not support."""
    symptom = whole.symptom
    if symptom is None or symptom.failure is None:
        return symptom is not None
    unsupported = any(each.unsupported for each in own.values())
    return (symptom.sides[0], symptom.kind) in may_fail and not (unsupported and symptom.kind == "error")


def _unlocated(bench: Bench, whole: Judgement) -> Fault:
    assert whole.symptom is not None
    failure, sides = whole.symptom.failure, list(whole.symptom.sides)
    seen = f"the {sides[0]} fails ({failure.brief})" if failure else f"in '{whole.worst}', {observation(whole)}"
    cause = f"The untouched model diverges, but no part of it does when cut out: {seen}."
    blamed = "unknown" if whole.symptom.kind == "error" else as_wrong_side(sides)
    finding = replace(plain_finding(bench, whole), nodes=(), needs_context=True, wrong_side=blamed, cause=cause)
    return Fault(finding, values=evidence(whole))
