"""Each sample's verdict and the error of its outputs."""

import html
import itertools
import math
from collections.abc import Sequence
from typing import Any

from ...store.results import SampleResult
from ...text import percent
from .. import palette
from .frame import AXIS, figure_json, headed

# A log axis has no place for zero or for a failure, so each gets a labelled level beyond the errors.
_SMALLEST, _LARGEST = 1e-8, 10.0
_IDENTICAL, _NO_OUTPUTS = 1e-11, 1e4
_MAX_MARKERS = 500
_SYMBOLS = {"agree": "circle", "set aside": "square-open", "inconclusive": "square", "diverges": "x"}


def state_of(sample: SampleResult) -> str:
    return "set aside" if sample.set_aside else sample.verdict


def look_of(sample: SampleResult) -> palette.Look:
    return palette.SET_ASIDE if sample.set_aside else palette.VERDICTS[sample.verdict]


def error_text(sample: SampleResult) -> str:
    if sample.error is None:
        return "no outputs to compare"
    if sample.error:
        return f"error {percent(sample.error)}"
    return "the outputs hide it" if sample.verdict == "diverges" else "identical outputs"


def _level(sample: SampleResult) -> float:
    if sample.error is None:
        return _NO_OUTPUTS
    return min(max(sample.error, _SMALLEST), _LARGEST) if sample.error else _IDENTICAL


def _markers(samples: Sequence[SampleResult], state: str) -> dict[str, Any] | None:
    numbers = [number for number, sample in enumerate(samples, start=1) if state_of(sample) == state]
    if not numbers:
        return None
    if len(numbers) > _MAX_MARKERS:  # Keep the worst of each stretch, as thousands would slow every later paint.
        stretches = itertools.groupby(numbers, key=lambda number: number * _MAX_MARKERS // len(samples))
        numbers = [max(stretch, key=lambda number: _level(samples[number - 1])) for _, stretch in stretches]
    shown = [samples[number - 1] for number in numbers]
    size = 6 if state == "agree" and len(samples) > 30 else 11
    return {
        "name": state,
        "x": numbers,
        "y": list(map(_level, shown)),
        "text": [f"{html.escape(each.name, quote=False)}<br>{state}, {error_text(each)}" for each in shown],
        "hoverinfo": "text",
        "mode": "markers",
        "marker": {"color": look_of(shown[0]).colour, "symbol": _SYMBOLS[state], "size": size},
    }


def samples_figure(samples: Sequence[SampleResult]) -> str:
    """Return the chart. A point's x is its sample's position, from 1."""
    ticks = {_IDENTICAL: "0%", 1e-7: "0.00001%", 1e-4: "0.01%", 0.1: "10%"}
    ticks |= {_NO_OUTPUTS: "no outputs"} if any(sample.error is None for sample in samples) else {}
    spare, top = 0.5 + len(samples) / 100, math.log10(max(*ticks, _LARGEST))
    x_axis = {"showgrid": False, "range": [1 - spare, len(samples) + spare], "dtick": 1 if len(samples) < 15 else None}
    y_axis = {"type": "log", "range": [math.log10(_IDENTICAL) - 1.2, top + 1.2], "fixedrange": True}
    return figure_json(
        list(filter(None, (_markers(samples, state) for state in _SYMBOLS))),
        xaxis=AXIS | x_axis,
        yaxis=AXIS | y_axis | {"tickvals": list(ticks), "ticktext": list(ticks.values())},
        hovermode="closest",
        hoverdistance=-1,
        **headed("Error of the outputs, by sample"),
    )
