"""The command's process: how it is set up, and its exit status."""

import atexit
import contextlib
import gc
import io
import logging
import os
import signal
import sys
import traceback

import click

from ..errors import DebuggerError, terminate
from .commands import cli
from .terminal import Notices, announce, plain

BAD_USAGE, OWN_FAULT, INTERRUPTED, BROKEN_PIPE = 2, 70, 130, 141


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
    signal.signal(signal.SIGTERM, terminate)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` has it ignored.
        signal.signal(signal.SIGHUP, terminate)
    try:
        sys.exit(_run())
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        os._exit(BROKEN_PIPE)
    except Exception:
        with contextlib.suppress(OSError):
            traceback.print_exc()
            announce("This is a fault of onnx-debugger itself, and says nothing about the model. Please report it.")
        sys.exit(OWN_FAULT)


def _run() -> int:
    """Click's own `main` would exit 1 on Ctrl-C, and when the reader of a pipe has gone."""
    try:
        with cli.make_context("onnx-debugger", sys.argv[1:]) as context:
            cli.invoke(context)
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.UsageError as error:
        error.show()
        return BAD_USAGE
    except DebuggerError as error:
        announce(str(error), lead=plain("Error: ", bold=True, fg="red"))
        return BAD_USAGE
    return 0
