"""`run.py`: write it for some parts, and run it in a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..comparison.side import Runner
from ..errors import DebuggerError
from ..runtimes.interpreter import NO_TELEMETRY
from ..runtimes.ort import OrtSpec
from ..runtimes.outcome import Failure, Outcome
from ..runtimes.spec import NO_TF32
from ..templating import template, template_of
from ..tensors.workspace import Values
from .deployment import Deployment, Part
from .interface import DEFAULTS, declared_name

SCRIPT = "run.py"
_NAMES = {"model": "path", "inputs": "input_names", "outputs": "output_names"}


def script_text(
    deployment: Deployment,
    parts: Mapping[str, Part],
    outputs: Sequence[str],
    needs: Sequence[str] = (),
    remedies: Sequence[str] = (),
    defaults: Sequence[str] = (),
) -> str:
    """`parts` go by the names of their files. What the script `needs` and its `remedies` are only for its reader."""
    graph = deployment.graph
    specs = list(dict.fromkeys(part.spec for part in parts.values()))
    is_whole = [part.graph for part in parts.values()] == [graph]
    if is_whole:  # A model may list an output twice, and some runtimes return them by position.
        outputs = [each.name for each in graph.proto.graph.output]
    # A part of a model may hold only shape arithmetic, which a GPU provider leaves to the CPU by design.
    settings = {"names": _NAMES, "reports": False, "must_run": "a node" * is_whole, "takes_turns": len(parts) > 1}
    settings["checks_release"] = bool(deployment.faulty_release)
    environment = {"ORT_DISABLE_TELEMETRY": NO_TELEMETRY["ORT_DISABLE_TELEMETRY"], **deployment.spec.environment}
    if deployment.spec.has_variable(NO_TF32):  # The proof must not rest on a variable of this shell's.
        environment[NO_TF32.name] = NO_TF32.value
    # Only ONNX Runtime lets an input override an initializer, and a part is not handed such inputs.
    can_override = is_whole and isinstance(deployment.spec, OrtSpec)
    return template("mending", SCRIPT).render(
        needs=needs,
        remedies=remedies,
        environment=environment,
        openers=[
            template_of(spec.script).render(settings, spec=spec.without_paths(), gives="return lambda feeds:")
            for spec in specs
        ],
        parts=[(specs.index(part.spec) + 1, file, [*part.inputs], [*part.outputs]) for file, part in parts.items()],
        outputs=list(outputs),
        names=[declared_name(graph, each) for each in outputs],
        defaults=defaults,
        defaults_file=DEFAULTS,
        constants=[] if can_override or graph.proto.ir_version < 4 else list(graph.overridable),
        is_whole=is_whole,
        faulty_release=deployment.faulty_release,
    )


@dataclass(frozen=True)
class Script:
    """A written script, and the worker that keeps its session."""

    path: Path
    backend: Runner
    outputs: Mapping[str, str]
    """What the script calls each of the graph's."""
    timeout: float | None = None

    def run(self, feeds: Values, repeats: int = 1, while_equal_to: Values | None = None) -> Outcome:
        """A remedy may take all the memory or upset a device, which only means that it does not cure."""
        names = list(self.outputs.values())
        known = while_equal_to and {self.outputs[name]: each for name, each in while_equal_to.items()}
        try:
            outcome = self.backend.run(self.path, feeds, names, known=known, timeout=self.timeout, repeats=repeats)
        except DebuggerError as error:
            self.backend.restart()
            return Outcome(failure=Failure("error", str(error)))
        if outcome.failure is None:
            return replace(outcome, values={ours: outcome.values[name] for ours, name in self.outputs.items()})
        message = outcome.failure.message.replace(str(self.path.parent), "...")
        return replace(outcome, failure=replace(outcome.failure, message=message))
