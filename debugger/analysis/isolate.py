"""Give each node the same inputs on both sides, to measure its own difference."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np

from ..backends.outcome import Failure, Outcome
from ..model.cut import Cut
from ..model.graph import Node
from ..runs.results import SIDES, Difference, Side
from ..runs.tensors import Values
from .bench import Bench
from .difference import IDENTICAL, UNITS, Allowance
from .judge import Judgement, Outcomes, beyond, compare_values, is_repeated, judge, run_again
from .noise import plain_allowances
from .operators import is_exact
from .parallel import at_once
from .trace import STAGE, Trace, keep_one_copy
from .untouched import Untouched

_THREADS, _THREADED_FROM_BYTES = 2, 2**19
_NARROW = (np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16))
_ATTEMPTS = 4  # A node that was seen to go wrong once may do so only now and then.


@dataclass(frozen=True)
class Own:
    """What one node does when both sides are fed the same values."""

    differences: dict[str, Difference] = field(default_factory=dict)
    values: dict[Side, Values] = field(default_factory=dict)
    guilt: Judgement | None = None
    unchecked: str = ""
    """Why the node does not count as checked. One that fell back has differences all the same."""
    unsupported: bool = False


class Isolation:
    """Measures each node as cheaply as is sound: from the trace, else in a batch of unconnected nodes, else alone."""

    def __init__(self, bench: Bench, trace: Trace) -> None:
        self._bench, self._trace = bench, trace
        self._failed_untouched: Collection[Side] = ()
        self._confirmed_operators: set[str] = set()
        self._convicted_quickly: set[Node] = set()
        self._suspects: list[Node] = []
        self._plain: dict[Node, dict[str, Allowance]] = {}
        self.accumulated: dict[str, Difference] = {}
        self.own: dict[Node, Own] = {}
        self.wrong_in_trace: list[Node] = []
        """Nodes whose traced outputs differ although their traced inputs do not."""

    def measure(self, nodes: Sequence[Node], failed_untouched: Collection[Side]) -> None:
        """Measure the next nodes, which must have been traced."""
        self._failed_untouched = failed_untouched
        ran = [node for node in nodes if all(self._trace[side].ran(node) for side in SIDES)]
        traced = self._compare(ran, self._traced_outcomes, carrying=True)
        self._suspects = []
        unsettled = [node for node in nodes if not self._settle_from_trace(node, traced.get(node, {}))]
        for batch in _batches(self._bench, unsettled):
            self._run_batch(batch)
        for node in sorted(self._suspects, key=lambda node: node.index):
            self._bench.progress(STAGE, len(self.own), len(self._bench.graph.operators))
            self._run_alone(node, trusting_trace=self._goes_wrong_in_trace(node))

    def finish(self, untouched: Untouched) -> None:
        """Judge again what rests on the trace, unless that has the bits of a first run with the model's own shapes."""
        if self._convicted_quickly and not (untouched.sides_differ and untouched.is_reproduced_by(self._trace)):
            for node in sorted(self._convicted_quickly, key=lambda node: node.index):
                self._run_alone(node, trusting_trace=False)

    def _settle_from_trace(self, node: Node, differences: dict[str, Difference]) -> bool:
        traces = self._trace
        failures = {side: failure for side in SIDES if (failure := traces[side].failure(node))}
        if not self._bench.can_feed(node) or not all(node in traces[side].outcomes for side in SIDES):
            self.own[node] = Own(unchecked="neither side could compute its inputs")
        elif any(failure.is_unsupported for failure in failures.values()):
            self.own[node] = not_run(failures)
        elif failures:
            self._suspects.append(node)
        else:
            outcomes = self._traced_outcomes(node)
            same_inputs = all(map(self._same_on_both_sides, node.inputs))
            if same_inputs and is_exact(node) and any(each.kind != "identical" for each in differences.values()):
                differences = compare_values(
                    outcomes["baseline"].values, outcomes["candidate"].values, self._allowances(node)
                )
            self.accumulated |= differences
            keep_one_copy(traces, node, [name for name, each in differences.items() if each.kind == "identical"])
            if not same_inputs:
                return False
            if beyond(differences):
                self.wrong_in_trace.append(node)
            return self._settle(node, outcomes, differences)
        return True

    def _traced_outcomes(self, node: Node) -> dict[Side, Outcome]:
        return {side: self._trace[side].outcomes[node] for side in SIDES}

    def _same_on_both_sides(self, name: str) -> bool:
        if name in self.accumulated:
            return self.accumulated[name].kind == "identical"
        return self._trace["baseline"].values.get(name) == self._trace["candidate"].values.get(name)

    def _run_batch(self, nodes: Sequence[Node]) -> None:
        bench = self._bench
        # The baseline's trace was fed these very values. Only 16-bit nodes differ there, by float32 kept between them.
        narrow = any(bench.dtype(name) in _NARROW for node in nodes for name in (*node.inputs, *node.outputs))
        trial = bench.trial(Cut.exposing_all(bench.graph, nodes), quick=True)
        batch = bench.run_on(trial, SIDES if narrow else ["candidate"])
        failed = any(outcome.failure for outcome in batch.values())
        if failed and len(nodes) == 1:
            self._suspects += nodes
            return
        if failed:
            self._run_batch(nodes[: len(nodes) // 2])
            self._run_batch(nodes[len(nodes) // 2 :])
            return

        def outcomes(node: Node) -> dict[Side, Outcome]:
            return {"baseline": self._trace["baseline"].outcomes[node], **batch}

        measured = self._compare(nodes, outcomes)
        self._suspects += [node for node in nodes if not self._settle(node, outcomes(node), measured[node])]

    def _run_alone(self, node: Node, *, trusting_trace: bool) -> None:
        """A fault that the trace shows too is hardly due to missing shapes or a spoilt worker; `finish` checks that."""
        bench, cut = self._bench, Cut.exposing_all(self._bench.graph, [node])
        quick = trusting_trace and bench.thorough_types is not None
        judgement = judge(bench, bench.trial(cut, quick=quick), attempts=_ATTEMPTS)
        if judgement.trial.quick and (judgement.failures or not judgement.symptom):
            judgement = judge(bench, bench.trial(cut), attempts=_ATTEMPTS)
        if self._fails_only_when_cut_out(node, judgement):  # Some runtimes need axes or shapes to be constant.
            judgement = judge(bench, bench.trial(cut, freeze=True), attempts=_ATTEMPTS)
        unconfirmed = trusting_trace and self._is_first_fault_of_trace(node, judgement)
        if judgement.symptom and judgement.symptom.kind not in ("crash", "hang") and not unconfirmed:
            judgement = self._confirm(node, judgement)
        if judgement.symptom and (unconfirmed or judgement.trial.quick):
            self._convicted_quickly.add(node)
        if self._fails_only_when_cut_out(node, judgement) or (judgement.failures and not judgement.symptom):
            self.own[node] = not_run(judgement.failures)
            return
        self._record(node, judgement.outcomes, judgement.differences, judgement.allowances, alone=True)
        if judgement.symptom:
            self.own[node] = replace(self.own[node], guilt=judgement)
            del bench.own_units[node]

    def _goes_wrong_in_trace(self, node: Node) -> bool:
        wrong = beyond({name: each for name in (*node.inputs, *node.outputs) if (each := self.accumulated.get(name))})
        return bool(wrong) and set(wrong).isdisjoint(node.inputs)

    def _is_first_fault_of_trace(self, node: Node, judgement: Judgement) -> bool:
        is_first = self.wrong_in_trace[:1] == [node] and not any(own.guilt for own in self.own.values())
        return is_first and _stands(judgement, self._traced_outcomes(node))

    def _confirm(self, node: Node, judgement: Judgement) -> Judgement:
        """Judge again in fresh workers, once for each operator: an earlier fault may have spoilt these."""
        if node.op_type in self._confirmed_operators:
            return judgement
        self._bench.restart()
        fresh = run_again(self._bench, judgement.trial, judgement.outcomes)
        if not _stands(judgement, fresh):
            judgement = judge(self._bench, judgement.trial, attempts=_ATTEMPTS, done=[fresh])
        if judgement.symptom:
            self._confirmed_operators.add(node.op_type)
        return judgement

    def _fails_only_when_cut_out(self, node: Node, judgement: Judgement) -> bool:
        return any(
            failure.kind == "error" and (self._trace[side].ran(node) or side not in self._failed_untouched)
            for side, failure in judgement.failures.items()
        )

    def _allowances(self, node: Node) -> dict[str, Allowance]:
        if node not in self._plain:
            self._plain[node] = plain_allowances(self._bench, Cut.exposing_all(self._bench.graph, [node]))
        return self._plain[node]

    def _compare(
        self, nodes: Sequence[Node], outcomes: Callable[[Node], Mapping[Side, Outcome]], *, carrying: bool = False
    ) -> dict[Node, dict[str, Difference]]:
        """With `carrying`, an exact node may pass its inputs' rounding on."""

        def compare_one(node: Node) -> dict[str, Difference]:
            baseline, candidate = (outcomes(node)[side].values for side in SIDES)
            if all(baseline[name].is_known_to_equal(candidate[name]) for name in node.outputs):
                return dict.fromkeys(node.outputs, IDENTICAL)
            allowances = self._allowances(node)
            if carrying and is_exact(node):
                allowances = {name: replace(each, exact=False) for name, each in allowances.items()}
            return compare_values(baseline, candidate, allowances)

        # Threads help only where NumPy has enough to do without the interpreter.
        large = [node for node in nodes if self._bench.values[node.outputs[0]].size_in_bytes >= _THREADED_FROM_BYTES]
        done = at_once(compare_one, large, most=_THREADS)
        return {node: done[node] if node in done else compare_one(node) for node in nodes}

    def _settle(self, node: Node, outcomes: Mapping[Side, Outcome], differences: dict[str, Difference]) -> bool:
        if beyond(differences) or not all(_placement_is_known(node, outcome) for outcome in outcomes.values()):
            return False
        differs = any(each.kind != "identical" for each in differences.values())
        self._record(node, outcomes, differences, self._allowances(node) if differs else {}, alone=False)
        return True

    def _record(
        self,
        node: Node,
        outcomes: Mapping[Side, Outcome],
        differences: dict[str, Difference],
        allowances: Mapping[str, Allowance],
        *,
        alone: bool,
    ) -> None:
        values = {
            side: {name: outcome.values[name] for name in node.outputs}
            for side, outcome in outcomes.items()
            if not outcome.failure
        }
        fallbacks = (
            _fallback(side, node, self._trace[side].outcomes[node], alone=False)
            or _fallback(side, node, outcomes[side], alone=alone)
            for side in reversed(SIDES)
        )
        self.own[node] = Own(differences, values, unchecked=next(filter(None, fallbacks), ""))
        if differences and any(allowance.tolerance or allowance.slack for allowance in allowances.values()):
            strict = {name: replace(allowance, tolerance=0, slack=0) for name, allowance in allowances.items()}
            differences = compare_values(values["baseline"], values["candidate"], strict)
        scores = [
            differences[name].score
            for name, each in allowances.items()
            if differences and not (each.exact or each.step)
        ]
        self._bench.own_units[node] = UNITS * max(scores, default=0)


def _stands(judgement: Judgement, again: Outcomes) -> bool:
    """One more run cannot show that a side fails or varies in the same way."""
    return judgement.symptom is not None and not judgement.symptom.sides and is_repeated(judgement, again)


def _batches(bench: Bench, nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Group the nodes so that none shares a batch with a producer of its inputs. No tensor needs another name."""
    colours: dict[Node, int] = {}
    for node in nodes:
        taken = {colours.get(bench.graph.producer[name]) for name in node.inputs if name in bench.graph.producer}
        colours[node] = min(set(range(len(taken) + 1)) - taken)
    for colour in sorted(set(colours.values())):
        yield [node for node in nodes if colours[node] == colour]


def _placement_is_known(node: Node, outcome: Outcome) -> bool:
    """A node that was fused or folded is not listed, and the nodes of a body are listed by their own names."""
    if outcome.placement is None or node.name in outcome.fallbacks:
        return True
    return node.name in outcome.ran_itself and not (node.has_body and outcome.fallbacks)


def _fallback(side: Side, node: Node, outcome: Outcome, *, alone: bool) -> str:
    if outcome.placement is None:
        return ""
    place = next(iter(outcome.fallbacks.values()), None) if alone else outcome.fallbacks.get(node.name)
    if place:
        return f"the {side} fell back to {place}"
    return f"the {side} folded it away on the CPU" if alone and not outcome.ran_itself else ""


def not_run(failures: Mapping[Side, Failure]) -> Own:
    reason = "; ".join(
        f"the {side} {'does not support it' if failure.is_unsupported else 'cannot run it alone'}: {failure.brief}"
        for side, failure in failures.items()
    )
    return Own(unchecked=reason, unsupported=any(failure.is_unsupported for failure in failures.values()))
