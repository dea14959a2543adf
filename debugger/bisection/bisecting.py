"""`bisect`: list the releases, shrink the finding, search, and store the answer in the run."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..comparison.side import ModelSide
from ..errors import DebuggerError, system_errors
from ..options import DEFAULT_TIMEOUT
from ..progress import Progress
from ..reduction.rerun import Rerun
from ..reduction.workers import workers_for
from ..runtimes.backend import Backends
from ..runtimes.installable import InstallableSpec
from ..runtimes.privacy import scrub
from ..store.bisections import Bisection
from ..store.follow_ups import save_bisection
from ..store.results import Role
from ..store.run import Run, open_run
from ..tensors.workspace import Workspace
from .releases import Releases, releases_of
from .search import Result, search
from .subject import subject_of
from .tester import Answer, Tester, tester_for
from .wording import Search

logger = logging.getLogger("onnx_debugger")


@dataclass(frozen=True)
class Trials:
    """Tries one release after another, each in a worker of its own."""

    releases: Releases
    own: str
    """The run's release."""
    tester: Tester
    workspace: Workspace
    timeout: float

    def of(self, version: str) -> Answer:
        """A release that does not install or start is skipped."""

        def moved(side: ModelSide) -> ModelSide:
            assert isinstance(side.spec, InstallableSpec)
            side = replace(side, spec=side.spec.at_release(version), runners=backends)
            # The CPU and the GPU wheel share their files, so one that is listed as installed may be overwritten.
            if (started := side.at_full_precision().traits.release) != version:
                raise DebuggerError(f"What is installed as {self.releases.runtime} {version} is really {started}.")
            return side

        try:
            with Backends(self.workspace, self.timeout) as backends:
                answer = self.tester(moved)
        except DebuggerError as error:
            answer = Answer("skipped", getattr(error, "reason", "") or str(error))
        return answer._replace(reason=scrub(answer.reason))


def bisect_run(folder: Path, index: int, progress: Progress) -> Bisection:
    run = open_run(folder)
    role, spec = subject_of(run.result, index)
    progress("Listing the releases", 0, 0)
    releases = releases_of(spec)
    logger.warning(releases.download)
    with trials_for(run, index, role, releases, progress) as trials:
        found = Search(run.result.findings[index], releases, trials.own, _answers(trials, progress))
    return save_bisection(run, found.as_result(role, index))


@contextmanager
def trials_for(run: Run, index: int, role: Role, releases: Releases, progress: Progress) -> Iterator[Trials]:
    with (
        system_errors(),
        tempfile.TemporaryDirectory(prefix="onnx-debugger-bisect-", ignore_cleanup_errors=True) as scratch,
        workers_for(run.result, run.result.findings[index], Workspace(Path(scratch))) as workers,
    ):
        rerun = Rerun(run, index, workers)
        own = rerun.sides[role].at_full_precision().traits.release
        if {*releases.usable} <= {own}:
            causes = " ".join([*releases.notes, *[*releases.blocked.values()][:1]])
            raise DebuggerError(
                f"There is no other release of {releases.runtime} to try than {own}. {causes} "
                "Check the network and pip's settings, with `pip config list`."
            )
        tester = tester_for(run, index, role, rerun, progress)
        yield Trials(releases, own, tester, workers.workspace, run.result.timeout or DEFAULT_TIMEOUT)


def _answers(trials: Trials, progress: Progress) -> dict[str, Answer]:
    releases, own = trials.releases, trials.own
    versions, start, installed = releases.around(own)
    answers = {own: Answer("bad", confirmed=trials.tester.shows_in_whole)}

    def tried(version: str) -> Answer:
        stage = f"Trying {releases.runtime} {version}"
        if version not in releases.installed:
            stage += f", a download of about {releases.spec.release(version).megabytes:,} MB"
        progress(stage, len(answers) - 1, 0)
        return trials.of(version)

    def test(position: int) -> Result:
        answers[versions[position]] = tried(versions[position])
        return answers[versions[position]].result

    # The user's own environment may have a fault that the release of that number has not.
    if "python" in releases.spec.options and own in releases.usable and (answer := tried(own)).result == "good":
        return {own: answer}
    search(len(versions), start, test, installed)
    return answers
