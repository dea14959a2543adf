"""Which of a session's runs look wrong, going by the runs that were made anyway."""

from collections.abc import Iterator, Sequence

from ...comparison.comparator import Comparator, Outcomes
from ...comparison.judge import Judgement, beyond, compare_values, failures_in, within_noise
from ...comparison.rounding import plain_allowances
from ...comparison.trial import Trial
from ...options import ACCEPTABLE_ERROR
from ...runtimes.outcome import Outcome
from ...store.results import ROLES, Role
from ...tensors.workspace import holds
from ...text import format_shape, percent
from .life import Run, is_dear
from .untouched import Untouched

_SURPRISE = 8
_FEW_BLOCKS = 64  # Up to here a fresh session costs next to nothing, so it is made without a doubt too.


def has_varied(comparator: Comparator, untouched: Untouched) -> bool:
    """Whether a side's last run of the sample was not as its first."""
    return bool(untouched.life[1:] and doubted_sides(comparator, untouched.life[0], untouched.life[-1]))


def doubted_sides(comparator: Comparator, first: Run, run: Run) -> list[Role]:
    """Return the sides whose run is worth a fresh session, the candidate first. It runs nothing."""
    roles, trial = list(reversed(ROLES)), run.trials["baseline"]
    failed = [role for role, failure in failures_in(run.outcomes).items() if not failure.is_unsupported]
    if run.feeds == first.feeds:
        return [
            role
            for role in roles
            if role in failed or differ(comparator, trial, first.outcomes[role], run.outcomes[role])
        ]
    if failures := failures_in(run.outcomes):
        return failed if len(failures) == 1 else []
    sides = list(map(comparator.model_side, ROLES))
    if len(comparator.alignment.blocks) <= _FEW_BLOCKS and not any(map(is_dear, sides)):
        return roles
    # Both sides may share the fault. But some outputs do not depend on the data, and that is not worth an engine.
    unmoved = all(holds(first.outcomes[role].values, run.outcomes[role].values) for role in ROLES)
    has_engines = any(side.traits.builds_engines for side in sides)
    if unmoved:
        return [] if has_engines else roles
    usual, now = (_compared(comparator, trial, each.outcomes) for each in (first, run))
    # Where the sides differ on the sample already, that could hide a second fault.
    has_fault = not has_engines and any(usual.errors[name] > ACCEPTABLE_ERROR for name in beyond(usual.differences))
    is_surprising = any(now.errors[name] > _SURPRISE * usual.errors[name] for name in beyond(now.differences))
    if has_engines and is_surprising:
        is_surprising = not within_noise(comparator, now)
    return roles if has_fault or is_surprising else []


def notes_on_other_feeds(comparator: Comparator, first: Run, runs: Sequence[Run]) -> Iterator[str]:
    """The verdict is on the user's inputs. But what the sides made of others must not go untold."""
    for run in (run for run in runs if run.feeds != first.feeds):
        failures, what = failures_in(run.outcomes), ""
        if len(failures) == 1 and not any(each.is_unsupported for each in failures.values()):
            ((role, failure),) = failures.items()
            what = f"only the {role} fails ({failure.brief})"
        elif not failures:
            usual, now = (_compared(comparator, each.trials["baseline"], each.outcomes) for each in (first, run))
            bars = {name: max(_SURPRISE * usual.errors[name], ACCEPTABLE_ERROR) for name in beyond(now.differences)}
            if (far := [name for name, bar in bars.items() if now.errors[name] > bar]) and not within_noise(
                comparator, now
            ):
                what = f"the error of '{far[0]}' is {percent(now.errors[far[0]])}"
        if what:
            resized = (
                f"'{name}' of {format_shape(each.shape)}"
                for name, each in run.feeds.items()
                if each.shape != first.feeds[name].shape
            )
            yield (
                f"Each session was also fed {', '.join(resized) or 'other values'}, made up from the sample, and there "
                f"{what}. That is no part of the verdict. Search for such inputs (--hunt) to name the node."
            )


def differ(comparator: Comparator, trial: Trial, one: Outcome, other: Outcome) -> bool:
    if one.failure or other.failure or holds(one.values, other.values):
        return False
    return bool(beyond(_compared(comparator, trial, {"baseline": one, "candidate": other}).differences))


def _compared(comparator: Comparator, trial: Trial, outcomes: Outcomes) -> Judgement:
    allowances = plain_allowances(comparator, trial.region)
    differences = compare_values(outcomes["baseline"].values, outcomes["candidate"].values, allowances)
    return Judgement(trial, outcomes, None, differences, allowances)
