"""Say what a session does wrong in a later run, and which side's does."""

from dataclasses import replace
from typing import Literal

from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement
from ..comparison.side import ModelSide
from ..runtimes.outcome import Outcome
from ..store.results import ROLES, Role
from ..tensors.workspace import holds
from .causes import LaterRun


def later_run(comparator: Comparator, judgement: Judgement) -> tuple[LaterRun, list[Role]]:
    """Return the cause, and the sides whose later run differs from their own fresh one, the judged side first."""
    trial = judgement.trial
    sides = {role: replace(comparator.model_side(role), is_fresh=False) for role in reversed(ROLES)}
    fresh = {role: side.fresh().run(trial) for role, side in sides.items()}
    judged = [role for role in sides if _differs(judgement, fresh[role], judgement.outcomes[role])]
    others = (role for role in sides if role not in judged)
    wrong = judged + [role for role in others if _differs(judgement, fresh[role], sides[role].run(trial))]
    if all(holds(feeds, trial.feeds) for feeds in trial.earlier):
        return LaterRun(len(trial.earlier) + 1, "the same inputs", None), wrong
    is_resized = any(feeds[name].shape != each.shape for feeds in trial.earlier for name, each in trial.feeds.items())
    returns = _old_result(judgement, sides[judged[0]], judgement.outcomes[judged[0]]) if judged else None
    return LaterRun(len(trial.earlier) + 1, "another shape" if is_resized else "other data", returns), wrong


def _differs(judgement: Judgement, fresh: Outcome, later: Outcome) -> bool:
    if fresh.failure or later.failure:
        return not fresh.failure and later.failure is not None and not later.failure.is_unsupported
    return not judgement.matches(fresh.values, later.values)


def _old_result(judgement: Judgement, side: ModelSide, wrong: Outcome) -> Literal["previous", "first"] | None:
    """A side that returns its first result for ever is still wrong when it is fed the same inputs once more."""
    trial = judgement.trial

    def is_returned(outcome: Outcome) -> bool:
        return not (outcome.failure or wrong.failure) and judgement.matches(outcome.values, wrong.values)

    if is_returned(side.fresh().run(trial.fed(trial.earlier[0]))) and is_returned(side.run(trial.after(trial.runs))):
        return "first"
    return "previous" if is_returned(side.fresh().run(trial.fed(trial.earlier[-1]))) else None
