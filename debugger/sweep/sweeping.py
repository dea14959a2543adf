"""`sweep`: find the models, compare those with no stored result, and store the whole."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import locket

from ..errors import DebuggerError, system_errors
from ..options import Options, check_timeout
from ..progress import Progress, no_progress
from ..runtimes.registry import parse_spec
from ..store.results import BackendInfo
from ..store.run import drop_drafts
from . import cluster, store
from .folder import Contents, contents_of, find_models
from .grouping import group_findings, overall_verdict
from .model_options import anchored, coverage_notes
from .plan import Plan
from .results import ModelResult, Sweep
from .runtimes import Runtimes, start_runtimes

DEFAULT_MODEL_TIMEOUT = 7200.0
_SHARE_OF_TIME_TO_PUBLISH = 0.02


def sweep(
    folder: Path,
    out: Path,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    model_timeout: float | None = None,
    progress: Progress = no_progress,
    **keywords: Any,
) -> Sweep:
    """The arguments are the command's options, and the `keywords` those that it shares with `compare`.

    Raises DebuggerError only for what concerns every model.
    """
    options = Options(**keywords)
    check_timeout(model_timeout)
    if scheduler is not None and workers is not None:
        raise DebuggerError(
            "Give the size of a local cluster (--workers) or another scheduler (--scheduler), not both."
        )
    with system_errors(), contextlib.ExitStack() as stack:
        names = find_models(folder)
        paths = {name: folder.absolute() / name for name in names}
        for spec in filter(None, (options.baseline, options.candidate)):
            parse_spec(spec)
        plan = Plan(
            folder=folder.absolute(),
            out=out.absolute(),
            token=store.new_token(out.absolute()),
            options=anchored(options, list(paths.values())),
            model_timeout=model_timeout or DEFAULT_MODEL_TIMEOUT,
        )
        notes = coverage_notes(plan.options, paths)
        stack.enter_context(_claim(out, plan.token))
        progress("Starting the backends", 0, 0)
        if scheduler is None:
            client, runtimes = None, [start_runtimes(options.baseline, options.candidate)]
        else:
            client = stack.enter_context(cluster.connect(scheduler))
            runtimes = cluster.check_workers(client, plan, names)
        results, pending = _resume(plan, names, runtimes, progress)

        def publish() -> Sweep:
            models = [results.get(name) or _not_reached(name) for name in names]
            whole = _summarise(folder, out, plan, runtimes, models, notes)
            store.write_sweep(out, whole)
            return whole

        publish()  # A sweep that is killed must not leave an earlier verdict standing.
        if pending and client is None:
            progress("Starting the cluster", 0, 0)
            workers = workers or cluster.workers_for([contents.size for contents in pending.values()])
            count = 1 if runtimes[0].uses_gpu else min(workers, len(pending))
            client = stack.enter_context(cluster.local_cluster(count))
        due = 0.0
        try:
            progress(f"Compared {len(results)} of {len(names)}", len(results), len(names))
            for answer in cluster.answers(client, plan, pending) if client else ():
                results[answer.result.name] = answer.result
                if answer.key:
                    store.remember(out, answer.key, answer.result)
                if (now := time.monotonic()) >= due:  # So that the app shows the bugs so far.
                    publish()
                    plan.token.touch()  # From another machine, only its age tells that the sweep is alive.
                    due = now + (time.monotonic() - now) / _SHARE_OF_TIME_TO_PUBLISH
                progress(f"Compared {len(results)} of {len(names)}", len(results), len(names))
        finally:
            plan.token.unlink(missing_ok=True)  # Tells the jobs that still run to stop.
            whole = publish()
        return whole


def _not_reached(name: str) -> ModelResult:
    summary = "The sweep has not reached it. If the sweep has stopped, run the same command again."
    return ModelResult(name=name, verdict="inconclusive", summary=summary, reached=False)


@contextlib.contextmanager
def _claim(out: Path, token: Path) -> Iterator[None]:
    store.check_usable(out)
    out.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locket.lock_file(out / store.LOCK_FILE, timeout=0))
        except locket.LockError as error:
            raise DebuggerError(
                f"Another sweep is writing to '{out}'. Wait for it, or choose another folder (--out)."
            ) from error
        for stale in out.glob(store.TOKENS):
            stale.unlink()
        token.touch()
        stack.callback(drop_drafts, out / store.RUNS)
        stack.callback(token.unlink, missing_ok=True)
        yield


def _resume(
    plan: Plan, names: Sequence[str], runtimes: Sequence[Runtimes], progress: Progress
) -> tuple[dict[str, ModelResult], dict[str, Contents]]:
    """Return the results that still hold, and the models to compare."""
    results, pending = {}, {}
    for done, name in enumerate(names):
        progress("Reading the models", done, len(names))
        contents = contents_of(plan.folder / name, plan.options)
        if earlier := store.recall(plan.out, name, {plan.key(contents, each) for each in set(runtimes)}):
            results[name] = earlier
        else:
            store.forget(plan.out, name)
            pending[name] = contents
    return results, pending


def _summarise(
    folder: Path,
    out: Path,
    plan: Plan,
    runtimes: Sequence[Runtimes],
    models: list[ModelResult],
    given_notes: Sequence[str],
) -> Sweep:
    baseline, candidate = _merged([each.baseline for each in runtimes]), _merged([each.candidate for each in runtimes])
    notes = [*runtimes[0].notes, *given_notes]
    if len({(each.baseline, each.candidate, each.versions) for each in runtimes}) > 1:
        notes.append("The workers' runtimes or devices differ. Each model ran on one of them, which its run names.")
    if plan.options.tolerance:
        notes.append(f"Differences up to {plan.options.tolerance:g} of a tensor's scale were accepted.")
    return Sweep(
        verdict=overall_verdict(models),
        folder=str(folder),
        out=str(out),
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        baseline=baseline,
        candidate=candidate,
        tolerance=plan.options.tolerance or None,
        notes=tuple(notes),
        bugs=group_findings(models),
        models=tuple(store.located(model, folder, out) for model in models),
    )


def _merged(infos: Sequence[BackendInfo]) -> BackendInfo:
    return BackendInfo(spec=infos[0].spec, description="; or ".join(sorted({info.description for info in infos})))
