"""A `setting`: the model stays as it is, and its session is set up differently."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from ...diagnosis.finding_kinds import is_of_conversion
from ...diagnosis.remedies import fewest
from ...runtimes.ort import OrtSpec
from ...runtimes.spec import NO_TF32, Setting, Spec
from ...runtimes.worker.ort import LEVELS
from ...text import listed
from ..deployment import Deployment, Remedy, setting
from ..goal import Goal

T = TypeVar("T")

_MEANINGS = {
    "threads": "Run on one thread",
    "mem_reuse": "Turn the reuse of buffers off",
    "mem_pattern": "Turn the planning of memory off",
    "config.session.disable_prepacking": "Turn the prepacking of weights off",
}


def full_precision(spec: Spec) -> list[Remedy]:
    """Return a remedy for each setting that trades precision for speed."""
    return [
        setting(f"{'Turn TF32 off' if each == NO_TF32 else 'Compute in full precision'} ({_spelt([each])})", [each])
        for each in spec.precision_settings()
    ]


def settings(goal: Goal) -> Iterator[Remedy]:
    spec = goal.deployment.spec
    findings = goal.fault.findings.values()
    if not isinstance(spec, OrtSpec) or (findings and all(map(is_of_conversion, findings))):
        return
    goal.progress("Trying settings", 0, 0)
    traits = goal.checker.backends(spec).traits
    named = list(dict.fromkeys(name for each in findings for name in each.optimizers))
    others = [name for name in traits.optimizers if name not in named]
    session = [Setting(key, value) for key, value in traits.cures]
    searches = [_fewest(goal, [*others, *named], _without_passes, named), _fewest(goal, session, _with_session)]
    # A pass that only changes the timing of a race would seem to cure it.
    for search in reversed(searches) if goal.fault.repeats and not named else searches:
        yield from search
    levels = list(LEVELS)
    for level in reversed(levels[: levels.index(spec.opt)]):
        yield _at_level(level)


def _fewest(
    goal: Goal, items: Sequence[T], remedy_of: Callable[[Sequence[T]], Remedy], likeliest: Sequence[T] = ()
) -> Iterator[Remedy]:
    """Yield the fewest of the items that cure; or else all of them, so that the report says that they were tried."""

    def suffice(some: Sequence[T]) -> bool:
        return not goal.objection(remedy_of(some))

    if items:
        yield remedy_of(fewest(likeliest, suffice) or fewest(items, suffice) or items)


def _without_passes(names: Sequence[str]) -> Remedy:
    def apply(deployment: Deployment) -> Deployment | None:
        if not isinstance(spec := deployment.spec, OrtSpec) or spec.opt == "none":
            return None
        disabled = "+".join(dict.fromkeys([*spec.disabled, *names]))
        return replace(deployment, spec=spec.with_settings([Setting("disable", disabled)]))

    return Remedy("setting", f"Disable the optimizer pass{'es' * (len(names) > 1)} {listed(names, 6)}", apply)


def _with_session(chosen: Sequence[Setting]) -> Remedy:
    first, *others = (_MEANINGS.get(each.name, f"Set {each.name}") for each in chosen)
    return setting(f"{', '.join([first, *map(str.lower, others)])} ({_spelt(chosen)})", chosen)


def _at_level(level: str) -> Remedy:
    def apply(deployment: Deployment) -> Deployment:
        options = {**deployment.spec.options, "opt": level}
        if level == "none":
            options.pop("disable", None)
        return replace(deployment, spec=replace(deployment.spec, options=options))

    return Remedy("setting", f"Lower the level of optimization (opt={level})", apply)


def _spelt(chosen: Sequence[Setting]) -> str:
    return ",".join(f"{each.name}={each.value}" for each in chosen)
