"""Write the files that the user gets, and check those very files in a new process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..comparison.noise import neutral
from ..comparison.true_float16 import RoundingSide
from ..runtimes.interpreter import Interpreter
from ..runtimes.ort_releases import with_one_build
from ..store.fixes import Measures
from ..tensors.workspace import Values
from .checks import Check, Checker
from .deployment import Deployment, Part, Remedy
from .folder import MODEL
from .interface import as_declared, save_defaults
from .model_file import save_model, size_of
from .script import SCRIPT, Script, script_text
from .sides import run_whole
from .steps.fallbacks import beside

_SECONDS_OF_TIMING, _MOST_TIMED = 1.0, 50


@dataclass(frozen=True)
class Proof:
    objection: str
    """Why the written script does not cure, or "" if it does."""
    before: Measures
    after: Measures
    outputs: dict[str, Values]
    """The right ones on the first sample, and those before and after."""
    needs: list[str]


def prove(
    start: Deployment, deployment: Deployment, remedies: Sequence[Remedy], whole: Check, checker: Checker, draft: Path
) -> Proof:
    untouched, needs = replace(whole, is_whole=True), _needs(deployment, checker)
    parts, outputs = checker.parts(deployment, untouched), deployment.graph.outputs
    model = as_declared(deployment.graph, defaults := checker.sides.defaults)
    files = {MODEL if part.graph is model else f"part-{at}.onnx": part for at, part in enumerate(parts, start=1)}
    for name, part in {MODEL: Part(model, deployment.spec), **files}.items():
        save_model(part.graph, draft / name)
    save_defaults(defaults, draft)
    descriptions = [f"{each.kind}: {each.description}" for each in remedies]
    text = script_text(deployment, files, outputs, needs, descriptions, list(defaults))
    (draft / SCRIPT).write_text(text, encoding="utf-8")
    (draft / "requirements.txt").write_text("".join(f"{each}\n" for each in needs), encoding="utf-8")

    before, old = _measure(start, checker.trial_script(start, untouched), whole, checker, size_of(start.graph))
    worker = checker.worker_for(deployment)
    worker.restart()
    script = checker.script(draft / SCRIPT, deployment, untouched)
    # A model that draws random numbers was compared as a cut. Of the script itself, one can only ask that it runs.
    objection = checker.objection_to(script, whole) if whole.is_whole else _failure(script, whole, checker)
    after, new = _measure(deployment, script, whole, checker, sum(size_of(part.graph) for part in parts))
    worker.restart()  # On Windows, its open files would keep the folder from being moved.
    right = checker.truth.right(whole.region, whole.examples[0]).values
    return Proof(objection, before, after, {"right": right, "before": old, "after": new}, needs)


def _needs(deployment: Deployment, checker: Checker) -> list[str]:
    """Return what pip must install."""
    specs = [deployment.spec, *(beside(part.spec, deployment.spec) or part.spec for part in deployment.fallbacks)]
    runtimes = [name for spec in specs for name in spec.requirements(checker.backends(spec).traits)]
    is_old = Interpreter.of(deployment.spec.interpreter()).numpy.startswith("1.")
    return list(dict.fromkeys(["numpy<2" if is_old else "numpy", *with_one_build(runtimes)]))


def _failure(script: Script, whole: Check, checker: Checker) -> str:
    outcomes = (script.run(checker.in_own_terms(example.start.values)) for example in whole.examples)
    return next((f"It fails: {each.failure.brief}." for each in outcomes if each.failure), "")


def _measure(
    deployment: Deployment, script: Script, whole: Check, checker: Checker, size: int
) -> tuple[Measures, Values]:
    """Return the measures, and the outputs on the first sample."""
    feeds = checker.in_own_terms(whole.examples[0].start.values)
    if (seconds := script.run(feeds).fastest) is None:
        return Measures(error=None, seconds=None, size=size), {}
    if (runs := min(int(_SECONDS_OF_TIMING / max(seconds, 1e-9)), _MOST_TIMED)) > 1:
        seconds = script.run(feeds, runs).fastest or seconds
    compared = script if whole.is_whole else checker.trial_script(deployment, whole)
    results, errors = list[Values](), []
    for example in whole.examples:
        *_, last = checker.outcomes(compared, whole, example)
        results.append(last.values)
        if last.failure:
            return Measures(error=None, seconds=seconds, size=size), results[0]
        errors.append(checker.truth.error(whole.region, example, last.values))
    if (reading := checker.in_true_float16(deployment, whole)) and reading.error and reading.error > max(errors):
        errors.append(reading.error)
        rounding = RoundingSide.of(neutral(checker.sides.running(deployment)))
        rounded = checker.outward(whole.region, run_whole(rounding, feeds))
        results[0] = rounded.values or results[0]
    return Measures(error=max(errors), seconds=seconds, size=size), results[0]
