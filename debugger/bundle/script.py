"""`repro.py`: write it for one piece of evidence, and run it."""

import io
import os
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..comparison.judge import Judgement, Symptom
from ..comparison.side import ModelSide
from ..comparison.trial import Trial
from ..errors import DebuggerError
from ..reduction.harness import Evidence, Harness
from ..runtimes.backend import BUILD_SECONDS, LOAD_SECONDS
from ..runtimes.interpreter import Interpreter
from ..runtimes.ort_releases import with_one_build
from ..runtimes.outcome import Outcome
from ..runtimes.privacy import scrub
from ..runtimes.spec import NO_TF32
from ..store.results import ROLES, Role, WrongSide, opposite
from ..templating import template, template_of
from ..tensors.allowance import allowed_gaps
from ..text import counted
from .archive import MODEL_NAMES, npz, outputs_file
from .pair_script import PairScript

SCRIPT = "repro.py"
# A fault that shows only now and then gets many runs. The script holds the outputs of all of them.
_LEAST_REPEATS, _MOST_REPEATS, _MOST_HELD_BYTES = 16, 200, 2**24


class NotShownError(DebuggerError):
    """`repro.py` did not exit 1."""


@dataclass(frozen=True)
class Script:
    files: dict[str, bytes]
    """The script, with its tolerance and the inputs of earlier runs if it has those."""
    interpreter: Interpreter
    install: str
    method: str
    """What it runs, and against what."""
    modules: tuple[str, ...]
    """The user's own modules that it imports."""

    def transcript(self, files: Mapping[str, bytes], folder: Path) -> str:
        """Run it on the files, and return what it prints. Raises NotShownError unless it shows the bug."""
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        status, transcript = self._run(folder)
        if status != 1:
            raise NotShownError(
                f"The fault shows here, but repro.py exits {status} in a fresh process, so no bundle was written. "
                f"Share the run instead. The script printed: {transcript}"
            )
        return transcript

    def _run(self, folder: Path) -> tuple[int, str]:
        """Run it where the workers ran, since a `python` backend may lie in the working folder."""
        command = [*self.interpreter.command, str(folder / SCRIPT)]
        environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=environment)
        printed = done.stdout if done.returncode == 1 else done.stdout + done.stderr[-600:]
        return done.returncode, "\n".join(scrub(printed.decode(errors="replace")).splitlines())[:4000]


def write_script(
    harness: Harness, evidence: Evidence, blamed: WrongSide, heading: str, timeout: float, two: PairScript | None = None
) -> Script:
    judgement = evidence.judgement
    symptom = judgement.symptom or Symptom("precision")  # A region may cost the outputs much, and pass by itself.
    roles, stored = _plan(harness, evidence, symptom, blamed)
    sides = {role: harness.sides[role] for role in roles}
    interpreter = Interpreter.of(sides[roles[0]].spec.interpreter())
    runtimes = with_one_build([name for side in sides.values() for name in side.spec.requirements(side.traits)])
    packages = dict.fromkeys(["numpy<2" if interpreter.numpy.startswith("1.") else "numpy", *runtimes])
    install = " ".join(["pip install", *(shlex.quote(name).replace("'", '"') for name in packages)])
    modules = tuple(dict.fromkeys(filter(None, (side.spec.own_module for side in sides.values()))))
    builds = any(side.traits.builds_engines for side in sides.values())
    builds_late = any(side.traits.builds_at_first_run for side in sides.values())
    loading = max(timeout, BUILD_SECONDS if builds else LOAD_SECONDS)
    tolerance, spare = _tolerance(evidence, "candidate" if stored == "candidate" else "baseline")
    environment = {"ORT_DISABLE_TELEMETRY": "1"}
    if any(side.spec.has_variable(NO_TF32) for side in sides.values()):
        environment[NO_TF32.name] = NO_TF32.value
    repeats = _repeats(judgement)
    earlier = {f"earlier_inputs_{number}.npz": each for number, each in enumerate(evidence.reproducer.earlier, start=1)}
    if two and two.limit:
        tolerance = None
    text = template("bundle", "repro_of_two.py" if two else SCRIPT).render(
        two=two,
        heading=heading,
        kind=symptom.kind,
        message=scrub(symptom.failure.message) if symptom.failure else "",
        needs=install + "".join(f", and the module {name} on PYTHONPATH" for name in modules),
        python=interpreter.python,
        environment=environment,
        inputs=list(judgement.trial.feeds),
        outputs=list(judgement.region.outputs),
        bodies={role: _body(side, judgement.trial, judgement.outcomes[role], repeats) for role, side in sides.items()},
        limits=[LOAD_SECONDS, loading, loading if builds_late else timeout],
        runs=repeats + len(judgement.trial.earlier),
        earlier=[(name, count) for name, (_, count) in earlier.items()],
        stored=stored and outputs_file(stored),
        tensor=two.tensor if two else judgement.worst,
        any_dtype=harness.truth is not None,
        tolerant=tolerance is not None,
        wide="complex" if any(np.iscomplexobj(each) for each in evidence.outputs("baseline").values()) else "float",
        spare=spare,
    )
    files = {SCRIPT: text.encode()}
    files |= {name: npz({each: feeds[each] for each in judgement.trial.feeds}) for name, (feeds, _) in earlier.items()}
    if tolerance is not None:
        np.save(buffer := io.BytesIO(), tolerance)
        files["tolerance.npy"] = buffer.getvalue()
    against = f" against {outputs_file(stored)}" if stored and not symptom.failure else ""
    method = f"The script runs the {' and the '.join(MODEL_NAMES[role] if two else role for role in sides)}{against}."
    if earlier:
        method += f" The session first makes {counted(len(judgement.trial.earlier), 'run')} on {', '.join(earlier)}."
    return Script(files, interpreter, install, method, modules)


def _repeats(judgement: Judgement) -> int:
    if judgement.symptom is None or judgement.symptom.kind != "nondeterministic":
        return 1
    size = sum(stored.size_in_bytes for stored in judgement.outcomes["baseline"].values.values())
    return min(max(_MOST_HELD_BYTES // max(size, 1), _LEAST_REPEATS), _MOST_REPEATS)


def _plan(harness: Harness, evidence: Evidence, symptom: Symptom, blamed: WrongSide) -> tuple[list[Role], str | None]:
    """Return the sides that the script runs, and whose stored outputs it holds them against."""
    if harness.truth:
        return ["candidate"], "expected"
    if evidence.reproducer.earlier:  # The other side's outputs are a fresh session's.
        return [opposite(harness.healthy)], harness.healthy
    if len(symptom.sides) == 2:  # Each side varies, so one is held against itself.
        return ["candidate"], None
    for side in ROLES:
        if side == (symptom.sides or (blamed,))[0]:
            return [side], opposite(side)
    # One process has one release of a runtime, and one value of each variable.
    first, second = (harness.sides[side].spec for side in ROLES)
    return (list(ROLES), None) if first.interpreter() == second.interpreter() else (["candidate"], "baseline")


def _body(side: ModelSide, trial: Trial, outcome: Outcome, repeats: int) -> str:
    """Return the lines that start the side's runtime and run the model."""
    feeds = {name: stored.load() for name, stored in side.in_own_terms(trial).feeds.items()}
    spec = side.spec if trial.form == "untouched" else side.spec.for_a_cut(feeds)
    loop = "for feeds in earlier_runs() + [feeds]:" if trial.earlier else "while True:" if repeats > 1 else ""
    return template_of(spec.script).render(
        spec=spec.without_paths(),
        names={"model": "MODEL", "inputs": "INPUTS", "outputs": "OUTPUTS"},
        reports=True,
        gives=f"{loop}\n        yield" if loop else "yield",
        must_run="every node" if outcome.ran_itself and not outcome.fallbacks else "a node",
    )


def _tolerance(evidence: Evidence, right: Role) -> tuple[np.ndarray | None, int]:
    """Return how far each element may be off, as the judge allowed, and how many may be off by more."""
    tensor = evidence.judgement.worst
    if tensor is None or (values := evidence.outputs(right)[tensor]).dtype == object:
        return None, 0
    allowed, spare = allowed_gaps(
        values, evidence.outputs(opposite(right))[tensor], evidence.judgement.allowances[tensor]
    )
    # Integers that must be exact are compared as integers: a float cannot tell large ones apart.
    return allowed if allowed.any() else None, spare
