"""Hold both sides against trusted values, from PyTorch for instance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..backends.backend import Traits
from ..backends.outcome import Outcome
from ..model.cut import Cut
from ..model.graph import Node
from ..runs.results import SIDES, Side, WrongSide
from ..runs.store import Source
from ..runs.tensors import Values
from .bench import Bench, Runner, Trial
from .explain import Fault, observation, plain_finding
from .judge import Judgement, beyond, judge
from .precision import first_overflow
from .sides import arbitrate, as_wrong_side

_MOST_ARBITRATED = 500


@dataclass(frozen=True)
class Replay:
    """Answers every run with the expected values, so that they are judged as a backend's would be."""

    values: Values
    traits = Traits("the expected values", False, False, False, ())

    def start(self) -> None: ...

    def restart(self) -> None: ...

    def run(self, model: Path, feeds: Values, outputs: Sequence[str], **options: Any) -> Outcome:
        return Outcome({name: self.values[name] for name in outputs})


class Expectation:
    """Which of the expected tensors each side misses."""

    def __init__(self, bench: Bench, expected: Values, untouched: Trial | None, nodes: Sequence[Node]) -> None:
        """`nodes` are those that a cut may hold."""
        self._bench, self._expected = bench, expected
        self._judged: dict[Side, dict[str, Judgement]] = {side: {} for side in SIDES}
        graph = bench.graph
        made = {name for node in nodes for name in node.outputs}
        # The model's outputs come from the untouched model: exposing the others may hide a fault.
        outputs = tuple(name for name in graph.outputs if name in expected) if untouched else ()
        trials = [replace(untouched, cut=replace(untouched.cut, outputs=outputs))] if untouched and outputs else []
        if inner := [name for name in expected if name in made and name not in outputs]:
            trials.append(bench.trial(Cut.of(graph, graph.ancestors(inner, nodes), inner)))
        for side in SIDES:
            for trial in trials:
                bench.progress("Comparing with the expected values", 0, 0)
                judgement = judge(bench.between(bench.backends[side], Replay(expected)), trial, any_dtype=True)
                self._judged[side] |= dict.fromkeys(judgement.differences, judgement)
        self.compared = [name for name in expected if all(name in self._judged[side] for side in SIDES)]
        self._missed = {
            side: {name for name in self.compared if name in beyond(self._judged[side][name].differences)}
            for side in SIDES
        }

    def wrong_side(self, nodes: Sequence[Node], others: Sequence[Node]) -> WrongSide:
        """Return the side that misses what these nodes lead to. `others` are the culprits of other findings."""
        reached = self._downstream(nodes) - self._downstream(others)
        sides = [side for side in SIDES if reached & self._missed[side]]
        if len(sides) < 2:
            return as_wrong_side(sides)
        # Both may miss for a common fault elsewhere, unless the nodes are all that the tensor could have gone wrong in.
        direct = [name for node in nodes for name in node.outputs if name in reached and name in self.compared]
        if direct and all(set(self._suspects(name)) <= set(nodes) for name in direct):
            return as_wrong_side([side for side in SIDES if self._missed[side].intersection(direct)])
        return "unknown"

    def common_faults(self, arbiter: Runner, culprits: Sequence[Node]) -> list[Fault]:
        """Return a fault for each first tensor that both sides miss, apart from those that a culprit explains."""
        graph, faults = self._bench.graph, []
        explained = self._downstream(culprits)
        missed = self._missed["baseline"] & self._missed["candidate"] & graph.producer.keys()
        for name in sorted(missed, key=lambda name: graph.producer[name].index):
            if name not in explained:
                faults.append(self._common_fault(arbiter, name))
                explained |= self._downstream([*faults[-1].nodes, graph.producer[name]])
        return faults

    def _common_fault(self, arbiter: Runner, name: str) -> Fault:
        bench, whole = self._bench, self._judged["baseline"][name]
        judgement = replace(whole, differences={name: whole.differences[name]})
        suspects = self._suspects(name)
        finding = replace(plain_finding(bench, judgement), wrong_side="both")
        finding = replace(finding, kind="shape" if whole.differences[name].kind == "shape" else "values")
        opening = f"Both sides are wrong: they agree with each other, but not with the expected '{name}'"
        seen = observation(judgement).replace("the output is", "it should be")
        if culprit := first_overflow(bench, suspects):
            finding = replace(finding, kind="precision", cause=f"{opening}, after {culprit.label} overflows float16.")
        elif culprit := (suspects[0] if len(suspects) == 1 else self._first_against_arbiter(arbiter, suspects)):
            finding = replace(finding, cause=f"{opening} ({seen}).")
        else:
            hint = f"any of the {len(suspects)} nodes that lead to it may be why, so expect some of their outputs too"
            finding = replace(finding, cause=f"{opening} ({seen}); {hint}.")
        named = [culprit] if culprit else suspects
        finding = replace(finding, nodes=tuple(node.name for node in named), needs_context=len(named) > 1)
        values: dict[Source, Values] = {"expected": {name: self._expected[name]}}
        for side in SIDES:
            values[side] = {name: self._judged[side][name].outcomes["baseline"].values[name]}
        return Fault(finding, (culprit,) if culprit else (), culprit or bench.graph.producer[name], values)

    def _first_against_arbiter(self, arbiter: Runner, suspects: Sequence[Node]) -> Node | None:
        bench = self._bench
        for done, node in enumerate(suspects[:_MOST_ARBITRATED]):
            bench.progress("Checking nodes against the arbiter", done, len(suspects))
            trial = bench.trial(Cut.exposing_all(bench.graph, [node]))
            traced = Outcome({name: bench.values[name] for name in node.outputs})  # Only its dtypes are read.
            truth = arbitrate(bench, arbiter, Judgement(trial, dict.fromkeys(SIDES, traced)))
            if truth and judge(bench.between(bench.backends["baseline"], Replay(truth)), trial).symptom:
                return node
        return None

    def _suspects(self, name: str) -> list[Node]:
        """Return the nodes between this tensor and the nearest ones that are known to be right."""
        right = set(self.compared) - self._missed["baseline"] - self._missed["candidate"]
        unproven = [node for node in self._bench.graph.operators if not right.issuperset(node.outputs)]
        return self._bench.graph.ancestors([name], unproven)

    def _downstream(self, nodes: Sequence[Node]) -> set[str]:
        outputs = {name for node in nodes for name in node.outputs}
        return outputs | {name for node in self._bench.graph.descendants(outputs) for name in node.outputs}
