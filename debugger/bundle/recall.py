"""Make a stored finding fail again, in the fewest nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..analysis.bench import Bench, Runner, Trial
from ..analysis.context import Cutter
from ..analysis.expected import Replay
from ..analysis.judge import Judgement
from ..analysis.minimise import shortest_span, without_spares
from ..analysis.operators import is_random
from ..analysis.trace import trace
from ..errors import DebuggerError
from ..model.cut import Cut
from ..model.graph import Graph, Node, load_graph
from ..model.inputs import make_feed
from ..model.options import InputOptions
from ..model.weights import write_weights
from ..request import Progress
from ..runs.results import SIDES
from ..runs.store import Run
from ..setting_up import make_bench
from .deadline import Deadline
from .rig import Evidence, Rig
from .specimen import Specimen

_CUTTERS: tuple[Cutter, ...] = (Cut.exposing_ends, Cut.of, Cut.exposing_all)
_DIFFERING = {"values", "shape", "precision"}


@dataclass(frozen=True)
class Recall:
    run: Run
    index: int
    bench: Bench
    written: set[str] = field(default_factory=set)
    """The weights that the workspace holds. Most findings need few of a model's."""

    @classmethod
    def of(cls, run: Run, index: int, rig: Rig, progress: Progress) -> "Recall":
        graph = load_graph(run.model_path)
        feed = make_feed(graph, InputOptions({name: run.tensor(name, "baseline") for name in graph.inputs}))
        return cls(run, index, make_bench(graph, feed, rig.workspace, rig.backends, progress))

    def fewest_nodes(self, rigs: Sequence[Rig], arbiter: Runner, deadline: Deadline) -> tuple[Rig, Evidence]:
        """Return the first rig that the finding shows on, and a specimen. Raises DebuggerError if there is none."""
        for rig, nodes, cutter in self._attempts(rigs, arbiter):
            self._compute([name for node in nodes for name in (*node.inputs, *node.outputs)])
            for recall, freeze in self._ways_to_declare(rig):
                for trial in recall._promising(rig, recall._trial(nodes, cutter, freeze), cutter, deadline):
                    if evidence := self._examined(rig, trial):
                        return rig, evidence
        result = self.run.result
        if (finding := result.findings[self.index]).needs_context and not finding.nodes:
            raise DebuggerError(
                "The fault shows only in the model's own file, and not in the same graph written anew, so it cannot be "
                "shrunk and no bundle was written. Report it with that file."
            )
        raise DebuggerError(
            f"The finding does not show again with {result.candidate.spec} against {result.baseline.spec}, so no "
            "bundle was written. Bundle it on the machine, and in the environment, where the model was compared; "
            "if a backend has changed since, compare again."
        )

    def _attempts(self, rigs: Sequence[Rig], arbiter: Runner) -> Iterator[tuple[Rig, Sequence[Node], Cutter]]:
        """Yield the finding's own nodes, then ever more around them. Other findings' culprits stay out."""
        graph, findings = self.bench.graph, self.run.result.findings
        finding = findings[self.index]
        own = [node for node in graph.operators if node.name in finding.nodes]
        foreign = {name for other in findings for name in other.nodes} - set(finding.nodes)
        rest = [node for node in graph.operators if node.name not in foreign and not is_random(graph, node)]
        tensors = [finding.tensor] if finding.tensor else []
        upstream = graph.ancestors(tensors, rest)
        if tensors and (expected := self.run.tensor(tensors[0], "expected", self.index)) is not None:
            if len(own) == 1:
                yield replace(rigs[0], truth=("arbiter", arbiter)), own, Cut.exposing_ends
            replay = replace(rigs[0], truth=("expected", Replay(self.bench.workspace.put({tensors[0]: expected}))))
            onwards = graph.descendants(name for node in own for name in node.outputs)
            for nodes in (
                graph.ancestors(tensors, [node for node in rest if node in own or node in onwards]),
                upstream,
            ):
                yield replay, nodes, lambda graph, nodes: Cut.of(graph, nodes, tensors)
            return
        for nodes in filter(None, (own, upstream, rest)):
            cutters = {cutter(graph, nodes): cutter for cutter in (*_CUTTERS, _exposing_outputs)}
            yield from ((rig, nodes, cutter) for rig in rigs for cutter in cutters.values())

    def _ways_to_declare(self, rig: Rig) -> Iterator[tuple["Recall", bool]]:
        """Few faults need every static dimension, which is slow to infer, or axes and shapes frozen as constants."""
        if not any(backend.traits.needs_shapes for backend in rig.backends.values()):
            yield replace(self, bench=replace(self.bench, thorough_types=None)), False
        yield from ((self, False), (self, True))

    def _compute(self, names: Sequence[str]) -> None:
        """Give the bench these tensors: from the run, or else computed again."""
        bench, graph = self.bench, self.bench.graph
        wanted = set(names)
        missing: list[Node] = []
        for node in reversed(graph.operators):
            if needed := [name for name in node.outputs if name in wanted and name not in bench.values]:
                stored = {name: value for name in needed if (value := self.run.tensor(name, "baseline")) is not None}
                bench.values.update(bench.workspace.put(stored))
                if len(stored) < len(needed):
                    missing.insert(0, node)
                    wanted.update(node.inputs)
        weights = (wanted & graph.weights.keys()) - self.written
        write_weights((graph.weights[name] for name in weights), bench.workspace.folder)
        self.written.update(weights)
        # The candidate's values stand in where the baseline has none, as they did in the run.
        for side in SIDES:
            stored = {name: self.run.tensor(name, side) for name in wanted if name not in bench.values}
            bench.values.update(bench.workspace.put({name: each for name, each in stored.items() if each is not None}))
            missing = [node for node in missing if wanted.intersection(node.outputs) - bench.values.keys()]
            trace(replace(bench, backends={side: bench.backends[side]}), missing)

    def _trial(self, nodes: Sequence[Node], cutter: Cutter, freeze: bool) -> Trial | None:
        cut = cutter(self.bench.graph, nodes)
        if not cut.nodes or not cut.outputs or any(name not in self.bench.values for name in cut.inputs):
            return None
        return self.bench.trial(cut, freeze=freeze)

    def _promising(self, rig: Rig, trial: Trial | None, cutter: Cutter, deadline: Deadline) -> list[Trial]:
        """Return the trials that are worth making a specimen of, the smallest first."""
        if trial is None:
            return []
        if len(trial.cut.nodes) == 1:
            return [trial]
        first = rig.judge(self.bench, trial)
        return [self._smallest(rig, first, cutter, deadline).trial, trial] if self._is_the_finding(first) else []

    def _examined(self, rig: Rig, trial: Trial) -> Evidence | None:
        """Most faults survive tidying, so that goes first: each look at tensors of full size is dear."""
        specimen, values = Specimen.of(self.bench, trial), self.bench.values
        tidied = specimen.tidied({name: values[name].load() for name in trial.cut.outputs if name in values})
        looks = map(rig.examine, (tidied, specimen) if tidied.model != specimen.model else (specimen,))
        return next((evidence for evidence in looks if self._is_the_finding(evidence.judgement)), None)

    def _is_the_finding(self, judgement: Judgement) -> bool:
        finding, symptom = self.run.result.findings[self.index], judgement.symptom
        if symptom is None or symptom.failure is None:
            return symptom is not None and (symptom.kind == finding.kind or {symptom.kind, finding.kind} <= _DIFFERING)
        stored = replace(symptom, kind=finding.kind, failure=replace(symptom.failure, message=finding.message))
        return stored.resembles(symptom)

    def _smallest(self, rig: Rig, first: Judgement, cutter: Cutter, deadline: Deadline) -> Judgement:
        # Cutting the front off feeds a replay's nodes wrong values, which proves nothing about them.
        if rig.is_replay or first.symptom is None:
            return first
        symptom, failing = first.symptom, {first.cut.nodes: first}

        def fails(nodes: Sequence[Node]) -> bool:
            for make in dict.fromkeys((Cut.exposing_ends, cutter)):
                if tuple(nodes) not in failing and deadline.allows("Dropping nodes"):
                    trial = self._trial(nodes, make, first.trial.frozen)
                    if trial and symptom.resembles((judgement := rig.judge(self.bench, trial)).symptom):
                        failing[tuple(nodes)] = judgement
            return tuple(nodes) in failing

        return failing[tuple(without_spares(shortest_span(first.cut.nodes, fails), fails))]


def _exposing_outputs(graph: Graph, nodes: Sequence[Node]) -> Cut:
    """Expose what the untouched model does."""
    return Cut.of(graph, nodes, [name for node in nodes for name in node.outputs if name in graph.outputs])
