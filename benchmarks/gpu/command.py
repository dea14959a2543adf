"""The command line: its options, refusals and exit status. It imports no package before it knows that it is there."""

import argparse
import signal
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from . import environment
from .requirements import what_is_lacking
from .step import Step


def main(description: str, plan: Callable[..., Iterable[Step]]) -> int:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where to write the report")
    parser.add_argument(
        "--device", choices=("gpu", "emulated"), default="gpu", help="`emulated` runs the same steps with no GPU"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="skip the steps whose names lack this text")
    arguments = parser.parse_args()
    emulated = arguments.device == "emulated"
    if lacking := what_is_lacking():
        return _refuse(lacking)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with environment.prepared(emulated=emulated):
        from onnx_debugger.errors import DebuggerError, system_errors

        try:
            with system_errors():
                from .check import check

                return 0 if check(plan, arguments.folder, started, emulated=emulated, only=arguments.only) else 1
        except DebuggerError as error:
            return _refuse(str(error))
        except ImportError as error:
            return _refuse(f"A package is there but cannot be imported ({error}). Install it again.")
        except KeyboardInterrupt:
            print("Stopped. The report has the steps that had ended.", file=sys.stderr)
            return 130


def _refuse(reason: str) -> int:
    print(reason, file=sys.stderr)
    return 2
