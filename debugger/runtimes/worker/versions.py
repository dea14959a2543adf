"""Version numbers, with nothing but the standard library."""

from __future__ import annotations

import re


def series_of(version: str) -> tuple[int, ...]:
    """Return the major and the minor number."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
