"""Which stored values of a node's output can be compared, and which to show first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..store.results import ROLES, Finding, NodeResult, TensorResult
from ..store.run import Run, Source, View
from ..tensors.difference import Difference
from .formats import side_name
from .ids import id_of


@dataclass(frozen=True)
class TensorView:
    label: str
    meaning: str
    stored_as: View
    place: NodeResult | Finding
    """Has the sample and the iterations that the values are from."""
    difference: Difference | None = None
    sides: tuple[Source, Source] = ("baseline", "candidate")
    is_asked_for: bool = False


def hidden_error(finding: Finding) -> tuple[float, float] | None:
    """If the copy's backend hides what float16 costs: the output's error there, and with each result rounded."""
    known = finding.diagnosis.parameters if finding.diagnosis else {}
    return None if known.get("seen_error") is None else (known["seen_error"], known["error"] or 1.0)


def views_of(run: Run, node: NodeResult, tensor: TensorResult, sample: str, *, in_blind_spot: bool) -> list[TensorView]:
    """`sample` is the one that the user has opened, if any."""
    result, whole = run.result, replace(node, sample=run.result.sample)
    fed = "Every node was watched." if in_blind_spot else "Each side was fed its own earlier values."
    views = [TensorView("Accumulated", fed, "accumulated", node, tensor.accumulated)]
    if tensor.own:
        views.append(TensorView("Own", "Both sides were fed the same values.", "own", node, tensor.own))
    if tensor.name in result.outputs and not node.scope:
        meaning = "The whole model ran unobserved."
        views.append(TensorView("Untouched", meaning, "untouched", whole, result.outputs[tensor.name]))
    for index, finding in enumerate(result.findings):
        if (finding.scope, finding.tensor) != (node.scope, tensor.name):
            continue
        label = f"Finding {index + 1}"
        if run.at(finding).tensor(tensor.name, "expected", index) is not None:
            meaning = "Both sides agree, but miss the expected values."
            views.append(TensorView(label, meaning, index, finding, finding.difference, ("expected", "candidate")))
        # Of a node that is guilty alone, the own view is the finding.
        elif finding.difference != tensor.own or finding.kind == "nondeterministic":
            meaning = "These values come from the experiment that showed the fault."
            if hidden_error(finding):
                meaning = "The whole copy ran with each result rounded to float16, as on a GPU (simulated)."
            views.append(TensorView(label, meaning, index, finding, finding.difference))
    if run.at(whole).tensor(tensor.name, "expected") is not None:
        for side in ROLES:
            whose = side_name(side, has_copy=bool(result.other_model))
            meaning = f"The {whose} against the values given as expected."
            judged = result.expected.get(side, {}).get(tensor.name)
            stored_as: View = "expected" if judged else "accumulated"
            views.append(TensorView(f"Expected, {whose}", meaning, stored_as, whole, judged, ("expected", side)))
    for label, place in _other_places(run, node, sample):
        if place != node and run.at(place).tensor(tensor.name, "baseline") is not None:
            views.append(TensorView(label, fed, "accumulated", place, is_asked_for=True))
    return views


def _other_places(run: Run, node: NodeResult, sample: str) -> Iterator[tuple[str, NodeResult]]:
    """A node's figures are from one sample and one iteration, but the run may hold its values from others too."""
    if sample:
        yield "Open sample", replace(node, sample=sample)
    for defect in run.result.defects:
        if defect.sample and id_of(defect) == id_of(node):
            yield "Defect", replace(node, sample=defect.sample, iterations=defect.iterations)


def most_telling(views: list[TensorView], finding: int | None) -> TensorView:
    """Return a view that was asked for, else the open finding's, else any finding's, else one beyond rounding."""
    of_findings = sorted(
        (view for view in views if isinstance(view.stored_as, int)), key=lambda v: v.stored_as != finding
    )
    own_first = sorted(views, key=lambda view: view.stored_as != "own")
    beyond_rounding = [view for view in own_first if view.difference and view.difference.beyond_rounding]
    return [*(view for view in views if view.is_asked_for), *of_findings, *beyond_rounding, *views][0]
