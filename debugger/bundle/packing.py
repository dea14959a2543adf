"""The files of a bundle, for one piece of evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..comparison.side import ModelSide
from ..options import DEFAULT_TIMEOUT
from ..reduction.harness import Evidence, Harness
from ..reduction.reproducer import Reproducer
from ..runtimes.privacy import scrub
from ..store.results import ROLES, BackendInfo, Comparison, Finding
from ..store.summary import place_in_words
from ..templating import visible
from . import archive
from .archive import Bundle, Manifest
from .edges import is_plain
from .environment import describe_machine
from .follow_ups import FollowUps
from .report import model_text, report_files
from .restate import culprits_of, restate, title_of
from .script import SCRIPT, Script, write_script

NOT_SHRUNK = "Smaller tensors did not show the bug in a fresh process, so they have their full size."


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a bundle says of its fault, as in its `Manifest`."""

    title: str
    finding: Finding
    culprits: str
    reproducer: Reproducer
    notes: Sequence[str]
    follow_ups: FollowUps
    anonymized: bool = False
    copy: archive.Copy | None = None


@dataclass(frozen=True)
class Packer:
    harness: Harness
    result: Comparison
    original: Finding
    anonymized: bool
    notes: list[str]
    follow_ups: FollowUps

    def files(self, evidence: Evidence) -> dict[str, bytes]:
        """Return a bundle's files, once its script has shown the bug."""
        harness, trial = self.harness, evidence.judgement.trial
        finding = restate(harness, evidence, self.original)
        title, culprits = title_of(harness, evidence, finding), culprits_of(evidence.judgement.region.nodes)
        if not self.anonymized:
            culprits += visible(place_in_words(self.original.scope, self.original.iterations))
        timeout = self.result.timeout or DEFAULT_TIMEOUT
        script = write_script(harness, evidence, finding.wrong_side, f"{title}\nAt {culprits}.", timeout)
        inputs, outputs = {name: stored.load() for name, stored in trial.feeds.items()}, self._outputs(evidence)
        model = harness.model_of(evidence.comparator, trial).SerializeToString()
        files = {"model.onnx": model, "inputs.npz": archive.npz(inputs)}
        described = Description(
            title=title,
            finding=finding,
            culprits=culprits,
            reproducer=evidence.reproducer,
            notes=self.notes,
            follow_ups=self.follow_ups,
            anonymized=self.anonymized,
        )
        return with_reports(files, described, harness, script, inputs, outputs)

    def _outputs(self, evidence: Evidence) -> dict[str, archive.Arrays]:
        outputs: dict[str, archive.Arrays] = {side: evidence.outputs(side) for side in ROLES}
        if self.harness.truth:
            outcome = self.harness.sides["baseline"].on(evidence.reproducer.graph).run(evidence.judgement.trial)
            outputs["expected"] = outputs["baseline"]
            outputs["baseline"] = {name: stored.load() for name, stored in outcome.values.items()}
        return outputs


def with_reports(
    files: Mapping[str, bytes],
    described: Description,
    harness: Harness,
    script: Script,
    inputs: dict[str, Any],
    outputs: Mapping[str, archive.Arrays],
) -> dict[str, bytes]:
    """Add the outputs, the script, the reports and the manifest. Raises NotShownError unless the script exits 1."""
    outputs = {
        source: {name: each for name, each in arrays.items() if is_plain(each)} for source, arrays in outputs.items()
    }
    files = {**files, **script.files}
    files |= {archive.outputs_file(source): archive.npz(arrays) for source, arrays in outputs.items()}
    infos = {role: _public_info(side) for role, side in harness.sides.items()}
    tolerance = (
        [f"Differences up to {harness.tolerance:g} of a tensor's scale are accepted."] if harness.tolerance else []
    )
    manifest = Manifest(
        title=described.title,
        finding=described.finding,
        baseline=infos["baseline"],
        candidate=infos["candidate"],
        install=script.install,
        transcript=script.transcript(files, harness.sides["baseline"].workspace.new_path(".unpacked")),
        model_text=model_text(described.reproducer.model),
        nodes=len(described.reproducer.graph.nodes),
        anonymized=described.anonymized,
        notes=(script.method, *tolerance, *described.notes),
        culprits=described.culprits,
        modules=script.modules,
        copy=described.copy,
        bisection=described.follow_ups.bisection,
        remedies=described.follow_ups.remedies,
    )
    environment = describe_machine(script.interpreter)
    environment |= {f"{side.capitalize()} runtime": infos[side].description for side in ROLES}
    tensor = described.finding.tensor
    shown = {source: arrays[name] for source, arrays in outputs.items() for name in arrays if name == tensor}
    shown = {source: each.astype(str) if each.dtype == object else each for source, each in shown.items()}
    reports = report_files(Bundle(manifest, environment, shown, {}), inputs, files[SCRIPT].decode())
    return reports | files | archive.manifest_files(manifest, environment)


def _public_info(side: ModelSide) -> BackendInfo:
    return BackendInfo(spec=str(side.spec.without_paths()), description=scrub(side.traits.description))
