"""Which of a session's runs look wrong, going by the runs that were made anyway."""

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
_FEW_NODES = 64  # Up to here a fresh session costs next to nothing, so it is made without a doubt too.


def has_varied(comparator: Comparator, untouched: Untouched) -> bool:
    """Whether a side's last run of the sample was not as its first."""
    return bool(untouched.life[1:] and doubted_sides(comparator, untouched.life[0], untouched.life[-1]))


def doubted_sides(comparator: Comparator, first: Run, run: Run, *, has_culprit: bool = False) -> list[Role]:
    """Return the sides whose run is worth a fresh session, the candidate first. Neither side runs for that."""
    roles, trial = list(reversed(ROLES)), run.trials["baseline"]
    failures = failures_in(run.outcomes)
    failed = [role for role, failure in failures.items() if not failure.is_unsupported]
    if run.feeds == first.feeds:
        changed = [role for role in roles if differ(comparator, trial, first.outcomes[role], run.outcomes[role])]
        return [role for role in roles if role in failed or role in changed]
    is_cheap = not is_dear(comparator, first.outcomes, run.outcomes)
    if run.has_spared_a_side:  # The inputs are probably invalid.
        return [role for role in failed if is_cheap and failures[role].kind != "hang"]
    if failures:
        return failed if len(failures) == 1 else []
    if is_cheap and sum(1 for _ in comparator.alignment.graph.walk()) <= _FEW_NODES:
        return roles
    has_engines = any(comparator.model_side(role).traits.builds_engines for role in ROLES)
    # Both sides may share the fault. But some outputs do not depend on the data, and that is not worth an engine.
    if all(holds(first.outcomes[role].values, run.outcomes[role].values) for role in ROLES):
        return [] if has_engines else roles
    now = _compared(comparator, trial, run.outcomes)
    if has_engines:
        return roles if _further_off(comparator, first, now) and not within_noise(comparator, now) else []
    # What a culprit does to the outputs could hide a second fault.
    return roles if (has_culprit and beyond(now.differences)) or _further_off(comparator, first, now) else []


def note_on(comparator: Comparator, first: Run, run: Run) -> str:
    """The verdict is on the user's inputs. But if the sides part on the made-up ones, that must not go untold."""
    if run.feeds == first.feeds or run.has_spared_a_side or not (what := _parting(comparator, first, run)):
        return ""
    resized = (
        f"'{name}' of {format_shape(each.shape)}"
        for name, each in run.feeds.items()
        if each.shape != first.feeds[name].shape
    )
    return (
        f"Each session was also fed {', '.join(resized) or 'other values'}, made up from the sample, and there {what}. "
        "That is no part of the verdict. Search for such inputs (--hunt) to name the node."
    )


def _parting(comparator: Comparator, first: Run, run: Run) -> str:
    if failures := failures_in(run.outcomes):
        role, failure = next(iter(failures.items()))
        return f"only the {role} fails ({failure.brief})"
    now = _compared(comparator, run.trials["baseline"], run.outcomes)
    far = [name for name in _further_off(comparator, first, now) if now.errors[name] > ACCEPTABLE_ERROR]
    if not far or within_noise(comparator, now):
        return ""
    return f"the error of '{far[0]}' is {percent(now.errors[far[0]])}"


def _further_off(comparator: Comparator, first: Run, now: Judgement) -> list[str]:
    """Return the outputs on which the sides are beyond rounding, and much further apart than on the sample."""
    if not (names := beyond(now.differences)):
        return []
    usual = _compared(comparator, now.trial, first.outcomes)
    return [name for name in names if now.errors[name] > _SURPRISE * usual.errors[name]]


def differ(comparator: Comparator, trial: Trial, one: Outcome, other: Outcome) -> bool:
    if one.failure or other.failure or holds(one.values, other.values):
        return False
    return bool(beyond(_compared(comparator, trial, {"baseline": one, "candidate": other}).differences))


def _compared(comparator: Comparator, trial: Trial, outcomes: Outcomes) -> Judgement:
    allowances = plain_allowances(comparator, trial.region)
    differences = compare_values(outcomes["baseline"].values, outcomes["candidate"].values, allowances)
    return Judgement(trial, outcomes, None, differences, allowances)
