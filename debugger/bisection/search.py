"""The search, as a pure function over the positions of releases, the oldest first."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal

Result = Literal["good", "bad", "skipped", "too old"]
"""A release that is `too old` for the model's format is skipped, and so would each older one be."""
Results = Mapping[int, Result]


def search(count: int, start: int, test: Callable[[int], Result], installed: Collection[int] = ()) -> Results:
    """Return the results that show where the bad releases around `start`, which is bad, begin and end."""
    results: Results = {start: "bad"}
    for outward in ways_from(start, count):
        results = search_outward(outward, results, test, installed)
    # The newest is the one that a user moves to, and a fault may have come back.
    return results if count - 1 in results else {**results, count - 1: test(count - 1)}


def ways_from(start: int, count: int) -> tuple[range, range]:
    """Return the positions from `start` to the oldest, and to the newest."""
    return range(start, -1, -1), range(start, count)


def search_outward(
    outward: range, known: Results, test: Callable[[int], Result], installed: Collection[int] = ()
) -> Results:
    """Find where the bad releases end in one direction. The first of `outward` is known to be bad."""
    results = dict(known)
    while (position := _next(outward, results, installed)) is not None:
        results[position] = test(position)
    return results


def boundary(outward: range, results: Results) -> tuple[int, range, int | None]:
    """Return the last bad release, those after it that are neither bad nor good, and the first good one, if any."""
    good = next((step for step, each in enumerate(outward) if results.get(each) == "good"), len(outward))
    bad = max(step for step, each in enumerate(outward[:good]) if results.get(each) == "bad")
    return outward[bad], outward[bad + 1 : good], outward[good] if good < len(outward) else None


def _next(outward: range, results: Results, installed: Collection[int]) -> int | None:
    """Halve the widest gap at either end of the doubtful releases, so that both halve in every two steps."""
    _, doubtful, limit = boundary(outward, results)
    if outward.step < 0 and (too_old := [each for each in doubtful if results.get(each) == "too old"]):
        doubtful, limit = range(doubtful.start, too_old[0], -1), too_old[0]
    gaps = [list(run) for is_tried, run in itertools.groupby(doubtful, results.__contains__) if not is_tried]
    edges = [gap for gap in gaps if gap[0] == doubtful[0] or (gap[-1] == doubtful[-1] and limit is not None)]
    if edges:
        return _middle(max(edges, key=len), installed)
    if doubtful and doubtful[-1] not in results:
        return doubtful[-1]  # Do the skipped releases go on to the end?
    # A release between two skipped ones will probably be skipped too, so only a few are tried.
    skipped = sum(results.get(each) == "skipped" for each in outward)
    return _middle(max(gaps, key=len), installed) if gaps and skipped <= len(outward).bit_length() else None


def _middle(gap: Sequence[int], installed: Collection[int]) -> int:
    """A release that is installed costs next to nothing, however far from the middle it is."""
    middle = gap[len(gap) // 2]
    return min(gap, key=lambda each: (each not in installed, abs(each - middle)))
