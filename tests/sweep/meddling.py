"""The planted backend, with node names that act on the Dask worker above it. It logs to the working folder."""

import os
import time
from pathlib import Path

import planted
import psutil

SPEC = "python:module=sweep.meddling"
describe = planted.describe


def prepare(model):
    names = {node.name for node in model.graph.node}
    worker = next(parent for parent in psutil.Process().parents() if "launch.py" not in parent.cmdline()[-1])
    with Path("prepared.log").open("a") as log:
        print(worker.pid, *sorted(names), file=log)
    Path("threads").write_text(os.environ.get("OMP_NUM_THREADS", ""))
    if "fatal" in names:
        worker.kill()
    if "stalls" in names and not Path("stalled").exists():
        Path("pid").write_text(str(worker.pid))
        Path("pid").rename("stalled")
        time.sleep(3600)
    return planted.prepare(model)
