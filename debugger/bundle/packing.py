"""The files of a bundle, for one piece of evidence."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from ..backends.backend import DEFAULT_TIMEOUT, Backend
from ..errors import DebuggerError
from ..runs.results import SIDES, BackendInfo, Comparison, Finding
from . import archive
from .archive import Bundle, Manifest
from .edges import is_plain
from .environment import describe_machine
from .privacy import public_spec, scrub
from .report import Reports, model_text
from .restate import restate, title_of
from .rig import Evidence, Rig
from .script import SCRIPT, Script, write_script


class NotShownError(DebuggerError):
    """`repro.py` did not exit 1."""


@dataclass(frozen=True)
class Packer:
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

        infos = {side: _public_info(rig.backends[side]) for side in SIDES}
        tolerance = [f"Differences up to {rig.tolerance:g} of a tensor's scale are accepted."] if rig.tolerance else []
        manifest = Manifest(
            title=title,
            finding=finding,
            baseline=infos["baseline"],
            candidate=infos["candidate"],
            install=script.install,
            transcript="",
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
        with ThreadPoolExecutor() as pool:
            reports = pool.submit(Reports, Bundle(manifest, environment, shown, {}), inputs, files[SCRIPT].decode())
            manifest = replace(manifest, transcript=self._transcript(script, files))
        return reports.result().files(manifest) | files | archive.manifest_files(manifest, environment)

    def _transcript(self, script: Script, files: dict[str, bytes]) -> str:
        """Run the script on the files, and return what it prints. Raises NotShownError unless it shows the bug."""
        folder = self.rig.workspace.new_path(".unpacked")
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_bytes(content)
        status, transcript = script.run(folder)
        if status != 1:
            raise NotShownError(
                f"The fault shows here, but repro.py exits {status} in a fresh process, so no bundle was written. "
                f"Share the run instead. The script printed: {transcript}"
            )
        return transcript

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


def _public_info(backend: Backend) -> BackendInfo:
    return BackendInfo(spec=str(public_spec(backend.launch.spec)), description=scrub(backend.traits.description))
