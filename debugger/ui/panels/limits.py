"""The limits that a run's notes may ask to raise."""

from typing import Any

import streamlit as st

from ...options import DEFAULT_DISK, DEFAULT_TIMEOUT, check_timeout
from .. import fields

_GIB = 2**30


def pick() -> dict[str, Any]:
    """Return the limits as fields of `Options`."""
    timeout, disk = st.query_params.get("timeout"), st.query_params.get("disk")
    with st.popover("Limits: changed" if timeout or disk else "Limits", type="tertiary", key="limits"):
        fields.text("timeout", "Timeout in seconds", f"{DEFAULT_TIMEOUT:g}")
        fields.text("disk", "Disk budget in GiB", f"{DEFAULT_DISK / _GIB:g}")
    seconds, gibibytes = fields.whole_number(timeout, "The timeout", 1), fields.whole_number(disk, "The disk budget")
    check_timeout(seconds)
    return {"timeout": seconds, "disk": None if gibibytes is None else gibibytes * _GIB}
