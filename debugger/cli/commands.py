"""The commands. Each imports the engine late, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Any

import click

from ..errors import DebuggerError, suggest
from . import options
from .bisect import bisect
from .bundle import bundle
from .fix import fix
from .options import EXIT_STATUS, PATH
from .sweep import sweep
from .terminal import announce, print_json, progress_bar, say

_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 120}


@click.group(commands=[bisect, bundle, fix, sweep], invoke_without_command=True, context_settings=_SETTINGS)
@click.pass_context
def cli(context: click.Context) -> None:
    """Name the node where two ONNX backends part. With no command, open the app."""
    if context.invoked_subcommand is None:
        context.invoke(app)


@cli.command()
@click.argument("target", type=PATH, required=False, metavar="[MODEL | RUN | BUNDLE | SWEEP]")
@click.option("--port", type=click.IntRange(1, 65535), metavar="N", help="The port. By default, a free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on. The app has no login.")
@click.option("--no-browser", is_flag=True, help="Do not open a browser.")
def app(target: Path | None, port: int | None, host: str, no_browser: bool) -> None:
    """Open the app."""
    from ..ui.startup import serve

    serve(target, port=port, host=host, open_browser=not no_browser)


@cli.command()
@click.option("--self-test", is_flag=True, help="Run a healthy and a faulty model on each.")
@options.json
def backends(self_test: bool, json: bool) -> None:
    """Say which backends start here, and how to mend the others."""
    from ..api import list_backends
    from .render import show_backends

    with progress_bar() as progress:
        progress("Testing each backend" if self_test else "Starting each backend", 0, 0)
        infos = list_backends(self_test=self_test)
    print_json({"schema": 1, "backends": infos}) if json else show_backends(infos)
    sys.exit(int(any(info.self_test == "failed" for info in infos)))


@cli.command()
@click.argument("model", type=PATH)
@options.inputs
@options.json
def inspect(model: Path, json: bool, **settings: Any) -> None:
    """Show every tensor's type and shape, and the model's defects."""
    from .. import api
    from .render import show_inspection

    with progress_bar() as progress:
        progress("Inspecting the model", 0, 0)
        result = api.inspect(model, **settings)
    print_json(result) if json else show_inspection(result)


@cli.command()
@click.argument("model", type=PATH)
@click.argument("other_model", type=PATH, required=False)
@options.comparison
@click.option("--out", type=PATH, metavar="RUN", help="Where to store the run. By default, in runs/.")
@click.option(
    "--fail-on",
    type=click.Choice(["findings", "outputs"]),
    default="findings",
    help="With `outputs`, exit 0 if no finding reaches an output of the model.",
)
@options.json
def compare(model: Path, fail_on: str, json: bool, **settings: Any) -> None:
    """Name the nodes where two backends part.

    With OTHER_MODEL, a converted copy whose names need not match, the candidate runs that file, by default on ort-cpu.

    Exits 0 if they agree, 1 if they diverge, 3 if inconclusive.
    """
    from .. import api
    from ..method.compare import Interrupted
    from .render import show_comparison

    show = print_json if json else show_comparison
    try:
        with progress_bar() as progress:
            result = api.compare(model, progress=progress, **settings)
    except Interrupted as interruption:
        show(interruption.result)
        raise
    show(result)
    spares_outputs = result.findings and not any(finding.reaches_outputs for finding in result.findings)
    sys.exit(0 if fail_on == "outputs" and spares_outputs else EXIT_STATUS[result.verdict])


@cli.command()
@click.argument("name", required=False)
@options.json
@click.pass_context
def sample(context: click.Context, name: str | None, json: bool) -> None:
    """Run a built-in sample, or list them.

    The sample's model and inputs are written to runs/samples/.
    """
    from onnx_debugger.sample_models import SAMPLES

    from ..store.run import RUNS_FOLDER

    if name is None:
        for each in SAMPLES.values():
            say(f"{each.name:24}{each.title}")
        return
    if name not in SAMPLES:
        raise DebuggerError(f"There is no sample '{name}'. {suggest(name, SAMPLES)}")
    chosen = SAMPLES[name]
    announce(f"{chosen.title}. {chosen.description}")
    model, inputs = chosen.write(RUNS_FOLDER / "samples" / name)
    fed = {"model": model, "inputs": inputs, "shapes": {}, "dims": {}, "json": json}
    if chosen.candidate is None:
        context.invoke(inspect, **fed)
    else:
        other = chosen.write_other(model.parent)
        context.invoke(compare, other_model=other, baseline=chosen.baseline, candidate=chosen.candidate, **fed)
