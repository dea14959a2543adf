"""The script that starts a worker, under an interpreter that need not have this project installed."""

import gc
import importlib
import sys
import types
from pathlib import Path

if __name__ == "__main__":
    gc.disable()  # Until the runtime is imported, which makes many objects and no garbage.
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    # A bare stand-in for the top package, whose own __init__ needs a recent Python.
    package = types.ModuleType("_onnx_debugger_worker")
    package.__path__ = [str(here.parents[1])]
    sys.modules[package.__name__] = package
    importlib.import_module(package.__name__ + ".runtimes.worker.serve").main()
