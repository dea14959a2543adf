"""The commands, and their exit statuses. Each imports the engine late, so that `--help` is quick."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from ..errors import DebuggerError, suggest
from .bundle import bundle
from .options import (
    EXIT_STATUS,
    Baseline,
    Candidate,
    Dims,
    Disk,
    Inputs,
    Json,
    Memory,
    Model,
    Seed,
    Shapes,
    Timeout,
    Tolerance,
    input_options,
    size_in_bytes,
)
from .sweep import sweep
from .terminal import Notices, plain, print_json, progress_bar, say, stderr

BAD_USAGE, OWN_FAULT, INTERRUPTED, BROKEN_PIPE = 2, 70, 130, 141

cli = typer.Typer(
    add_completion=False, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)


@cli.callback(invoke_without_command=True)
def root(context: typer.Context) -> None:
    """Name the node where two ONNX backends part. With no command, open the app."""
    if context.invoked_subcommand is None:
        app()


@cli.command()
def app(
    target: Annotated[
        Path | None, typer.Argument(metavar="[MODEL | RUN | BUNDLE | SWEEP]", help="What to open.")
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The port. By default, a free one.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on. The app has no login.")] = "127.0.0.1",
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
) -> None:
    """Open the app."""
    from ..ui.launch import serve

    serve(target, port=port, host=host, open_browser=not no_browser)


@cli.command()
def backends(
    self_test: Annotated[bool, typer.Option("--self-test", help="Run a healthy and a faulty model on each.")] = False,
    json: Json = False,
) -> None:
    """Say which backends really start here, and how to mend the others."""
    from ..api import list_backends
    from .render import show_backends

    with progress_bar() as progress:
        progress("Testing each backend" if self_test else "Starting each backend", 0, 0)
        infos = list_backends(self_test=self_test)
    print_json({"schema": 1, "backends": infos}) if json else show_backends(infos)
    raise typer.Exit(int(any(info.self_test == "failed" for info in infos)))


@cli.command()
def inspect(
    model: Model, inputs: Inputs = None, shape: Shapes = None, dim: Dims = None, seed: Seed = 0, json: Json = False
) -> None:
    """Show the dtype and shape of every tensor, and the defects of the model itself."""
    from .. import inspecting
    from .render import show_inspection

    with progress_bar() as progress:
        progress("Inspecting the model", 0, 0)
        result = inspecting.inspect(model, **input_options(inputs, shape, dim, seed))
    print_json(result) if json else show_inspection(result)


@cli.command()
def compare(
    model: Model,
    baseline: Baseline = "ort-cpu",
    candidate: Candidate = None,
    inputs: Inputs = None,
    shape: Shapes = None,
    dim: Dims = None,
    seed: Seed = 0,
    expected: Annotated[Path | None, typer.Option(help="Trusted values of any named tensors.")] = None,
    tolerance: Tolerance = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="Where to store the run. By default, in runs/.")
    ] = None,
    timeout: Timeout = None,
    memory: Memory = None,
    disk: Disk = None,
    json: Json = False,
) -> None:
    """Name the nodes where two backends part. Exits 0 if they agree, 1 if they diverge, 3 if inconclusive."""
    from .. import comparing

    with progress_bar() as progress:
        result = comparing.compare(
            model,
            baseline=baseline,
            candidate=candidate,
            expected=expected,
            tolerance=tolerance,
            out=out,
            timeout=timeout,
            memory=size_in_bytes(memory),
            disk=size_in_bytes(disk),
            progress=progress,
            **input_options(inputs, shape, dim, seed),
        )
    from .render import show_comparison

    print_json(result) if json else show_comparison(result)
    raise typer.Exit(EXIT_STATUS[result.verdict])


cli.command()(bundle)
cli.command()(sweep)


@cli.command()
def sample(
    name: Annotated[str | None, typer.Argument(help="The sample to run. Leave it out to list them.")] = None,
    json: Json = False,
) -> None:
    """Run a built-in sample. Its model and inputs are written to runs/samples/."""
    from onnx_debugger.sample_models import SAMPLES

    from ..runs.store import RUNS_FOLDER

    if name is None:
        for each in SAMPLES.values():
            say(f"{each.name:24}{each.title}")
        return
    if name not in SAMPLES:
        raise DebuggerError(f"There is no sample '{name}'. {suggest(name, SAMPLES)}")
    chosen = SAMPLES[name]
    stderr.print(plain(f"{chosen.title}. {chosen.description}"))
    model, inputs = chosen.write(RUNS_FOLDER / "samples" / name)
    if chosen.candidate is None:
        inspect(model, inputs=inputs, json=json)
    else:
        compare(model, baseline=chosen.baseline, candidate=chosen.candidate, inputs=inputs, json=json)


def main() -> None:
    """Run the command line. A fault of the debugger itself never exits 0 or 1, which are verdicts."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # NumPy's threads would spin for a tenth of a second after its import, here and in each worker.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    gc.set_threshold(50_000)  # A large graph is many small objects that all live to the end.
    atexit.register(gc.freeze)  # And one last walk over them would only delay the exit.
    logging.getLogger("onnx_debugger").addHandler(Notices())
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # End the workers and drop the draft, as on Ctrl-C.
    try:
        cli(prog_name="onnx-debugger")
    except DebuggerError as error:
        stderr.print(plain("Error: ", "bold red") + plain(str(error)))
        sys.exit(BAD_USAGE)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except SystemExit as ending:
        # Typer and Rich both exit 1 when the reader of a pipe has gone.
        if isinstance(ending.__context__, BrokenPipeError):
            os._exit(BROKEN_PIPE)
        raise
    except Exception:
        traceback.print_exc()
        stderr.print("This is a fault of onnx-debugger itself, and says nothing about the model. Please report it.")
        sys.exit(OWN_FAULT)
