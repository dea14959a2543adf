"""Which stored values of a node's output can be compared, and which to show first."""

from dataclasses import dataclass

from ..runs import store
from ..runs.results import SIDES, Difference, TensorResult
from ..runs.store import Source


@dataclass(frozen=True)
class View:
    label: str
    meaning: str
    stored_as: store.View
    difference: Difference | None = None
    sides: tuple[Source, Source] = ("baseline", "candidate")


def views_of(run: store.Run, tensor: TensorResult) -> list[View]:
    result = run.result
    views = [View("Accumulated", "Each side was fed its own earlier values.", "accumulated", tensor.accumulated)]
    if tensor.own:
        views.append(View("Own", "Both sides were fed the same values.", "own", tensor.own))
    if tensor.name in result.outputs:
        views.append(View("Untouched", "The whole model ran unobserved.", "untouched", result.outputs[tensor.name]))
    for index, finding in enumerate(result.findings):
        if finding.tensor != tensor.name:
            continue
        label = f"Finding {index + 1}"
        if run.tensor(tensor.name, "expected", index) is not None:
            meaning = "Both sides agree, but miss the expected values."
            views.append(View(label, meaning, index, finding.difference, ("expected", "candidate")))
        # Of a node that is guilty alone, the own view is the finding.
        elif finding.difference != tensor.own or finding.kind == "nondeterministic":
            meaning = "These values come from the experiment that showed the fault."
            views.append(View(label, meaning, index, finding.difference))
    if run.tensor(tensor.name, "expected") is not None:
        for side in SIDES:
            meaning = f"The {side} against the values given as expected."
            views.append(View(f"Expected, {side}", meaning, "accumulated", sides=("expected", side)))
    return views


def most_telling(views: list[View], finding: int | None) -> View:
    """Return the view of the open finding, else of any finding, else the first that shows more than rounding."""
    of_findings = sorted(
        (view for view in views if isinstance(view.stored_as, int)), key=lambda v: v.stored_as != finding
    )
    own_first = sorted(views, key=lambda view: view.stored_as != "own")
    beyond_rounding = [view for view in own_first if view.difference and view.difference.beyond_rounding]
    return [*of_findings, *beyond_rounding, *views][0]
