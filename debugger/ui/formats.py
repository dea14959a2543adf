"""Numbers and shapes as the page writes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..text import format_shape


def side_name(side: str, *, has_copy: bool) -> str:
    """With two models, a side goes by its model."""
    return {"baseline": "original", "candidate": "copy"}.get(side, side) if has_copy else side


def type_text(dtype: object, shape: Sequence[int | str | None] | None) -> str:
    return f"{dtype or ''} {format_shape(shape)}".strip()


def number_text(value: float | None, digits: int = 4) -> str:
    return "none" if value is None else f"{value:.{digits}g}"


def element_text(value: Any) -> str:
    """Write an element with as many digits as tell it from its neighbours."""
    return repr(value) if isinstance(value, str) else str(np.asarray(value)[()])


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"
