"""The files of a bundle, for one piece of evidence."""

from dataclasses import dataclass

from ..comparison.side import ModelSide
from ..errors import DebuggerError
from ..options import DEFAULT_TIMEOUT
from ..reduction.harness import Evidence, Harness
from ..store.results import ROLES, BackendInfo, Comparison, Finding
from ..store.summary import place_in_words
from . import archive
from .archive import Bundle, Manifest
from .edges import is_plain
from .environment import describe_machine
from .privacy import scrub
from .report import model_text, report_files
from .restate import culprits_of, restate, title_of
from .script import SCRIPT, Script, write_script
from .templating import visible


class NotShownError(DebuggerError):
    """`repro.py` did not exit 1."""


@dataclass(frozen=True)
class Packer:
    harness: Harness
    result: Comparison
    original: Finding
    anonymized: bool
    notes: list[str]

    def files(self, evidence: Evidence) -> dict[str, bytes]:
        """Return a bundle's files, once its script has shown the bug."""
        harness, trial = self.harness, evidence.judgement.trial
        finding = restate(harness, evidence, self.original)
        title, culprits = title_of(harness, evidence, finding), culprits_of(evidence)
        if not self.anonymized:
            culprits += visible(place_in_words(self.original.scope, self.original.iterations))
        timeout = self.result.timeout or DEFAULT_TIMEOUT
        script = write_script(harness, evidence, finding.wrong_side, f"{title}\nAt {culprits}.", timeout)
        inputs, outputs = {name: stored.load() for name, stored in trial.feeds.items()}, self._outputs(evidence)
        model = harness.model_of(evidence.comparator, trial).SerializeToString()
        files = {"model.onnx": model, "inputs.npz": archive.npz(inputs), **script.files}
        files |= {archive.outputs_file(source): archive.npz(arrays) for source, arrays in outputs.items()}

        infos = {role: _public_info(side) for role, side in harness.sides.items()}
        tolerance = (
            [f"Differences up to {harness.tolerance:g} of a tensor's scale are accepted."] if harness.tolerance else []
        )
        manifest = Manifest(
            title=title,
            finding=finding,
            baseline=infos["baseline"],
            candidate=infos["candidate"],
            install=script.install,
            transcript=self._transcript(script, files),
            model_text=model_text(evidence.reproducer.model),
            nodes=len(evidence.reproducer.graph.nodes),
            anonymized=self.anonymized,
            notes=(script.method, *tolerance, *self.notes),
            culprits=culprits,
            modules=script.modules,
        )
        environment = describe_machine(script.interpreter)
        environment |= {f"{side.capitalize()} runtime": infos[side].description for side in ROLES}
        shown = {
            source: arrays[name] for source, arrays in outputs.items() for name in arrays if name == finding.tensor
        }
        shown = {source: each.astype(str) if each.dtype == object else each for source, each in shown.items()}
        reports = report_files(Bundle(manifest, environment, shown, {}), inputs, files[SCRIPT].decode())
        return reports | files | archive.manifest_files(manifest, environment)

    def _transcript(self, script: Script, files: dict[str, bytes]) -> str:
        """Run the script on the files, and return what it prints. Raises NotShownError unless it shows the bug."""
        folder = self.harness.sides["baseline"].workspace.new_path(".unpacked")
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
        outputs: dict[str, archive.Arrays] = {side: evidence.outputs(side) for side in ROLES}
        if self.harness.truth:
            outcome = self.harness.sides["baseline"].on(evidence.reproducer.graph).run(evidence.judgement.trial)
            outputs["expected"] = outputs["baseline"]
            outputs["baseline"] = {name: stored.load() for name, stored in outcome.values.items()}
        return {
            source: {name: value for name, value in arrays.items() if is_plain(value)}
            for source, arrays in outputs.items()
        }


def _public_info(side: ModelSide) -> BackendInfo:
    return BackendInfo(spec=str(side.spec.without_paths()), description=scrub(side.traits.description))
