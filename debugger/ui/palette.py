"""Colours, from Okabe and Ito's set for colour-blind eyes. Each status also has a sign, so colour is never alone."""

from dataclasses import dataclass
from typing import Literal

from ..store.results import Status, Verdict

VERMILION = "#d55e00"
ORANGE = "#e69f00"
SKY = "#56b4e9"
BLUE = "#2f86c9"
GREEN = "#009e73"
PURPLE = "#cc79a7"
GREY = "#8a929e"
GRID = "rgba(138, 146, 158, 0.22)"


@dataclass(frozen=True)
class Look:
    sign: str
    colour: str
    meaning: str = ""


ShownStatus = Status | Literal["enclosing", "downstream"]

STATUSES: dict[ShownStatus, Look] = {
    "culprit": Look("✖", VERMILION, "The fault arises here"),
    "enclosing": Look("▣", VERMILION, "The fault arises in its body"),
    "inherited": Look("↓", ORANGE, "Right in itself, but fed wrong values"),
    "downstream": Look("»", PURPLE, "Passed its check, but lies behind a fault that its values cannot show"),
    "rounding": Look("≈", SKY, "Differs only by rounding"),
    "identical": Look("=", GREEN, "The same on both sides"),
    "unchecked": Look("?", GREY, "Did not run on both sides"),
}

RUNNING = Look("…", BLUE)

SET_ASIDE = Look("-", GREY, "Made up, and left out of the verdict")

CURED = Look("✔", GREEN, "Seen to cure the whole model")

NOT_CURED = Look("✖", ORANGE, "No remedy was seen to cure the whole model")

RELEASES = {
    "good": Look("✔", GREEN, "Runs without the fault"),
    "bad": Look("✖", VERMILION, "Has the fault"),
    "skipped": Look("-", GREY, "Could not be judged"),
}

DEFECT = Look("!", VERMILION, "The model itself is at fault here, on any backend")

VERDICTS: dict[Verdict, Look] = {
    "diverges": STATUSES["culprit"],
    "agree": Look("✔", GREEN),
    "inconclusive": STATUSES["unchecked"],
}
