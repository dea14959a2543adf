"""The `sweep` command."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import click

from ..errors import DebuggerError
from ..runtimes.worker.advice import install_command
from . import options
from .options import EXIT_STATUS, PATH
from .terminal import print_json, progress_bar


@click.command()
@click.argument("folder", type=PATH)
@click.option(
    "--out", type=PATH, required=True, metavar="FOLDER", help="Where to store the sweep. An earlier one is resumed."
)
@options.comparison
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler. By default, a local cluster starts.")
@click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="The local cluster's size. By default, by cores and memory."
)
@click.option(
    "--model-timeout", type=float, metavar="SECONDS", help="The limit for one whole comparison. By default, 7200."
)
@options.json
def sweep(folder: Path, out: Path, json: bool, **settings: Any) -> None:
    """Compare every .onnx file in a folder, at any depth.

    --inputs and --expected name a file beside each model. --shape and --dim apply to the models that have them.

    Exits 1 if any diverges, else 3 if any was not judged, else 0.
    """
    if importlib.util.find_spec("distributed") is None:
        raise DebuggerError(f"A sweep needs Dask, which is not installed. Run `{install_command('distributed')}`.")
    from ..sweep import sweeping
    from .render_sweep import show_sweep

    with progress_bar() as progress:
        result = sweeping.sweep(folder, out, progress=progress, **settings)
    print_json(result) if json else show_sweep(result)
    sys.exit(EXIT_STATUS[result.verdict])
