"""Whose releases are searched for a finding. This needs no worker and no network."""

from ..diagnosis.causes import Departure, NarrowModel
from ..diagnosis.finding_kinds import is_of_conversion
from ..errors import DebuggerError
from ..reduction.workers import chosen_finding
from ..runtimes.installable import InstallableSpec
from ..runtimes.registry import parse_spec
from ..store.results import ROLES, Comparison, Role
from .releases import has_releases, releases_of

_WITH_RELEASES = "Only ort-cpu, ort-cuda, ort-tensorrt and openvino have."


def subject_of(result: Comparison, index: int) -> tuple[Role, InstallableSpec]:
    """Return the wrong side, or else the candidate. Raises DebuggerError if no release could make a difference."""
    finding = chosen_finding(result, index)
    if is_of_conversion(finding) or (finding.diagnosis and finding.diagnosis.id in (Departure.id, NarrowModel.id)):
        raise DebuggerError(
            "This fault lies in the model, whatever runs it, so no release of a runtime broke it. "
            "Try `onnx-debugger fix`, or report it with `onnx-debugger bundle`."
        )
    specs = {role: parse_spec(getattr(result, role).spec) for role in ROLES}
    suspects: list[Role] = ["baseline"] if finding.wrong_side == "baseline" else ["candidate"]
    for role in [*suspects, "baseline"] if finding.wrong_side == "both" else suspects:
        if has_releases(spec := specs[role]):
            return role, spec
    name = specs[suspects[0]].name
    if finding.wrong_side != "unknown":
        raise DebuggerError(f"The wrong side is {name}, which has no releases to search. {_WITH_RELEASES}")
    raise DebuggerError(
        f"The candidate is {name}, which has no releases to search. {_WITH_RELEASES} "
        "Compare again with one of those as the candidate (--candidate)."
    )


def why_not_bisectable(result: Comparison, index: int) -> str:
    """Return the reason, or "" if the finding can be bisected."""
    try:
        subject_of(result, index)
    except DebuggerError as error:
        return str(error)
    return ""


def planned_download(result: Comparison, index: int) -> str:
    """Say how much a search would download. This asks the index, which takes some seconds, and installs nothing."""
    releases = releases_of(subject_of(result, index)[1])
    return " ".join([releases.download, *releases.notes])
