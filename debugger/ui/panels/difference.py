"""The diff view of one node: choose an output and a view, then show what suits its values."""

from typing import Any

import numpy as np
import streamlit as st

from ...store.results import ROLES, Cost, NodeResult, TensorResult
from ...tensors.dtypes import is_float
from ...tensors.elements import is_text
from ...tensors.packs import same_bits
from ...tensors.ports import Port
from ...text import counted, format_shape
from .. import components, markup
from ..figures.heatmaps import pooled_figure
from ..formats import number_text, side_name
from ..ids import id_of
from ..loading import OpenRun
from ..markup import tag
from ..ranges import range_of_twin
from ..tensors.pairs import Pair
from ..views import TensorView, most_telling, views_of
from . import slices, tensor_numbers, value_range
from .shown import Shown


@st.cache_resource(max_entries=3, show_spinner=False)
def _pair(version: str, _left: np.ndarray, _right: np.ndarray, relative: bool) -> Pair:
    return Pair.of(_left, _right, relative=relative)


def _pick_output(opened: OpenRun, node: NodeResult, cost: Cost | None, key: str) -> TensorResult:
    if len(node.outputs) == 1:
        return node.outputs[0]
    blamed = {finding.tensor for finding in opened.run.result.findings if finding.scope == node.scope}
    blamed = {cost.tensor} if cost and any(each.name == cost.tensor for each in node.outputs) else blamed
    outputs = {output.name: output for output in node.outputs}
    worst = max(
        node.outputs,
        key=lambda each: (each.name in blamed, bool(each.accumulated and each.accumulated.beyond_rounding)),
    )
    names = list(outputs)
    name = st.selectbox("Output", names, names.index(worst.name), key=key, width=220, label_visibility="collapsed")
    return outputs[name]


def _switch(label: str, options: list[str], default: str, key: str) -> str:
    if len(options) == 1:
        return default
    return st.segmented_control(label, options, default=default, required=True, key=key, label_visibility="collapsed")


def _pick_items(left: Any, right: Any, key: str) -> tuple[np.ndarray | None, np.ndarray | None, str]:
    """Return two arrays as they are, and of two sequences the items that the user picks, with a key for them."""
    while isinstance(left, list) or isinstance(right, list):
        left, right = (value if isinstance(value, list) else [] for value in (left, right))
        if not left and not right:
            return np.empty(0), np.empty(0), key
        differing = (index for index, items in enumerate(zip(left, right, strict=False)) if not same_bits(*items))
        items = range(max(len(left), len(right)))
        item = st.selectbox(
            "Item of the sequence",
            items,
            next(differing, 0),
            "Item {}".format,
            key,
            width=120,
            label_visibility="collapsed",
        )
        left, right = (value[item] if item < len(value) else None for value in (left, right))
        key += f" {item}"
    return left, right, key


def _beyond_range(port: Port | None, left: np.ndarray | None, right: np.ndarray | None) -> int:
    """Count the original's values that the copy's type for them does not hold."""
    if left is None or right is None or left.shape != right.shape or not is_float(left.dtype):
        return 0
    is_beyond = np.isinf(right)
    if port and (quantiser := port.quantiser):
        (low, high), slack = quantiser.limits, abs(quantiser.scale) / 2
        is_beyond = (left < low - slack) | (left > high + slack)
    return int((is_beyond & np.isfinite(left)).sum())


def _judgement(view: TensorView, beyond_range: int = 0) -> str:
    """Say what the run made of this view. A region's check passes the values that are beyond a narrower type."""
    difference = view.difference
    if difference is None or difference.kind == "shape":
        return ""
    if difference.kind == "identical":
        return "The values are identical."
    if difference.kind == "values":
        worst = f", the worst at {list(difference.worst_index)}" if difference.worst_index else ""
        return f"{counted(difference.count, 'element')} beyond rounding{worst}."
    if beyond_range:
        return f"{counted(beyond_range, 'element')} beyond the range of the copy's type. Rounding explains the rest."
    if difference.worst_index is None:
        return "Rounding explains the difference."
    return f"They differ only by rounding, by {number_text(difference.absolute, 2)} at most."


def _caveat(
    view: TensorView, names: list[str], left: np.ndarray | None, right: np.ndarray | None
) -> tuple[str, str] | None:
    if left is None and right is None:
        return "No values were stored for this view.", "The node did not run, or it is a constant."
    if left is None or right is None:
        return f"The {names[right is None]} has no such values.", "So there is no difference to show."
    if left.shape != right.shape:
        shapes = f"The {names[0]} is {format_shape(left.shape)} and the {names[1]} {format_shape(right.shape)}."
        how = "The difference covers the indices that both have." if left.ndim == right.ndim else "Both are flattened."
        return "The shapes differ.", f"{shapes} {how}"
    if view.difference and view.difference.kind == "shape" and left.dtype != right.dtype:
        return "The types differ.", f"The {names[0]} is {left.dtype} and the {names[1]} {right.dtype}."
    if left.size == 0:
        return "The tensor is empty.", f"Its shape is {format_shape(left.shape)} on both sides."
    return None


def _show_pooled(picture: np.ndarray, tensor: TensorResult, view: TensorView) -> None:
    how = "Each cell is the largest accumulated difference in a block. Raise the disk budget to keep the values."
    markup.show(tag("div.muted", _judgement(view)), markup.notice("This tensor was past the disk budget.", how))
    calm = not (tensor.accumulated and tensor.accumulated.beyond_rounding)
    components.plot("pooled", pooled_figure(picture, calm=calm), label="Pooled difference", height="280px")


def _show_range(opened: OpenRun, node: NodeResult, name: str) -> None:
    """Hold the original's values against the copy's type for them, if that is a narrow one."""
    models, values = opened.counterpart, opened.run.at(node).tensor(name, "baseline")
    port = models.matching.ports.get(name) if models and not node.scope else None
    if models and port and isinstance(values, np.ndarray) and (held := range_of_twin(models.copy_graph, port, values)):
        value_range.show("range", f"{opened.outline.version} {node.sample}", name, values, held)


def show(opened: OpenRun, node: NodeResult, finding: int | None, cost: Cost | None = None) -> None:
    """`cost` is the one that the ranking has open, with its histogram."""
    if not node.outputs:
        return
    sample = st.query_params.get("sample", "")
    run, key = opened.run.at(node), f"{opened.outline.version} {id_of(node)} {finding} {sample}"
    toolbar = st.container(horizontal=True, vertical_alignment="center")
    with toolbar:
        tensor = _pick_output(opened, node, cost, f"output {key} {cost and cost.tensor}")
        key += f" {tensor.name}"
        views = views_of(run, node, tensor, sample, in_blind_spot=id_of(node) in opened.blind_spots)
        labels = [view.label for view in views]
        view = views[labels.index(_switch("View", labels, most_telling(views, finding).label, f"view {key}"))]
        stored = [run.at(view.place).tensor(tensor.name, side, view.stored_as) for side in view.sides]
        left, right, key = _pick_items(stored[0], stored[1], key)
        measures = ["Absolute"] + ["Relative"] * (left is not None and right is not None and not is_text(left))
        relative = _switch("Measure", measures, "Absolute", "measure") == "Relative"
    if left is None and right is None and (picture := run.tensor(tensor.name, "candidate", "pooled")) is not None:
        _show_pooled(picture, tensor, view)
        return
    names = [side_name(side, has_copy=bool(run.result.other_model)) for side in view.sides]
    caveat = _caveat(view, names, left, right)
    models, judgement = opened.counterpart, _judgement(view)
    if models and view.sides == ROLES and view.difference and view.difference.kind == "rounding":
        port = None if node.scope else models.matching.ports.get(tensor.name)
        judgement = _judgement(view, _beyond_range(port, left, right))
    # A node that fell back has values too, but they are not the candidate's own work.
    if node.status == "unchecked":
        judgement = "These values say nothing about an unchecked node."
    source = f"From the sample '{view.place.sample}'. " * bool(view.place.sample and run.result.samples[1:])
    markup.show(tag("div.muted", f"{source}{view.meaning} {judgement}"), markup.notice(*caveat) if caveat else None)
    present = [array for array in (left, right) if array is not None]
    if not any(array.size for array in present):
        return
    nothing = np.empty((0,) * max(present[0].ndim, 1), present[0].dtype)
    place, key = key, f"{key} {view.label} {relative}"
    pair = _pair(key, nothing if left is None else left, nothing if right is None else right, relative)
    sides = (None if left is None else names[0].title(), None if right is None else names[1].title())
    judged = view.difference.worst_index if view.difference and stored[0] is left else None
    worst = start = judged if judged and pair.error[judged] else pair.worst
    is_ranked = cost is not None and cost.tensor == tensor.name
    # A small channel that is ruined has none of the largest differences.
    if cost and is_ranked and cost.axis is not None and worst and not pair.unequal_axes:
        start = pair.worst_within(cost.axis, cost.channels[0])
    shown = Shown(
        key=key,
        place=f"{place} {pair.shape}",
        pair=pair,
        sides=sides,
        measure="Relative difference" if relative else "Absolute difference",
        worst=worst,
        start=start,
        calm=not (view.difference.beyond_rounding if view.difference else run.result.findings),
    )
    if view.difference and view.difference.kind == "shape" and pair.is_alike:
        markup.show(tag("div.muted", "The values are the same, in the same order, so there is nothing to draw."))
    elif not any(map(is_text, present)):
        slices.show(shown, toolbar)
    with st.container():
        if not is_ranked:
            _show_range(opened, view.place if isinstance(view.place, NodeResult) else node, tensor.name)
    tensor_numbers.show(shown)
