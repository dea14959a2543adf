"""Do several jobs at the same time, mostly one for each side."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def at_once(job: Callable[[T], R], items: Collection[T]) -> dict[T, R]:
    """Return each item's result."""
    here = list(items)[:1]  # Starting a thread takes as long as running a small model.
    with _threads() as pool:
        futures = {item: pool.submit(job, item) for item in items if item not in here}
        return {item: job(item) if item in here else futures[item].result() for item in items}


@contextmanager
def meanwhile(job: Callable[[], R]) -> Iterator[Future[R]]:
    """Do the job while the caller waits for something else, such as a worker."""
    with _threads() as pool:
        yield pool.submit(job)


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor()
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # After Ctrl-C, the threads end when their workers do.
