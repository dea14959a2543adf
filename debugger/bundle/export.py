"""`bundle`: make a stored finding fail again, shrink it, and write the bug report."""

import math
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..analysis.bench import other
from ..backends.backend import DEFAULT_TIMEOUT, Backend
from ..backends.launch import ARBITER, Launch
from ..backends.spec import parse_spec
from ..errors import DebuggerError, system_errors
from ..request import Progress, no_progress
from ..runs.results import SIDES, BackendInfo, Comparison, Finding, Side
from ..runs.store import open_run
from ..runs.tensors import Workspace
from . import archive
from .anonymize import anonymize as make_anonymous
from .archive import Bundle, Manifest
from .budget import Budget
from .edges import is_plain, with_plain_edges
from .environment import describe_machine
from .privacy import public_spec, scrub
from .recall import Recall
from .report import model_text, report_files
from .restate import restate, title_of
from .rig import Evidence, Rig
from .sameness import Sameness
from .script import SCRIPT, write_script
from .shrink import Shrinker

DEFAULT_SECONDS = 60.0
# While shrinking, a side that hangs gets this long. `repro.py` then confirms the hang with the run's whole timeout.
_HANG_SECONDS = 10.0


def write_bundle(
    run: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    finding: int = 0,
    anonymize: bool = False,
    seconds: float = DEFAULT_SECONDS,
    progress: Progress | None = None,
) -> Path:
    """Shrink one finding of a stored run, write it as a zip with a script that shows it, and return the zip's path.

    `finding` is an index of the run's findings. Shrinking stops after `seconds`, with the best so far.
    Raises DebuggerError, and writes nothing, if the fault does not show again or cannot be anonymized.
    """
    stored, output, progress = open_run(run), Path(output), progress or no_progress
    original = _chosen(stored.result, finding)
    if not 0 <= seconds < math.inf:
        raise DebuggerError(f"The time limit is {seconds}. Give a number of seconds, 0 or more.")
    with system_errors(), _scratch_beside(output) as scratch, ThreadPoolExecutor() as pool, ExitStack() as stack:
        workspace = Workspace(scratch)
        rigs = _rigs(stored.result, original, workspace, stack)
        arbiter = stack.enter_context(Backend(ARBITER, workspace))
        starts = [pool.submit(lambda each: each.traits, each) for each in (*rigs[0].backends.values(), arbiter)]
        progress("Loading the run", 0, 0)
        recall = Recall.of(stored, finding, rigs[0], progress)
        for start in starts:
            start.result()
        progress("Making the finding show again", 0, 0)
        budget = Budget(seconds, progress)
        rig, first = recall.fewest_nodes(rigs, arbiter, budget)

        shrinker = Shrinker(Sameness(rig, arbiter, original, first), first, budget)
        shrinker.tidy()
        _make_edges_plain(shrinker, rig)
        notes = []
        if anonymize:  # Before the tensors shrink: the larger they are, the likelier other values show the fault.
            progress("Anonymizing", 0, 0)
            notes.append(make_anonymous(shrinker, is_replay=rig.is_replay))
        unshrunk = shrinker.best
        if not rig.is_replay:
            shrinker.shrink_dimensions()
            shrinker.simplify_values()
        if budget.ran_out:
            notes.append(f"Shrinking stopped at its limit of {seconds:g} s, so a smaller model may fail too.")

        progress("Checking that repro.py shows the bug", 0, 0)
        packer = _Packer(rig, arbiter, stored.result, original, anonymize, notes)
        try:
            files = packer.files(shrinker.best)
        except _NotShownError:
            if shrinker.best is unshrunk:
                raise
            notes.append("Smaller tensors did not show the bug in a fresh process, so they have their full size.")
            files = packer.files(unshrunk)
        archive.publish(files, workspace.new_path(".zip"), output)
    return output


class _NotShownError(DebuggerError):
    """`repro.py` did not exit 1."""


@dataclass(frozen=True)
class _Packer:
    rig: Rig
    arbiter: Backend
    result: Comparison
    original: Finding
    anonymized: bool
    notes: list[str]

    def files(self, evidence: Evidence) -> dict[str, bytes]:
        """Return a bundle's files, once its script has shown the bug."""
        rig, trial = self.rig, evidence.judgement.trial
        finding = restate(rig, self.arbiter, evidence, self.original)
        title = title_of(rig, evidence, finding)
        script = write_script(rig, evidence, finding.wrong_side, title, self.result.timeout or DEFAULT_TIMEOUT)
        inputs, outputs = {name: stored.load() for name, stored in trial.feeds.items()}, self._outputs(evidence)
        files = {"model.onnx": trial.path.read_bytes(), "inputs.npz": archive.npz(inputs), **script.files}
        files |= {archive.outputs_file(source): archive.npz(arrays) for source, arrays in outputs.items()}

        folder = rig.workspace.new_path(".unpacked")
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        status, transcript = script.run(folder)
        if status != 1:
            raise _NotShownError(
                f"The fault shows here, but repro.py exits {status} in a fresh process, so no bundle was written. "
                f"Share the run instead. The script printed: {transcript}"
            )

        infos = {side: _public_info(rig.backends[side]) for side in SIDES}
        tolerance = [f"Differences up to {rig.tolerance:g} of a tensor's scale are accepted."] if rig.tolerance else []
        manifest = Manifest(
            title=title,
            finding=finding,
            baseline=infos["baseline"],
            candidate=infos["candidate"],
            install=script.install,
            transcript=transcript,
            model_text=model_text(evidence.specimen.model),
            nodes=len(evidence.specimen.graph.nodes),
            anonymized=self.anonymized,
            notes=(script.method, *tolerance, *self.notes),
        )
        environment = describe_machine(script.interpreter)
        environment |= {f"{side.capitalize()} runtime": infos[side].description for side in SIDES}
        shown = {
            source: arrays[name] for source, arrays in outputs.items() for name in arrays if name == finding.tensor
        }
        shown = {source: each.astype(str) if each.dtype == object else each for source, each in shown.items()}
        reports = report_files(Bundle(manifest, environment, shown, {}), inputs, files[SCRIPT].decode())
        return reports | files | archive.manifest_files(manifest, environment)

    def _outputs(self, evidence: Evidence) -> dict[str, archive.Arrays]:
        outputs: dict[str, archive.Arrays] = {side: evidence.outputs(side) for side in SIDES}
        if self.rig.truth:
            baseline = self.rig.backends["baseline"]
            outcome = evidence.bench.between(baseline, baseline).run(evidence.judgement.trial, "baseline")
            outputs["expected"] = outputs["baseline"]
            outputs["baseline"] = {name: stored.load() for name, stored in outcome.values.items()}
        return {
            source: {name: value for name, value in arrays.items() if is_plain(value)}
            for source, arrays in outputs.items()
        }


def _chosen(result: Comparison, index: int) -> Finding:
    if not result.findings:
        raise DebuggerError(f"The run has no finding to report. {result.summary} Bundle a run that diverges.")
    if index not in range(count := len(result.findings)):
        raise DebuggerError(f"The run has only {count} finding{'s' * (count > 1)}. Choose one that it has.")
    return result.findings[index]


@contextmanager
def _scratch_beside(output: Path) -> Iterator[Path]:
    archive.check_replaceable(output)
    folder = output.absolute().parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(".partial", ".bundle.", folder, ignore_cleanup_errors=True)
    except OSError as error:
        raise DebuggerError(f"Cannot write '{output}': {error.strerror}. Choose another --output.") from error
    with scratch:
        yield Path(scratch.name)


def _rigs(result: Comparison, finding: Finding, workspace: Workspace, stack: ExitStack) -> list[Rig]:
    """Return the backends to look for the finding on: those that nodes were judged on, then those as given."""
    given = {side: Launch(parse_spec(getattr(result, side).spec)) for side in SIDES}
    precise = {side: [launch, *dict(launch.precision_cures()).values()][-1] for side, launch in given.items()}
    healthy: Side = "candidate" if finding.wrong_side == "baseline" else "baseline"
    timeouts = dict.fromkeys(SIDES, result.timeout or DEFAULT_TIMEOUT)
    if finding.kind == "hang":
        timeouts[other(healthy)] = min(timeouts[healthy], _HANG_SECONDS)

    def backends(launches: dict[Side, Launch]) -> dict[Side, Backend]:
        return {side: stack.enter_context(Backend(launches[side], workspace, timeouts[side])) for side in SIDES}

    attempts = 4 if finding.kind == "nondeterministic" else 1
    judged = Rig(workspace, backends(precise), healthy, attempts, result.tolerance or 0.0)
    if given == precise:
        return [judged]
    as_given = replace(judged, backends=backends(given), precise=judged.backends)
    blames_a_setting = not finding.nodes and not finding.needs_context
    return [as_given] if blames_a_setting else [judged, as_given]


def _make_edges_plain(shrinker: Shrinker, rig: Rig) -> None:
    best = shrinker.best
    outputs = {name: stored.load() for name, stored in best.bench.values.items() if name in best.judgement.cut.outputs}
    if all(map(is_plain, best.specimen.feeds.values())) and all(map(is_plain, outputs.values())):
        return
    if not rig.is_replay and shrinker.adopt(with_plain_edges(best.specimen, outputs)):
        return
    # A script that only waits for a failure looks at no output.
    if not (best.symptom.failure and shrinker.adopt(with_plain_edges(best.specimen, {}))):
        raise DebuggerError(
            "The fault shows only with inputs or outputs that NumPy cannot hold, such as bfloat16 or a map, so "
            "repro.py could not show it and no bundle was written. Share the run instead."
        )


def _public_info(backend: Backend) -> BackendInfo:
    return BackendInfo(spec=str(public_spec(backend.launch.spec)), description=scrub(backend.traits.description))
