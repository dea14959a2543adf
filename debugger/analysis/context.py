"""Find the faults that no node shows alone: those of a fusion, or of a node that needs its neighbours."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np

from ..model.cut import Cut
from ..model.graph import Graph, Node
from ..runs.results import SIDES, Difference, Side
from .bench import Bench
from .judge import Judgement, judge
from .minimise import shortest_span, without_spares
from .parallel import begin
from .trace import Trace
from .untouched import Untouched

Cutter = Callable[[Graph, Sequence[Node]], Cut]
Failures = Collection[tuple[Side, str]]
"""Sides, each with a kind of failure."""

# A window that raises where the whole did not only shows what a runtime makes of being cut. A crash always counts.
CRASHES: Failures = [(side, "crash") for side in SIDES]
MOST_GROUPS = 24
_VISIBLE_SHARE = 1e-2  # An output that is off by more, and is excused as noise, may hide a fault.
_SURPRISE = 8
_WINDOW = 32
_MOST_READERS = 8
_MOST_LEADS = 8


class ContextSearch:
    """Searches the innocent nodes, fed the baseline's values wherever a culprit was cut out."""

    def __init__(self, bench: Bench, nodes: Sequence[Node], traced: Mapping[str, Difference], *, spoilt: bool) -> None:
        """The workers may be `spoilt` once they have run a culprit. The search then starts fresh ones."""
        self._bench, self._nodes, self._traced = bench, list(nodes), traced
        self._spoilt = spoilt
        self._innocent = set(nodes)
        self._tries = 0
        self.groups: list[Judgement] = []

    def search(self, passed: Judgement | None, may_fail: Failures, leads: Sequence[Node]) -> None:
        """`passed` shows that all the nodes pass together, if that is known. `leads` went wrong in the trace.

        `may_fail` has the failures that count for all the nodes together. Others come from the cutting itself.
        """
        whole = passed or self._exhaust(self._nodes, Cut.of, may_fail)
        for node in [node for node in leads if node in self._innocent][:_MOST_LEADS]:
            self._exhaust(self._bench.graph.ancestors(node.outputs, self._nodes)[-_WINDOW:], Cut.exposing_all)
        if whole and not whole.failures and all(each.kind == "identical" for each in whole.differences.values()):
            return
        windows = list(_quantised_groups(self._bench.graph, self._nodes))
        if whole is None or _may_hide_a_fault(whole, self._traced):
            windows += _windows(self._bench.graph, self._nodes)
        for done, window in enumerate(windows):
            self._bench.progress("Comparing short windows of the graph", done, len(windows))
            self._exhaust(window, Cut.of)

    def _exhaust(self, nodes: Sequence[Node], cutter: Cutter, may_fail: Failures = CRASHES) -> Judgement | None:
        """Cut failing groups out of these nodes until the rest passes, and return the rest's judgement."""
        while len(self.groups) < MOST_GROUPS:
            if not (nodes := [node for node in nodes if node in self._innocent]):
                break
            if self._spoilt:
                self._bench.restart()
                self._spoilt = False
            judgement = self._judge(cutter(self._bench.graph, nodes), attempts=2)
            symptom = judgement.symptom
            if symptom is None or (symptom.failure and (symptom.sides[0], symptom.kind) not in may_fail):
                return judgement
            group = self._smallest(nodes, cutter, judgement)
            self.groups.append(group)
            self._innocent -= set(group.cut.nodes)
            self._spoilt = True
        return None

    def _smallest(self, nodes: Sequence[Node], cutter: Cutter, smallest: Judgement) -> Judgement:
        symptom = smallest.symptom
        assert symptom is not None
        attempts = 4 if symptom.kind == "nondeterministic" else 2

        passed: set[Cut] = set()

        def fails(part: Sequence[Node], *cutters: Cutter) -> bool:
            nonlocal smallest
            self._bench.progress("Searching for the smallest group that fails", self._tries, 0)
            for cut in (make(self._bench.graph, part) for make in cutters):
                if cut == smallest.cut:
                    return True
                if cut not in passed and symptom.resembles((judgement := self._judge(cut, attempts)).symptom):
                    smallest = judgement  # The search only ever goes on from a part that fails.
                    return True
                passed.add(cut)
            return False

        span = shortest_span(nodes, lambda part: fails(part, cutter))
        # Dropping one reader of a tensor would expose that tensor, and may hide the fault.
        without_spares(span, lambda part: fails(part, Cut.exposing_ends, cutter))
        return smallest

    def _judge(self, cut: Cut, attempts: int) -> Judgement:
        self._tries += 1
        return judge(self._bench, self._bench.trial(cut), attempts=attempts)


def begin_quick_look(
    bench: Bench, nodes: Sequence[Node], untouched: Untouched, traces: Trace
) -> Callable[[], Judgement | None]:
    """Judge the nodes together in one run with few shapes, if neither side was seen to vary or to fuse.

    The bench's workers are free again when this returns. The result waits for any others.
    """
    last = untouched.bench  # Its workers already have the memory for a whole model.
    if not (nodes and last.takes_any_shape and untouched.is_reproduced_by(traces)):
        return lambda: None
    trial = last.trial(Cut.of(last.graph, nodes), quick=True)
    late = [side for side in SIDES if last.backends[side] is not bench.backends[side]]
    outcomes = begin(lambda side: last.run(trial, side), SIDES, late)

    def finish() -> Judgement | None:
        judgement = judge(last, trial, done=[outcomes()], measure_noise=False)
        return None if judgement.failures else judgement

    return finish


def _may_hide_a_fault(whole: Judgement, traced: Mapping[str, Difference]) -> bool:
    """Whether noise excused an output that is far off, or much further off than with every tensor exposed."""
    for name, difference in whole.differences.items():
        allowance = whole.allowances[name]
        surprising = name in traced and difference.relative > _SURPRISE * traced[name].relative
        if allowance.unstable or difference.relative > _VISIBLE_SHARE or (surprising and np.any(allowance.noise)):
            return True
    return bool(whole.failures)


def _windows(graph: Graph, nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Yield overlapping windows, each with its nodes' readers, so that every tensor is hidden inside one of them."""
    for start in range(0, max(len(nodes) - _WINDOW // 2, 1), _WINDOW // 2):
        window = nodes[start : start + _WINDOW]
        readers = [graph.consumers.get(name, []) for node in window for name in node.outputs]
        close = [reader for group in readers if len(group) <= _MOST_READERS for reader in group]
        yield sorted({*window, *close}, key=lambda node: node.index)


def _quantised_groups(graph: Graph, nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Yield each DequantizeLinear, operator, QuantizeLinear group: only together do they run an integer kernel."""
    for quantiser in (node for node in nodes if node.op_type == "QuantizeLinear"):
        middle = [graph.producer[name] for name in quantiser.inputs[:1] if name in graph.producer]
        if middle and middle[0].op_type in ("Relu", "Clip") and middle[0].inputs[0] in graph.producer:
            middle.insert(0, graph.producer[middle[0].inputs[0]])
        sources = {graph.producer[name] for node in middle for name in node.inputs if name in graph.producer}
        if dequantisers := [node for node in sources if node.op_type == "DequantizeLinear"]:
            yield sorted({*dequantisers, *middle, quantiser}, key=lambda node: node.index)
