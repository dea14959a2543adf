"""The one test of a remedy: write a `run.py` for the deployment, run it in a worker, and judge what it returns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..comparison.alignment import Block, Region
from ..comparison.side import Runner
from ..comparison.translation import inward, outward
from ..comparison.trial_model import copy_weights
from ..comparison.true_float16 import may_hide_float16
from ..errors import DebuggerError
from ..runtimes.outcome import Failure, Outcome
from ..runtimes.script import ScriptSpec
from ..tensors.workspace import Values
from ..text import percent
from .deployment import Deployment, Part
from .interface import declared_name
from .parts import Cutter
from .precision import Meter, Reading
from .samples import Example
from .script import Script, script_text
from .sides import Sides
from .truth import Truth

_ROUNDS_IF_UNSTEADY = 12
_SECONDS_OF_REPEATS, _MOST_REPEATS = 0.05, 200
_LEAST_SECONDS, _SLOWDOWN = 5.0, 20
_VERBS = {"crash": "crashes", "hang": "hangs"}


@dataclass(frozen=True, eq=False)
class Check:
    """A region that must come out right on some samples, all in one session."""

    region: Region
    examples: tuple[Example, ...]
    is_whole: bool = False
    """Whether it is the untouched model, and no cut of it."""
    is_a_cost: bool = False
    """Whether the model has narrower types, so that it is held to the tolerance and not to rounding."""
    repeats: int = 0
    """For a fault that comes and goes, or that needs earlier runs: how often each sample must at least be repeated."""


class Checker:
    def __init__(self, sides: Sides, truth: Truth, first: Example, *, may_hang: bool) -> None:
        """`first` is the sample whose tensors declare the inputs of a cut."""
        self.sides, self.truth, self.first, self._may_hang = sides, truth, first, may_hang
        self.backends = sides.wrong.runners
        self._objections: dict[tuple[Deployment, Check], str] = {}
        self._readings: dict[Deployment, Reading] = {}
        self._worker: Runner | None = None

    def runnable(self, check: Check) -> Check:
        """Return the check on those of the samples that the right side runs."""
        usable = (each for each in check.examples if not self.truth.right(check.region, each).failure)
        return replace(check, examples=tuple(usable))

    def objection(self, deployment: Deployment, check: Check) -> str:
        """Return why the deployment fails the check, or "" if it passes."""
        if (key := (deployment, check)) not in self._objections:
            if not (check.examples and check.region.outputs):
                return ""
            try:
                objection = self.objection_to(self.trial_script(deployment, check), check)
                self._objections[key] = objection or self._hidden_objection(deployment, check)
            except DebuggerError as error:
                self._objections[key] = str(error)
        return self._objections[key]

    def doubt(self, block: Block) -> None:
        self.truth.doubt(block)
        self._objections = {key: why for key, why in self._objections.items() if not why}

    def objection_to(self, script: Script, check: Check) -> str:
        """The samples take turns, since a session may go wrong only after other data or another shape."""
        turns = check.examples * (_ROUNDS_IF_UNSTEADY if check.repeats else 1) + check.examples[:1]
        for example in turns:
            for outcome in self.outcomes(script, check, example):
                if failure := outcome.failure:
                    return f"On '{example.name}', it {_VERBS.get(failure.kind, 'fails')}: {failure.brief}."
                if why := self.truth.objection(check.region, example, outcome.values, is_a_cost=check.is_a_cost):
                    return f"On '{example.name}', {why}."
        return ""

    def in_true_float16(self, deployment: Deployment, check: Check) -> Reading | None:
        """Return what a narrower model loses on a GPU, if its own backend may hide overflow."""
        wrong = self.sides.running(deployment)
        if not (check.is_a_cost and check.is_whole and may_hide_float16(self.sides.alignment, wrong)):
            return None
        if deployment not in self._readings:
            meter = Meter(self.sides.right, wrong, self.sides.alignment.ports, self.truth.tolerance)
            self._readings[deployment] = meter.measure(deployment.graph, [each.inputs for each in check.examples])
        return self._readings[deployment]

    def _hidden_objection(self, deployment: Deployment, check: Check) -> str:
        if (reading := self.in_true_float16(deployment, check)) is None or reading.holds:
            return ""
        return f"With every result rounded to float16, as on a GPU, an output is off by {percent(reading.error or 1)}."

    def outcomes(self, script: Script, check: Check, example: Example) -> Iterator[Outcome]:
        """Yield the script's result under the right side's names; if the check repeats, also the first other one."""
        feeds = self.feeds(check.region, example)
        yield self.outward(check.region, first := script.run(feeds))
        if check.repeats:
            affordable = min(int(_SECONDS_OF_REPEATS / max(first.fastest or 0.0, 1e-9)), _MOST_REPEATS)
            yield self.outward(check.region, script.run(feeds, max(affordable, check.repeats), first.values))

    def feeds(self, region: Region, example: Example) -> Values:
        trial = self.truth.trial(region, example)
        return self.in_own_terms({**example.start.values, **(trial.feeds if trial else {})})

    def in_own_terms(self, values: Values) -> Values:
        """Return the right side's values as the mended model takes them."""
        ports = self.sides.alignment.ports
        return inward(self.sides.right.workspace, ports, values) if ports else values

    def parts(self, deployment: Deployment, check: Check) -> list[Part]:
        if check.is_whole and not deployment.fallbacks:
            return [Part(deployment.graph, deployment.spec)]
        seen = self.in_own_terms(self.first.trace.values)
        fed = deployment.graph.inputs if check.is_whole else self.feeds(check.region, check.examples[0])
        cutter = Cutter(seen, self.sides.wrong.traits.needs_shapes)
        return cutter.parts_of(deployment, fed, self.outputs(deployment, check))

    def outputs(self, deployment: Deployment, check: Check) -> list[str]:
        if check.is_whole:
            return deployment.graph.outputs
        ports = self.sides.alignment.ports
        return list(dict.fromkeys(ports[name].name if ports else name for name in check.region.outputs))

    def trial_script(self, deployment: Deployment, check: Check) -> Script:
        """Write the script in the workspace, where every model that is tried shares one copy of the weights."""
        workspace, files = self.sides.right.workspace, {}
        for part in self.parts(deployment, check):
            copy_weights(part.graph, workspace)
            files[workspace.model_file(part.graph.proto.SerializeToString()).name] = part
        outputs, path = self.outputs(deployment, check), workspace.new_path(".py")
        path.write_text(script_text(deployment, files, outputs), encoding="utf-8")
        return self.script(path, deployment, check)

    def script(self, path: Path, deployment: Deployment, check: Check) -> Script:
        """Each remedy that does not cure a hang costs the timeout, so that is then cut short."""
        seconds = [self.truth.right(check.region, each).seconds for each in check.examples]
        timeout = max(_LEAST_SECONDS, _SLOWDOWN * max(seconds, default=0)) if self._may_hang else None
        outputs = {each: declared_name(deployment.graph, each) for each in self.outputs(deployment, check)}
        return Script(path, self.worker_for(deployment), outputs, timeout)

    def worker_for(self, deployment: Deployment) -> Runner:
        """Only one at a time holds a model, as a GPU may have no room for two."""
        worker = self.backends(ScriptSpec.beside(deployment.spec, self.sides.wrong.traits))
        if self._worker and self._worker is not worker:
            self._worker.restart()
        self._worker = worker
        return worker

    def outward(self, region: Region, outcome: Outcome) -> Outcome:
        ports = self.sides.alignment.ports
        if outcome.failure or not ports:
            return outcome
        exposed = {name: ports[name] for name in region.outputs}
        if lost := [port.name for port in exposed.values() if port.name not in outcome.values]:
            return Outcome(failure=Failure("error", f"it has no output '{lost[0]}'"))
        return Outcome(outward(self.sides.right.workspace, exposed, outcome.values), fastest=outcome.fastest)
