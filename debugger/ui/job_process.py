"""The process that runs one comparison for the app. It reports in lines of JSON on standard output."""

import _thread
import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import psutil

from .. import api
from ..errors import DebuggerError
from .order import Order


def _stop_with(server: psutil.Process) -> None:
    server.wait()
    _thread.interrupt_main(signal.SIGTERM)


def main(out: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_stop_with, args=[psutil.Process(os.getppid())], daemon=True).start()
    # Runtimes print, so the reports get a channel of their own.
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def report(**event: Any) -> None:
        print(json.dumps(event), file=reports)

    order = Order.from_json(sys.stdin.read())
    try:
        api.compare(
            order.model,
            baseline=order.baseline,
            candidate=order.candidate,
            out=out,
            progress=lambda stage, done, total: report(stage=stage, done=done, total=total),
            **vars(order.feed),
        )
    except DebuggerError as error:
        report(error=str(error))
    except KeyboardInterrupt:
        report(error="The run was stopped from outside the app. Start it again.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
