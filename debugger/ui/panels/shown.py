"""What the diff view hands to its heatmaps and its tables."""

from dataclasses import dataclass

from ..tensors.pairs import Index, Pair


@dataclass(frozen=True, kw_only=True)
class Shown:
    key: str
    """Tells this pair from every other, for caches and widgets."""
    place: str
    """The same for each view and measure of one tensor, which share their slice, axes and zoom."""
    pair: Pair
    sides: tuple[str | None, str | None]
    """The titles of the two tensors; None for one that was not stored."""
    measure: str
    worst: Index | None
    """The element that the run judged worst, or else the largest error."""
    start: Index | None
    """An element of the slice to open on."""
    calm: bool
    """Whether the run found nothing but rounding."""
