"""The limits that a run's notes may ask to raise, and the time for a hunt."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from ...options import DEFAULT_DISK, DEFAULT_TIMEOUT, check_timeout
from .. import fields

_GIB = 2**30
_HUNT_SECONDS = 20


def pick() -> dict[str, Any]:
    """Return the limits as fields of `Options`."""
    timeout, disk = st.query_params.get("timeout"), st.query_params.get("disk")
    with st.popover(
        "Limits: changed" if timeout or disk or st.query_params.get("hunt") else "Limits", type="tertiary", key="limits"
    ):
        fields.text("timeout", "Timeout in seconds", f"{DEFAULT_TIMEOUT:g}")
        fields.text("disk", "Disk budget in GiB", f"{DEFAULT_DISK / _GIB:g}")
        fields.text("hunt", "Seconds for a hunt", str(_HUNT_SECONDS))
    seconds, gibibytes = fields.whole_number(timeout, "The timeout", 1), fields.whole_number(disk, "The disk budget")
    check_timeout(seconds)
    return {"timeout": seconds, "disk": None if gibibytes is None else gibibytes * _GIB}


def hunt_seconds(parameters: Mapping[str, str]) -> int:
    return fields.whole_number(parameters.get("hunt"), "The time for a hunt", 1) or _HUNT_SECONDS


def hunt_button(*, disabled: bool = False) -> bool:
    tried = "odd sizes, large offsets, zeros, ties, NaN and the model's own thresholds"
    explanation = f"Compare, then make up inputs in search of one on which the backends part: {tried}."
    return st.button("Hunt", icon=":material/search:", help=explanation, disabled=disabled)
