"""The files that a visitor may reach, and the backends that they may start."""

from dataclasses import dataclass
from pathlib import Path

from onnx_debugger.sample_models import SAMPLES

from ..errors import DebuggerError
from ..runtimes.registry import parse_spec
from ..store.run import RUNS_FOLDER, new_run_name
from ..sweep.store import RUNS, is_sweep
from .fixed_models import FixedModels


@dataclass(frozen=True, kw_only=True)
class Site:
    local: bool
    """Whether only this machine reaches the app. If not, a visitor is a stranger."""
    target: Path | None = None
    """The model or run named on the command line."""
    runs: Path = RUNS_FOLDER

    @property
    def uploads(self) -> Path:
        return self.runs / "uploads"

    @property
    def bundles(self) -> Path:
        return self.runs / "bundles"

    def fixed_models(self, run: Path) -> FixedModels:
        return FixedModels.of(run, self.runs / "fixes")

    def reference(self, path: Path) -> str:
        """Return how a URL names a path: relative to the folder of runs, if it lies there."""
        path, runs = path.absolute(), self.runs.absolute()
        return path.relative_to(runs).as_posix() if path.is_relative_to(runs) else str(path)

    def locate(self, reference: str) -> Path:
        """Return the path behind a URL's reference, if the visitor may reach it."""
        path = self.runs / reference
        if self.local or (self.target and path == self.target.absolute()):
            return path
        if self.target and path.parent == self.target.absolute() / RUNS and path.name != ".." and is_sweep(self.target):
            return path
        # Judged by its text before the disk is touched: on Windows, merely resolving a share's path connects to it.
        if not Path(reference).anchor and path.resolve().is_relative_to(self.runs.resolve()):
            return path
        raise DebuggerError("Paths on the server are turned off while the app listens beyond this machine. Upload it.")

    def check_spec(self, spec: str) -> None:
        """Raise DebuggerError if a backend spec is malformed, or is not for this visitor."""
        ours = {sample.candidate for sample in SAMPLES.values() if sample.simulated}
        if parse_spec(spec).runs_user_code and not self.local and spec not in ours:
            raise DebuggerError(
                f"'{spec}' can run or install code, which is turned off while the app listens beyond this machine. "
                "Use the command line on the server."
            )

    def new_run(self, model: Path) -> Path:
        return self.runs / new_run_name(model)
