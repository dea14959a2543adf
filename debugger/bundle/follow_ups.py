"""What a bundle carries of an earlier `fix` and `bisect` of its run."""

from dataclasses import dataclass, replace

from ..runtimes.privacy import scrub
from ..runtimes.releases import NOT_INSTALLED
from ..store.bisections import Bisection, TriedRelease
from ..store.fixes import AppliedRemedy, RemedyKind
from ..store.follow_ups import load_bisection, load_fix
from ..store.run import Run
from ..text import percent

_WITHOUT_NAMES: dict[RemedyKind, str] = {
    "setting": "Change a setting of the runtime.",
    "rewrite": "Rewrite the nodes into others that mean the same by the specification.",
    "precision": "Keep some nodes or tensors in float32.",
    "fallback": "Run these nodes on the other backend.",
    "release": "Use another release.",
}
_REASON_LEFT_OUT = "The runtime's words are left out, since they may name the model's nodes."


@dataclass(frozen=True)
class FollowUps:
    bisection: Bisection | None = None
    remedies: tuple[AppliedRemedy, ...] = ()

    @classmethod
    def of(cls, run: Run, index: int, *, anonymize: bool) -> "FollowUps":
        """Take only what is about this finding, and a remedy only if it was seen to cure the whole model."""
        fix, bisection = load_fix(run), load_bisection(run, index)
        if bisection:
            bisection = replace(bisection, tried=tuple(_public_release(each, anonymize) for each in bisection.tried))
        if not (fix and fix.cured):
            return cls(bisection)
        remedies = (_public_remedy(each, anonymize) for each in fix.remedies if index in each.findings)
        return cls(bisection, tuple(_with_its_limit(each, fix.tolerance) for each in remedies))


def _public_release(release: TriedRelease, anonymize: bool) -> TriedRelease:
    if release.reason.startswith(NOT_INSTALLED):  # pip's words may name the user's index.
        return replace(release, reason="It could not be installed.")
    return replace(release, reason=_REASON_LEFT_OUT) if anonymize and release.reason else release


def _public_remedy(remedy: AppliedRemedy, anonymize: bool) -> AppliedRemedy:
    if anonymize and (remedy.nodes or remedy.kind not in ("setting", "release")):
        return AppliedRemedy(kind=remedy.kind, description=_WITHOUT_NAMES[remedy.kind])
    return AppliedRemedy(kind=remedy.kind, description=scrub(remedy.description), nodes=remedy.nodes)


def _with_its_limit(remedy: AppliedRemedy, tolerance: float) -> AppliedRemedy:
    if remedy.kind != "precision":
        return remedy
    limit = f"The outputs may still be off by up to {percent(tolerance)}."
    return replace(remedy, description=f"{remedy.description.removesuffix('.')}. {limit}")
