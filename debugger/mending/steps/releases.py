"""A `release`: the same model and settings, on another release of the runtime."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from ...bisection.releases import has_releases, nearest_good, releases_of
from ...bisection.search import Result
from ...diagnosis.finding_kinds import is_of_conversion
from ...errors import DebuggerError
from ...runtimes.installable import InstallableSpec
from ..deployment import Deployment, Remedy
from ..goal import Goal
from ..sides import is_only_expected, is_too_narrow

_SEARCH = "Move to another release"


def releases(goal: Goal) -> Iterator[Remedy]:
    """The right side's release is known to be good, and is installed. Any other takes a search."""
    spec, right, findings = goal.deployment.spec, goal.checker.sides.right, goal.fault.findings.values()
    is_the_models = all(is_of_conversion(each) or is_too_narrow(each) or is_only_expected(each) for each in findings)
    if is_the_models or not has_releases(spec):
        return
    own, faulty = goal.checker.backends(spec).traits.release, goal.checker.sides.wrong.traits.release
    if type(right.spec) is type(spec) and right.traits.release != own:
        known = spec.at_release(right.traits.release)
        if goal.limits.installs or not known.download:
            yield _moving_to(known, faulty)
    if all(each.reaches_outputs is False for each in findings):
        goal.give_up("release", _SEARCH, "None was searched for, as the fault reaches no output.")
        return
    if not goal.limits.installs:
        goal.give_up("release", _SEARCH, "None was searched for, as installing is switched off.")
        return

    def test(other: InstallableSpec) -> Result:
        goal.progress(f"Trying release {other.options['version']}", 0, 0)
        try:
            _ = goal.checker.backends(other).traits
        except DebuggerError:
            return "skipped"
        finally:
            goal.checker.backends(other).restart()
        return "bad" if goal.objection(_moving_to(other, faulty)) else "good"

    goal.progress("Listing the releases", 0, 0)
    known_releases = releases_of(spec)
    logging.getLogger("onnx_debugger").warning(known_releases.download)
    if good := nearest_good(known_releases, own, test):
        yield _moving_to(good, faulty)
    else:
        why = "None that a search of the installable releases tried cures it."
        goal.give_up("release", _SEARCH, " ".join([why, *known_releases.notes]))


def _moving_to(spec: InstallableSpec, faulty: str) -> Remedy:
    version = spec.options["version"]

    def apply(deployment: Deployment) -> Deployment | None:
        if not has_releases(deployment.spec):
            return None
        return replace(deployment, spec=deployment.spec.at_release(version), faulty_release=faulty)

    return Remedy("release", f"Move from {spec.release(version).version.runtime} {faulty} to {version}", apply)
