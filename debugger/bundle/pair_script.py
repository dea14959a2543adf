"""What `repro.py` has to know to run two models, and to compare the copy's output with the original's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..store.results import Role
from ..tensors.channels import Channels
from ..tensors.elements import MASK_BELOW
from ..tensors.ports import Port

SideFiles = tuple[str, str, list[str], list[str]]
"""A model's file, that of its inputs, their names, and the names of its outputs."""


@dataclass(frozen=True, kw_only=True)
class PairScript:
    sides: Mapping[Role, SideFiles]
    """The two models' outputs stand for each other in this order."""
    tensor: str | None
    conversions: tuple[str, ...] = ()
    """The expressions that take the copy's `value` of that tensor to the original's form, in turn."""
    limit: float | None = None
    """The error that is accepted, where the output is judged as a whole and not element by element."""
    channels: Channels | None = None
    """The only ones that this error is of."""
    takes_another: bool
    mask_below = MASK_BELOW


def conversions_of(port: Port, dtype: np.dtype) -> Iterator[str]:
    """Yield `Port.outward` as NumPy expressions. `dtype` is that of the original's output."""
    if port.layout == "channels last":
        yield "value.transpose(0, 3, 1, 2)"
    elif port.layout != "plain":
        blocks = f"len(value), -1, *value.shape[2:], {int(port.layout.split()[-1])}"
        yield f"value.reshape({blocks}).transpose(0, 1, 4, 2, 3).reshape(value.shape)"
    if quantiser := port.quantiser:
        yield f"(value.astype(np.float32) - {quantiser.zero:d}) * np.float32({quantiser.scale:.9g})"
    if port.dtypes:
        yield f"value.astype({dtype.name!r})"
