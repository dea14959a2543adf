"""The `sweep` command."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from ..errors import DebuggerError
from .options import EXIT_STATUS, Baseline, Candidate, Json, Timeout, Tolerance
from .terminal import print_json, progress_bar


def sweep(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to look for .onnx files, at any depth.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to store the sweep. An earlier one is resumed.")],
    baseline: Baseline = "ort-cpu",
    candidate: Candidate = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler. By default, a local cluster starts.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The local cluster's size. By default, by cores and memory.")
    ] = None,
    tolerance: Tolerance = None,
    timeout: Timeout = None,
    model_timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The limit for one whole comparison. By default, 7200.")
    ] = None,
    json: Json = False,
) -> None:
    """Compare every model in a folder. Exits 1 if any diverges, else 3 if any was not judged, else 0."""
    if importlib.util.find_spec("distributed") is None:
        raise DebuggerError("A sweep needs Dask, which is not installed. Run `pip install distributed`.")
    from ..sweep import sweeping
    from .render_sweep import show_sweep

    with progress_bar() as progress:
        result = sweeping.sweep(
            folder,
            out,
            baseline=baseline,
            candidate=candidate,
            scheduler=scheduler,
            workers=workers,
            tolerance=tolerance,
            timeout=timeout,
            model_timeout=model_timeout,
            progress=progress,
        )
    print_json(result) if json else show_sweep(result)
    raise typer.Exit(EXIT_STATUS[result.verdict])
