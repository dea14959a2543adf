"""Excuse an If or a loop whose sides differ only because its body magnifies rounding."""

from collections.abc import Sequence
from dataclasses import replace

from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement, judge
from ...comparison.trace import Trace
from ...comparison.visits import stepped_outputs
from ...store.results import ROLES, Role
from ..investigation import Investigation
from .bodies import MOST_EXAMINED


def only_rounds(comparator: Comparator, failing: Judgement, runs: Sequence[Investigation]) -> bool:
    """`failing` is of the node alone, and `runs` are the examined runs of its body."""
    is_innocent = 0 < len(runs) < MOST_EXAMINED and not any(each.diagnoses for each in runs)
    if not (is_innocent and failing.symptom and failing.symptom.kind == "values"):
        return False
    if failing.region.nodes[0].op_type == "If":
        return _is_within_noise_of_branch(failing, runs[0])
    # Each iteration is right on the same inputs. What is left to doubt is how a side passes values between them.
    return all(_is_its_steps(comparator, failing, role) for role in ROLES)


def _is_within_noise_of_branch(failing: Judgement, run: Investigation) -> bool:
    """A branch's noise is measured node by node, and so better than that of the If as a whole."""
    outer_names = failing.region.nodes[0].proto.output
    names = dict(zip((value.name for value in run.graph.proto.graph.output), outer_names, strict=False))
    if len(names) != len(run.graph.outputs) or len(names) != len(outer_names) or not all(outer_names):
        return False
    outcomes = {
        role: replace(outcome, values={inner: outcome.values[outer] for inner, outer in names.items()})
        for role, outcome in failing.outcomes.items()
    }
    return judge(run.examination.comparator, run.examination.whole.trial, done=[outcomes]).symptom is None


def _is_its_steps(comparator: Comparator, failing: Judgement, role: Role) -> bool:
    """Both sides step through the baseline's node, or a second model's other start or direction would be excused."""
    side = comparator.model_side(role).on(comparator.alignment.graph)
    stepped = stepped_outputs(Trace(side, failing.trial.symbols, failing.trial.feeds), failing.region.nodes[0])
    return stepped is not None and failing.matches(stepped, failing.outcomes[role].values)
