"""ONNX's reference evaluator, unpatched."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import RuntimeImplementationError

from .adapter import Adapter, Session


class ReferenceSession(Session):
    def __init__(self, model: onnx.ModelProto, new_ops: list[Any] | None = None) -> None:
        try:
            self._evaluator = ReferenceEvaluator(model, new_ops=new_ops)
        except RuntimeImplementationError as error:
            raise NotImplementedError(str(error).split(", available", 1)[0][:200]) from error
        except RuntimeError as error:
            if "No implementation for operator" in str(error):
                raise NotImplementedError(str(error)[:200]) from error
            raise

    def run(self, feeds: dict[str, Any], outputs: list[str]) -> list[Any]:
        with np.errstate(all="ignore"):
            return list(self._evaluator.run(outputs, feeds))


class ReferenceAdapter(Adapter):
    description = f"onnx.reference {onnx.__version__} on the CPU"
    release = onnx.__version__
    takes_any_shape = True

    def load(self, path: Path, disabled_optimizers: list[str]) -> Session:
        return ReferenceSession(onnx.load(path, format="protobuf"))


def start() -> Adapter:
    return ReferenceAdapter()
