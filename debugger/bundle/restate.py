"""Say a finding again for the small model, whose names, shapes and values are not the run's."""

import re
from dataclasses import replace

from ..analysis.bench import Runner
from ..analysis.explain import explain, observation, plain_finding
from ..backends.launch import optimizer_workaround
from ..runs.results import SIDES, Finding, Side
from .privacy import public_spec, scrub
from .rig import Evidence, Rig
from .sameness import confirmed_reason
from .text import visible

_TROUBLES = {
    "values": "gives wrong values",
    "shape": "gives a wrong shape",
    "error": "raises an error",
    "crash": "crashes",
    "hang": "hangs",
    "nondeterministic": "is nondeterministic",
    "precision": "loses precision",
}
_MOST_OPERATORS = 6


def restate(rig: Rig, arbiter: Runner, evidence: Evidence, original: Finding) -> Finding:
    bench, judgement = evidence.bench, evidence.judgement
    if rig.truth:
        truth = "the expected values" if rig.is_replay else "the operator's definition, computed in float64"
        cause = f"Both sides agree with each other, but not with {truth}: {observation(judgement)}."
        return replace(plain_finding(bench, judgement), kind=original.kind, wrong_side="both", cause=cause)
    fault = explain(bench, arbiter, judgement, original.wrong_side, experiment=True)
    finding = fault.finding
    if fault.clause and finding.pattern != original.pattern:
        # A few elements fit almost any reason, so only the one that the real tensors confirmed is given.
        reason = confirmed_reason(original, evidence)
        cause = finding.cause.replace(fault.clause, reason or observation(judgement))
        finding = replace(finding, kind=original.kind, pattern=original.pattern if reason else "", cause=cause)
    if fault.side:
        workaround = optimizer_workaround(rig.backends[fault.side].launch.spec, finding.optimizers)
        finding = replace(finding, workaround=workaround)
    if rig.precise and finding.wrong_side in rig.precise:
        cures = [cure for cure, _ in rig.backends[_subject(finding)].launch.precision_cures()]
        if cures and replace(rig, backends=rig.precise).judge(bench, judgement.trial).symptom is None:
            cause = f"{finding.cause.removesuffix('.')}; setting {' and '.join(cures)} cures it."
            workaround = "\n".join(f"# Set {cure}." for cure in cures)
            finding = replace(finding, kind=original.kind, cause=cause, workaround=workaround)
    if failure := evidence.symptom.failure:
        # Shortening may cut a path in two, so the runtime's words are scrubbed first.
        clean = replace(failure, message=scrub(failure.message))
        return replace(finding, cause=finding.cause.replace(failure.brief, clean.brief), message=clean.message)
    return finding


def title_of(rig: Rig, evidence: Evidence, finding: Finding) -> str:
    operators = [node.op_type for node in evidence.judgement.cut.nodes]
    what = " + ".join(operators) if len(operators) <= _MOST_OPERATORS else f"{operators[0]} ... {operators[-1]}"
    names = {side: _short_name(rig, side) for side in SIDES}
    if finding.wrong_side in SIDES or rig.truth:
        return visible(f"{what} {_TROUBLES[finding.kind]} in {names[_subject(finding)]}")
    if evidence.symptom.failure:
        return visible(f"{what} {_TROUBLES[finding.kind]} in {names[evidence.symptom.sides[0]]}")
    return visible(f"{what} differs between {names['baseline']} and {names['candidate']}")


def _subject(finding: Finding) -> Side:
    return "baseline" if finding.wrong_side == "baseline" else "candidate"


def _short_name(rig: Rig, side: Side) -> str:
    spec, description = public_spec(rig.backends[side].launch.spec), scrub(rig.backends[side].traits.description)
    if spec.name != "python":
        return re.sub(r" \(.*?\)", "", description) if spec.name == "openvino" else description
    return spec.options["module"] + (" (simulated)" if "simulated" in description.lower() else "")
