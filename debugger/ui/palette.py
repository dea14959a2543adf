"""Colours, from Okabe and Ito's set for colour-blind eyes. Each status also has a sign, so colour is never alone."""

from dataclasses import dataclass

from ..store.results import Status, Verdict

VERMILION = "#d55e00"
ORANGE = "#e69f00"
SKY = "#56b4e9"
BLUE = "#2f86c9"
GREEN = "#009e73"
GREY = "#8a929e"
GRID = "rgba(138, 146, 158, 0.22)"


@dataclass(frozen=True)
class Look:
    sign: str
    colour: str
    meaning: str = ""


STATUSES: dict[Status, Look] = {
    "culprit": Look("✖", VERMILION, "The fault arises here"),
    "inherited": Look("↓", ORANGE, "Right in itself, but fed wrong values"),
    "rounding": Look("≈", SKY, "Differs only by rounding"),
    "identical": Look("=", GREEN, "The same on both sides"),
    "unchecked": Look("?", GREY, "Did not run on both sides"),
}

VERDICTS: dict[Verdict, Look] = {
    "diverges": STATUSES["culprit"],
    "agree": Look("✔", GREEN),
    "inconclusive": STATUSES["unchecked"],
}
