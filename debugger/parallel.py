"""Do one job for several items at the same time, mostly for the two sides."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def at_once(job: Callable[[T], R], items: Collection[T]) -> dict[T, R]:
    """Return each item's result."""
    here = list(items)[:1]  # Starting a thread takes as long as running a small model.
    pool = ThreadPoolExecutor()
    try:
        futures = {item: pool.submit(job, item) for item in items if item not in here}
        return {item: job(item) if item in here else futures[item].result() for item in items}
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # After Ctrl-C, the threads end when their workers do.
