"""`repro.py`: write it for one piece of evidence, and run it."""

import io
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.bench import other
from ..analysis.difference import allowed_gaps
from ..backends.backend import BUILD_SECONDS, LOAD_SECONDS, Backend
from ..backends.launch import Launch
from ..backends.spec import Spec
from ..backends.worker.ort import CUDA, LEVELS, TENSORRT
from ..runs.results import SIDES, Side, WrongSide
from .archive import outputs_file
from .environment import Interpreter, requirements
from .privacy import public_spec, scrub
from .rig import Evidence, Rig
from .text import template

SCRIPT = "repro.py"
_REPEATS = 16  # For a fault that shows only now and then.
_TF32 = "NVIDIA_TF32_OVERRIDE"


@dataclass(frozen=True)
class Script:
    files: dict[str, bytes]
    """The script, and its tolerance if it has one."""
    interpreter: Interpreter
    install: str
    method: str
    """What it runs, and against what."""

    def run(self, folder: Path) -> tuple[int, str]:
        """Run it where the workers ran, since a `python` backend may lie in the working folder."""
        command = [*self.interpreter.command, str(folder / SCRIPT)]
        environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=environment)
        printed = done.stdout if done.returncode == 1 else done.stdout + done.stderr[-600:]
        return done.returncode, "\n".join(scrub(printed.decode(errors="replace")).splitlines())[:4000]


def write_script(rig: Rig, evidence: Evidence, blamed: WrongSide, title: str, timeout: float) -> Script:
    symptom, judgement = evidence.symptom, evidence.judgement
    sides, stored = _plan(rig, evidence, blamed)
    interpreter = Interpreter.of(rig.backends[sides[0]])
    packages = dict.fromkeys(name for side in sides for name in requirements(rig.backends[side], interpreter))
    install = " ".join(["pip install", *(shlex.quote(name).replace("'", '"') for name in packages)])
    builds = any(rig.backends[side].traits.compiles_at_first_run for side in sides)
    loading = max(timeout, BUILD_SECONDS if builds else LOAD_SECONDS)
    tolerance, spare = _tolerance(evidence, "candidate" if stored == "candidate" else "baseline")
    environment = {"ORT_DISABLE_TELEMETRY": "1"}
    if os.environ.get(_TF32) == "0" or any(_TF32 in rig.backends[side].launch.environment for side in sides):
        environment[_TF32] = "0"
    text = template(SCRIPT).render(
        title=title,
        kind=symptom.kind,
        message=scrub(symptom.failure.message) if symptom.failure else "",
        install=install,
        python=interpreter.python,
        environment=environment,
        inputs=list(judgement.trial.feeds),
        outputs=list(judgement.cut.outputs),
        sides=[_side(side, rig.backends[side], evidence) for side in sides],
        imports_a_module=any(rig.backends[side].launch.spec.name in ("python", "cupy") for side in sides),
        levels=LEVELS,
        limits=[LOAD_SECONDS, loading, loading if builds else timeout],
        repeats=_REPEATS if symptom.kind == "nondeterministic" else 1,
        stored=stored and outputs_file(stored),
        tensor=judgement.worst,
        any_dtype=rig.truth is not None,
        tolerant=tolerance is not None,
        wide="complex" if any(np.iscomplexobj(each) for each in evidence.outputs("baseline").values()) else "float",
        spare=spare,
    )
    files = {SCRIPT: text.encode()}
    if tolerance is not None:
        np.save(buffer := io.BytesIO(), tolerance)
        files["tolerance.npy"] = buffer.getvalue()
    against = f" against {outputs_file(stored)}" if stored and not symptom.failure else ""
    return Script(files, interpreter, install, f"The script runs the {' and the '.join(sides)}{against}.")


def _plan(rig: Rig, evidence: Evidence, blamed: WrongSide) -> tuple[list[Side], str | None]:
    """Return the sides that the script runs, and whose stored outputs it holds them against."""
    if rig.truth:
        return ["candidate"], "expected"
    if len(evidence.symptom.sides) == 2:  # Each side varies, so one is held against itself.
        return ["candidate"], None
    for side in SIDES:
        if side == (evidence.symptom.sides or (blamed,))[0]:
            return [side], other(side)
    # One process has one release of a runtime, and one value of each variable.
    first, second = (rig.backends[side].launch for side in SIDES)
    return (list(SIDES), None) if first.interpreter() == second.interpreter() else (["candidate"], "baseline")


def _side(side: Side, backend: Backend, evidence: Evidence) -> dict[str, Any]:
    spec, outcome = public_spec(backend.launch.spec), evidence.judgement.outcomes[side]
    if not spec.is_ort:
        return {"name": side, "spec": spec, "arguments": Launch(spec).setup(Path())["arguments"]}
    return {
        "name": side,
        "spec": spec,
        "provider": spec.provider,
        "providers": _providers(spec),
        "on_nvidia": spec.provider in (CUDA, TENSORRT),
        "must_run_alone": bool(outcome.ran_itself) and not outcome.fallbacks,
    }


def _providers(spec: Spec) -> list[tuple[str, dict[str, str]]]:
    options = spec.provider_options
    if spec.provider != TENSORRT:
        return [(spec.provider, options)]
    # Older releases take no digits for a switch.
    options |= {key: str(text == "1") for key, text in options.items() if key.endswith("_enable") and text.isdigit()}
    return [(TENSORRT, options), (CUDA, {"device_id": options.get("device_id", "0")})]


def _tolerance(evidence: Evidence, right: Side) -> tuple[np.ndarray | None, int]:
    """Return how far each element may be off, as the judge allowed, and how many may be off by more."""
    tensor = evidence.judgement.worst
    if tensor is None or (values := evidence.outputs(right)[tensor]).dtype == object:
        return None, 0
    allowed, spare = allowed_gaps(values, evidence.outputs(other(right))[tensor], evidence.judgement.allowances[tensor])
    # Integers that must be exact are compared as integers: a float cannot tell large ones apart.
    return allowed if allowed.any() else None, spare
