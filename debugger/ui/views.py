"""Which stored values of a node's output can be compared, and which to show first."""

from dataclasses import dataclass

from ..store.results import ROLES, Comparison, NodeResult, TensorResult
from ..store.run import Run, Source, View
from ..tensors.difference import Difference


@dataclass(frozen=True)
class TensorView:
    label: str
    meaning: str
    stored_as: View
    difference: Difference | None = None
    sides: tuple[Source, Source] = ("baseline", "candidate")

    def sample(self, result: Comparison, node: NodeResult) -> str:
        """Return the sample that its values are from."""
        if isinstance(self.stored_as, int):
            return result.findings[self.stored_as].sample
        return (
            node.sample if self.stored_as in ("accumulated", "own") and self.sides[0] != "expected" else result.sample
        )


def views_of(run: Run, node: NodeResult, tensor: TensorResult, *, in_blind_spot: bool) -> list[TensorView]:
    result, run = run.result, run.at(node)
    fed = "Every node was watched." if in_blind_spot else "Each side was fed its own earlier values."
    views = [TensorView("Accumulated", fed, "accumulated", tensor.accumulated)]
    if tensor.own:
        views.append(TensorView("Own", "Both sides were fed the same values.", "own", tensor.own))
    if tensor.name in result.outputs and not node.scope:
        views.append(
            TensorView("Untouched", "The whole model ran unobserved.", "untouched", result.outputs[tensor.name])
        )
    for index, finding in enumerate(result.findings):
        if (finding.scope, finding.tensor) != (node.scope, tensor.name):
            continue
        label = f"Finding {index + 1}"
        if run.at(finding).tensor(tensor.name, "expected", index) is not None:
            meaning = "Both sides agree, but miss the expected values."
            views.append(TensorView(label, meaning, index, finding.difference, ("expected", "candidate")))
        # Of a node that is guilty alone, the own view is the finding.
        elif finding.difference != tensor.own or finding.kind == "nondeterministic":
            meaning = "These values come from the experiment that showed the fault."
            views.append(TensorView(label, meaning, index, finding.difference))
    if run.tensor(tensor.name, "expected", sample=result.sample) is not None:
        for side in ROLES:
            meaning = f"The {side} against the values given as expected."
            judged = result.expected.get(side, {}).get(tensor.name)
            stored_as: View = "expected" if judged else "accumulated"
            views.append(TensorView(f"Expected, {side}", meaning, stored_as, judged, ("expected", side)))
    return views


def most_telling(views: list[TensorView], finding: int | None) -> TensorView:
    """Return the view of the open finding, else of any finding, else the first that shows more than rounding."""
    of_findings = sorted(
        (view for view in views if isinstance(view.stored_as, int)), key=lambda v: v.stored_as != finding
    )
    own_first = sorted(views, key=lambda view: view.stored_as != "own")
    beyond_rounding = [view for view in own_first if view.difference and view.difference.beyond_rounding]
    return [*of_findings, *beyond_rounding, *views][0]
