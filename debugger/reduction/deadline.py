"""The time that shrinking may take."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..progress import Progress


class Deadline:
    def __init__(self, seconds: float, progress: Progress) -> None:
        self._end, self._progress = time.monotonic() + seconds, progress
        self._attempts = 0
        self.seconds = seconds
        self.ran_out = False

    @property
    def note(self) -> str:
        """What a bundle says if the time ran out."""
        return f"Shrinking stopped at its limit of {self.seconds:g} s, so a smaller model may fail too."

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Do not count the time of work that is no shrinking."""
        left = self._end - time.monotonic()
        yield
        self._end = time.monotonic() + left

    def allows(self, stage: str) -> bool:
        """Whether there is time for one more attempt. Once there is not, every search ends with its best so far."""
        self.ran_out = time.monotonic() >= self._end
        if not self.ran_out:
            self._attempts += 1
            self._progress(stage, self._attempts, 0)
        return not self.ran_out
