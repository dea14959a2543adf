"""Jobs in progress. They belong to the server, not to a page, so they outlive a reload."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..options import Options, path_of
from ..store.bisections import Bisection
from ..store.fixes import Fix
from ..store.run import drop_drafts, is_run
from .fixed_models import FixedModels
from .job import Job
from .loading import run_stamp, stamp


class WritingJob(Job):
    """One that writes a run or a bundle to `out`."""

    def __init__(self, function: str, arguments: Mapping[str, Any], out: Path) -> None:
        self.out = out
        super().__init__(function, arguments)

    def _conclude(self) -> bool:
        drop_drafts(self.out.parent, self.out.name)
        return is_run(self.out) or self.out.is_file()


class FixJob(Job):
    def __init__(self, run: Path, models: FixedModels, tolerance: float | None, installs: bool) -> None:
        self._models = models
        super().__init__("fix", {"run": run, "output": models.draft, "tolerance": tolerance, "installs": installs})

    @property
    def result(self) -> Fix | None:
        return msgspec.convert(self._returned, Fix | None)

    def _conclude(self) -> bool:
        try:
            self._models.keep(self.result)
        except OSError as error:
            self.error = f"Cannot keep the fixed model in '{self._models.folder}': {error.strerror}."
            return False
        return super()._conclude()


class BisectJob(Job):
    def __init__(self, run: Path, finding: int) -> None:
        super().__init__("bisect", {"run": run, "finding": finding})

    @property
    def result(self) -> Bisection | None:
        return msgspec.convert(self._returned, Bisection | None)


class RunJob(WritingJob):
    def __init__(self, models: Sequence[Path], options: Options, out: Path, setup: Mapping[str, str]) -> None:
        self.models = models
        """The one that both sides run, or else the original and its copy."""
        self.title = " against ".join(model.name for model in reversed(models))
        self.options = options
        self.setup = setup
        """The parameters of the model's page that asks for this run."""
        self.request = _request(models, options)
        files = dict(zip(("model", "other_model"), models, strict=False))
        super().__init__("compare", {**files, "out": out, **vars(options)}, out)


def _request(models: Sequence[Path], options: Options) -> object:
    """A model that was exported again makes another request."""
    return [*map(stamp, (*models, path_of(options.inputs), path_of(options.expected)))], options


_runs: dict[Path, RunJob] = {}
# These go by the run's stamp, since another comparison may take its folder.
_builds: dict[tuple[str, int, bool], WritingJob] = {}
_fixes: dict[str, FixJob] = {}
_bisections: dict[tuple[str, int], BisectJob] = {}
_starting = threading.Lock()

Key = TypeVar("Key")
SomeJob = TypeVar("SomeJob", bound=Job)


def start(models: Sequence[Path], options: Options, out: Path, setup: Mapping[str, str]) -> RunJob:
    """Start a comparison, or return the same one if it is running, as after a double click."""
    with _starting:
        for job in running():
            if job.request == _request(models, options):
                return job
        _runs[out] = RunJob(models, options, out, setup)
        return _runs[out]


def find(out: Path) -> RunJob | None:
    return _runs.get(out)


def running() -> list[RunJob]:
    return [job for job in list(_runs.values()) if job.state == "running"]


def _start_once(known: dict[Key, SomeJob], key: Key, start: Callable[[], SomeJob]) -> None:
    """Start a job, unless the same one is running."""
    with _starting:
        if key not in known or known[key].state != "running":
            known[key] = start()


def start_build(run: Path, finding: int, anonymize: bool, out: Path) -> None:
    arguments = {"run": run, "output": out, "finding": finding, "anonymize": anonymize}
    _start_once(_builds, (run_stamp(run), finding, anonymize), lambda: WritingJob("write_bundle", arguments, out))


def find_build(run: Path, finding: int, anonymize: bool) -> WritingJob | None:
    """Return the latest such build."""
    return _builds.get((run_stamp(run), finding, anonymize))


def start_fix(run: Path, models: FixedModels, tolerance: float | None, *, installs: bool) -> None:
    _start_once(_fixes, run_stamp(run), lambda: FixJob(run, models, tolerance, installs))


def find_fix(run: Path) -> FixJob | None:
    return _fixes.get(run_stamp(run))


def start_bisection(run: Path, finding: int) -> None:
    _start_once(_bisections, (run_stamp(run), finding), lambda: BisectJob(run, finding))


def find_bisection(run: Path, finding: int) -> BisectJob | None:
    return _bisections.get((run_stamp(run), finding))


def cancel_all() -> None:
    for job in (*_runs.values(), *_builds.values(), *_fixes.values(), *_bisections.values()):
        job.cancel()
