"""A healthy `python` backend that waits for as long as the file named by HOLD_FILE exists, and writes its pid there."""

import os
import time
from pathlib import Path

from onnx_debugger.sample_models.simulated.cpu import CpuModel

SPEC = "python:module=ui.held"


def prepare(model):
    hold = Path(os.environ["HOLD_FILE"])
    if hold.exists():
        hold.write_text(str(os.getpid()))
    while hold.exists():
        time.sleep(0.05)
    return CpuModel(model)
