"""A `python` backend for the app's tests: ONNX's reference runtime, with a different fault in several operators."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

SPEC = "python:module=ui.planted"
HOLD_FILE = "hold"


class Neg(OpRun):
    def _run(self, x):
        y = np.array(-x)
        y[tuple(size * 2 // 3 for size in y.shape)] += 1
        return (y,)


class Abs(OpRun):
    def _run(self, x):
        y = np.abs(x)
        y.flat[:3] = np.nan, np.inf, -np.inf
        return (y,)


class Floor(OpRun):
    def _run(self, x):
        return (np.floor(x)[..., :-1],)


class Sin(OpRun):
    def _run(self, x):
        os._exit(7)


class Cos(OpRun):
    """Right, but it waits for as long as the test keeps a file."""

    def _run(self, x):
        hold = Path(os.environ["PLANTED_FOLDER"], HOLD_FILE)
        if hold.exists():
            hold.write_text(str(os.getpid()))
        while hold.exists():
            time.sleep(0.05)
        return (np.cos(x),)


def prepare(model):
    evaluator = ReferenceEvaluator(model, new_ops=[Neg, Abs, Floor, Sin, Cos])
    weights = {weight.name for weight in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in weights]
    return SimpleNamespace(run=lambda inputs: evaluator.run(None, dict(zip(names, inputs, strict=True))))
