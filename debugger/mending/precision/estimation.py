"""Estimate what each of many mistakes costs the outputs, from the costs of far fewer groups of them.

Independent mistakes add up as squares. A group's cost is shared out among its members, in proportion to what is
believed of them so far. Each round forms other groups, so that a costly member stands out from its neighbours.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from ...progress import Progress

T = TypeVar("T")

_ROUNDS, _GROUPS = 4, 32
_TINY = 1e-6  # Of a mistake's own size: what it is still taken to cost if no output showed it.


def estimated(
    sizes: Mapping[T, float], measure: Callable[[Sequence[Sequence[T]]], list[float]], progress: Progress
) -> dict[T, float]:
    """`sizes` has how large each item's own mistake is, and `measure` gives the cost of each of some groups.

    A group lists its members in the order of `sizes`.
    """
    items, own = list(sizes), np.array(list(sizes.values()))
    rounds = _ROUNDS if len(items) > _ROUNDS * _GROUPS else 1
    squares, seen = own**2, list[tuple[np.ndarray, float]]()
    for done in range(rounds):
        progress("Ranking by what each loss costs the outputs", done, rounds)
        order = np.argsort(-squares, kind="stable")
        groups = [
            np.sort(each) for each in np.array_split(order, _GROUPS if rounds > 1 else max(len(items), 1)) if each.size
        ]
        costs = measure([[items[index] for index in group] for group in groups])
        seen += [
            (group, max(min(cost, 1), _TINY * own[group].max()) ** 2) for group, cost in zip(groups, costs, strict=True)
        ]
        for group, square in seen * 5:
            squares[group] *= square / squares[group].sum()
    return dict(zip(items, np.sqrt(squares).tolist(), strict=True))
