"""Find how many units must be widened, from the costliest on, with few models built."""

from collections.abc import Callable, Sequence

import numpy as np

from .meter import Reading


def errors_left(costs: Sequence[float]) -> np.ndarray:
    """Predict the error once the first 0, 1, 2 and so on are widened. Independent mistakes add up as squares."""
    return np.sqrt(np.cumsum(np.square([0, *reversed(costs)]))[::-1])


def first_within(predicted: np.ndarray, tolerance: float) -> int:
    return int(np.argmax(predicted <= tolerance))


def fewest(
    predicted: np.ndarray, read: Callable[[int], Reading], tolerance: float, least: int, slack: int
) -> int | None:
    """Return a count that holds, at most `slack` above one that does not. None if not even all of them hold.

    `read` measures a count, and none below `least` is tried. Each reading corrects the prediction. Where that misleads,
    the steps double until the search is a bisection.
    """
    total = len(predicted) - 1
    low, high, step, aim = least - 1, total + 1, 1, tolerance
    while high - low > (slack if high <= total else 1):
        margin = min(step, (high - low) // 2)
        count = min(max(first_within(predicted, aim), low + margin), high - margin)
        reading = read(count)
        low, high = (low, count) if reading.holds else (count, high)
        if reading.error and predicted[count]:
            aim = tolerance * predicted[count] / reading.error
        step = max(2 * step, slack)
    return high if high <= total else None
