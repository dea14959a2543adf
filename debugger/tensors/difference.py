"""The measured difference between two tensors."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Difference:
    """How far the candidate's tensor lies from the baseline's. Every number is finite."""

    kind: Literal["identical", "rounding", "values", "shape"]
    """`values` is beyond rounding; `shape` is another shape or dtype, and then `detail` alone says more."""
    absolute: float = 0.0
    """The largest difference between two finite elements."""
    relative: float = 0.0
    """`absolute` as a share of the tensor's scale."""
    score: float = 0.0
    """The worst element's difference over what rounding explains: above 1 is beyond rounding."""
    count: int = 0
    """How many elements are beyond rounding."""
    smallest_fault: float | None = None
    """The least share by which scaling the tensor would have been beyond rounding. None if nothing was measured."""
    worst_index: tuple[int, ...] | None = None
    detail: str = ""
    """For a person: the worst element's two values, or the two shapes."""

    @property
    def beyond_rounding(self) -> bool:
        return self.kind in ("values", "shape")


IDENTICAL = Difference(kind="identical")
