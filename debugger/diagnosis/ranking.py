"""Find the few blocks whose mistakes cost the outputs most, in far fewer experiments than there are blocks.

Independent mistakes add up as squares, so a group costs about as much as its costliest block at the least. The
search keeps halving the most promising group, and a group that costs little clears all its blocks at once.
"""

import heapq
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")

MOST_EXPERIMENTS = 96
_SPREAD = 0.2  # The more blocks share a group's cost, the less the costliest of them is likely to have of it.


def costliest(
    sizes: Mapping[T, float], measure: Callable[[Sequence[Sequence[T]]], list[float]], count: int
) -> dict[T, float]:
    """Return the cost of each item that was measured alone. The `count` costliest are very likely among them.

    `sizes` has how large each item's own mistake is, and `measure` gives the cost of each of some groups.
    """
    items = sorted(sizes, key=lambda item: -sizes[item])
    if len(items) <= MOST_EXPERIMENTS:
        return dict(zip(items, measure([[item] for item in items]), strict=True))
    costs: dict[T, float] = {}
    waiting: list[tuple[float, int, Sequence[T]]] = []
    numbers, groups = itertools.count(), _growing(items)
    for _ in range((MOST_EXPERIMENTS - len(groups)) // 2):
        for group, cost in zip(groups, measure(groups), strict=True):
            if len(group) == 1:
                costs[group[0]] = cost
            else:
                heapq.heappush(waiting, (-min(cost, 1) / len(group) ** _SPREAD, next(numbers), group))
        if not waiting or sum(cost >= -waiting[0][0] for cost in costs.values()) >= count:
            break
        group = heapq.heappop(waiting)[2]
        groups = [group[: len(group) // 2], group[len(group) // 2 :]]
    return costs


def _growing(items: Sequence[T]) -> list[Sequence[T]]:
    """The items with the largest mistakes of their own start in the smallest groups."""
    edges = np.unique(np.geomspace(1, len(items) + 1, 20).round().astype(int) - 1)
    return [items[start:end] for start, end in itertools.pairwise(edges)]
