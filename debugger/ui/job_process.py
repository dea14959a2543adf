"""The process that calls one function of the API for the app. It reads the arguments as JSON.

It reports in lines of JSON.
"""

import _thread
import json
import os
import signal
import sys
import threading
from typing import Any

import msgspec
import psutil

from .. import api
from ..errors import DebuggerError, terminate
from ..store.bisections import Bisection
from ..store.fixes import Fix


def _stop_with(server: psutil.Process) -> None:
    server.wait()
    _thread.interrupt_main(signal.SIGTERM)


def main(function: str) -> None:
    signal.signal(signal.SIGTERM, terminate)
    threading.Thread(target=_stop_with, args=[psutil.Process(os.getppid())], daemon=True).start()
    # Runtimes print, so the reports get a channel of their own.
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def report(**event: Any) -> None:
        print(json.dumps(event), file=reports)

    def progress(stage: str, done: int, total: int) -> None:
        report(stage=stage, done=done, total=total)

    try:
        returned = getattr(api, function)(progress=progress, **json.load(sys.stdin))
        if isinstance(returned, Fix | Bisection):  # A run that is read-only does not get them.
            report(returned=msgspec.to_builtins(returned))
    except DebuggerError as error:
        report(error=str(error))
    except KeyboardInterrupt:
        report(error="It was stopped from outside the app. Start it again.")


if __name__ == "__main__":
    main(sys.argv[1])
