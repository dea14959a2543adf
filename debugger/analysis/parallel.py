"""Do one job for several items at the same time, mostly for the two sides."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def at_once(job: Callable[[T], R], items: Sequence[T], most: int | None = None) -> dict[T, R]:
    return begin(job, items, late=(), most=most)()


def begin(
    job: Callable[[T], R], items: Sequence[T], late: Collection[T], most: int | None = None
) -> Callable[[], dict[T, R]]:
    """Return once all but the `late` items are done. The result waits for those too."""
    awaited = [item for item in items if item not in late]
    here = awaited[:1] if most is None else []  # Starting a thread takes as long as running a small model.
    pool = ThreadPoolExecutor(most)
    try:
        futures = {item: pool.submit(job, item) for item in items if item not in here}
        done = {item: job(item) if item in here else futures[item].result() for item in awaited}
    finally:
        pool.shutdown(wait=False, cancel_futures=not late)  # After Ctrl-C, the threads end when their workers do.
    return lambda: {item: done[item] if item in done else futures[item].result() for item in items}
