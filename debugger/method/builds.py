"""Count the engines that a runtime such as TensorRT builds, since each may take minutes."""

import threading

from ..progress import Progress


class BuildCounter:
    """Tells of each build as a stage of its own."""

    def __init__(self, progress: Progress) -> None:
        self.planned = 0
        """The builds that a healthy model needs. A fault needs more."""
        self._progress, self._begun = progress, 0
        self._lock = threading.Lock()  # Both sides may build at once.

    def begin(self) -> None:
        with self._lock:
            done, self._begun = self._begun, self._begun + 1
            if done < self.planned:
                self._progress(f"Building engine {done + 1} of about {self.planned}", done, self.planned)
            else:
                self._progress("Building more engines, to look closer", done - self.planned, 0)
