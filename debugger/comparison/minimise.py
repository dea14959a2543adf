"""Find a small part of a list that still passes a test, in few tests."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
Test = Callable[[Sequence[T]], bool]


def shortest_span(items: Sequence[T], holds: Test[T]) -> Sequence[T]:
    """Trim the end, then the front. `holds(items)` must be true, and is true of the result."""
    items = items[: _least(lambda count: holds(items[:count]), 0, len(items))]
    # What is needed tends to lie near the end now, and short lists are the cheap ones to test.
    count = 1
    while count < len(items) and not holds(items[-count:]):
        count *= 2
    return items[-_least(lambda count: holds(items[-count:]), count // 2, min(count, len(items))) :]


def without_spares(items: Sequence[T], holds: Test[T], budget: int = 400) -> Sequence[T]:
    """Drop ever smaller runs of items, until no single one can go or `budget` tests are spent."""
    size = max(len(items) // 2, 1)
    while True:
        before, start = len(items), 0
        while start < len(items) and budget > 0:
            rest = [*items[:start], *items[start + size :]]
            budget -= 1
            if rest and holds(rest):
                items = rest
            else:
                start += size
        if size == 1 and len(items) == before:
            return items
        size = max(size // 2, 1)


def _least(holds: Callable[[int], bool], low: int, high: int) -> int:
    """Bisect between `low`, where it does not hold, and `high`, where it does."""
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
