"""The accumulated and the own difference of every node, along the model."""

import html
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ...graph.node import NodeId
from ...store.results import Comparison, Finding, NodeResult
from ...tensors.difference import Difference
from .. import palette
from ..blind_spots import BlindSpot
from ..ids import id_of, ids_of
from .frame import AXIS, figure_json, headed

# A log axis has no place for zero, a failure or no measurement, so each gets a labelled level beyond the scores.
_SMALLEST, _LARGEST = 1e-3, 1e9
_IDENTICAL, _UNCHECKED = 3e-5, 3e-8
# Thousands of markers would slow every later paint of the page.
_MAX_MARKERS = 250


@dataclass(frozen=True)
class _Point:
    position: int
    node: NodeResult
    status: palette.ShownStatus
    accumulated: float | None
    own: float | None
    untouched: float | None
    """Only where an output of the untouched model is beyond rounding."""
    blame: float | None
    """Where a culprit's cross stands."""
    is_inner: bool
    """Whether it lies inside a region of two models, which has values only at its end."""


def _score(differences: Iterable[Difference | None]) -> float | None:
    measured = filter(None, differences)
    return max((math.inf if each.kind == "shape" else each.score for each in measured), default=None)


def _blame(finding: Finding | None, own: float | None, accumulated: float | None) -> float:
    """A fault that the node's own values do not show stands as high as its finding. A failure has no score."""
    measured = own or accumulated or 0
    if finding is None or measured > 1:
        return measured
    return _score([finding.difference]) or (measured if finding.kind == "precision" else math.inf)


def _points(result: Comparison, spots: Mapping[NodeId, BlindSpot]) -> Iterator[_Point]:
    findings = {node: finding for finding in reversed(result.findings) for node in ids_of(finding)}
    differing = {name: output for name, output in result.outputs.items() if output.beyond_rounding}
    regions = result.matching.regions if result.matching else ()
    members, ends = ({name for each in regions for name in getattr(each, key)} for key in ("nodes", "tensors"))
    for position, node in enumerate(result.nodes, start=1):
        if node.op_type == "Constant":
            continue
        accumulated, own = _score(out.accumulated for out in node.outputs), _score(out.own for out in node.outputs)
        spot = spots.get(id_of(node))
        yield _Point(
            position,
            node,
            spot.status if spot else node.status,
            # A flat line through a blind spot would say that the fault has gone.
            None if spot and (accumulated or 0) <= 1 else accumulated,
            own,
            _score(differing.get(out.name) for out in node.outputs if not node.scope),
            _blame(findings.get(id_of(node)), own, accumulated) if node.status == "culprit" else None,
            not node.scope and node.name in members and ends.isdisjoint(out.name for out in node.outputs),
        )


def _words(score: float | None) -> str:
    special = {None: "not measured", 0: "identical", math.inf: "another shape or type"}
    if score and _LARGEST < score < math.inf:
        return "far beyond rounding"
    return special.get(score) or f"{score:.3g} times what rounding explains"


def _hover_text(point: _Point) -> str:
    node = point.node
    lines = ["/".join([*node.scope, node.name]), f"{node.op_type}, {point.status}"]
    measures = [f"accumulated: {_words(point.accumulated)}", f"own: {_words(point.own)}"]
    lines += ["measured at the end of its region"] if point.is_inner else measures
    lines += [f"untouched: {_words(point.untouched)}"] if point.untouched else []
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def _ticks(points: list[_Point]) -> dict[float, str]:
    """Return the labelled levels."""
    scores = [score or 0 for point in points for score in (point.accumulated, point.own, point.untouched, point.blame)]
    top = math.ceil(math.log10(min(max([10, *filter(math.isfinite, scores)]), _LARGEST)))
    step = max(math.ceil(top / 3), 2)
    ticks = {_IDENTICAL: "identical", 1: "1"} | {10.0**power: f"1e{power}" for power in range(step, top + step, step)}
    if any(point.node.status == "unchecked" for point in points):
        ticks[_UNCHECKED] = "unchecked"
    if _LARGEST in ticks:
        ticks[_LARGEST] = f"≥ {ticks[_LARGEST]}"
    return ticks | ({max(ticks) * 10**step: "no match"} if math.inf in scores else {})


def _thinned(marks: list[tuple[int, float]], length: int) -> list[tuple[int, float]]:
    """Keep the highest mark in each stretch of the model."""
    stretches = itertools.groupby(marks, key=lambda mark: mark[0] * _MAX_MARKERS // length)
    return [max(stretch, key=lambda mark: mark[1]) for _, stretch in stretches]


def profile_figure(result: Comparison, spots: Mapping[NodeId, BlindSpot]) -> str:
    """Return the chart. A point's x is its node's position, from 1."""
    nodes, points = result.nodes, list(_points(result, spots))
    ticks = _ticks(points)

    def level(score: float | None) -> float | None:
        if score is None:
            return None
        return max(ticks) if score == math.inf else min(max(score, _SMALLEST), _LARGEST) if score else _IDENTICAL

    def markers(name: str, marks: list[tuple[int, float]], **marker: Any) -> dict[str, Any]:
        marks = _thinned(marks, len(nodes))
        x, y = [position for position, _ in marks], [level(score) for _, score in marks]
        return {"name": name, "x": x, "y": y, "mode": "markers", "marker": marker, "hoverinfo": "skip"}

    few = len(points) < 50
    positions = [point.position for point in points]
    levels = {point.position: level(point.accumulated) for point in points if not point.is_inner}
    line: dict[str, Any] = {"name": "accumulated", "x": list(levels), "y": list(levels.values())}
    line |= {"mode": "lines+markers" if few else "lines", "marker": {"size": 5}, "hoverinfo": "skip"}
    own = [(point.position, point.own) for point in points if point.own is not None]
    culprits = [(point.position, point.blame) for point in points if point.blame is not None]
    untouched = [(point.position, point.untouched) for point in points if point.untouched]
    unchecked = [(point.position, 0.0) for point in points if point.node.status == "unchecked"]
    gaps = markers("unchecked", unchecked, color=palette.GREY, size=7, symbol="square")
    # One unseen trace answers the pointer, so that a node with no measurement can be opened too.
    hover = {"x": positions, "y": [1] * len(points), "text": list(map(_hover_text, points)), "hoverinfo": "text"}
    noise = {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": _IDENTICAL / 10, "y1": 1, "layer": "below"}
    noise |= {"fillcolor": palette.SKY, "opacity": 0.16, "line": {"width": 0}, "name": "noise", "showlegend": True}
    spare = 0.3 + len(nodes) / 100
    x_axis = {"showgrid": False, "range": [1 - spare, len(nodes) + spare], "dtick": 1 if len(nodes) < 15 else None}
    y_axis = {"type": "log", "range": [math.log10(min(ticks)) - 1, math.log10(max(ticks)) + 2], "fixedrange": True}
    return figure_json(
        [
            line | {"line": {"color": palette.ORANGE, "width": 1.8}},
            markers("own", own, color=palette.BLUE, size=10 if few else 4, symbol="circle-open", line={"width": 1.4}),
            markers("untouched", untouched, color=palette.ORANGE, size=11, symbol="diamond"),
            markers("culprit", culprits, color=palette.VERMILION, size=13, symbol="x"),
            gaps | {"y": [_UNCHECKED] * len(gaps["x"]), "showlegend": False},
            hover | {"mode": "none", "showlegend": False},
        ],
        shapes=[noise],
        xaxis=AXIS | x_axis,
        yaxis=AXIS | y_axis | {"tickvals": list(ticks), "ticktext": list(ticks.values())},
        hovermode="x",
        hoverdistance=-1,
        **headed("Difference over noise, by node"),
    )
