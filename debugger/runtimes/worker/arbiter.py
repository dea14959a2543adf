"""The arbiter: ONNX's reference evaluator in float64, for the operators that were checked against the specification.

It declines everything else, since a wrong claim about the wrong side is worse than none.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference.op_run import OpRun

from . import exact_pool, exact_resize
from .adapter import Adapter, Session
from .reference import ReferenceSession

_CHECKED = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool Cast Ceil Clip Concat Constant Conv Cos Cosh
    CumSum DepthToSpace Div Elu Equal Erf Exp Expand Flatten Floor Gather GatherND Gemm GlobalAveragePool Greater
    GreaterOrEqual HardSigmoid Identity InstanceNormalization LayerNormalization LeakyRelu Less LessOrEqual Log
    LogSoftmax MatMul Max MaxPool Min Mod Mul Neg Not Or Pow Reciprocal ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize Round Shape Sigmoid Sign Sin Sinh Slice Softmax
    SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh Tile Transpose Unsqueeze Where Xor
"""
CHECKED = frozenset(_CHECKED.split())
_OLDEST_OPSET = 9


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def _widened(value: Any) -> Any:
    return value.astype(np.float64) if isinstance(value, np.ndarray) and "float" in value.dtype.name else value


class LogSoftmax(OpRun):
    """Before opset 13 the input counts as a matrix, split at `axis`. The evaluator overlooks that."""

    def _run(self, x: np.ndarray, **_: Any) -> tuple[np.ndarray]:
        as_matrix = self.run_params["opsets"][""] < 13
        axis = _attributes(self.onnx_node).get("axis", 1 if as_matrix else -1) % x.ndim
        axes = tuple(range(axis, x.ndim)) if as_matrix else axis
        shifted = x - x.max(axis=axes, keepdims=True, initial=-np.inf)
        return (shifted - np.log(np.exp(shifted).sum(axis=axes, keepdims=True)),)


class Softmax(LogSoftmax):
    def _run(self, x: np.ndarray, **_: Any) -> tuple[np.ndarray]:
        return (np.exp(super()._run(x)[0]),)


class Erf(OpRun):
    def _run(self, x: np.ndarray) -> tuple[np.ndarray]:
        return (np.vectorize(math.erf, otypes=[np.float64])(x),)


class Cast(OpRun):
    def _run(self, x: np.ndarray, to: int, **_: Any) -> tuple[np.ndarray]:
        target = helper.tensor_dtype_to_np_dtype(to)
        if not {x.dtype.kind, target.kind} <= set("biuf") or (target.kind == "f" and target.itemsize == 1):
            raise NotImplementedError("a Cast of strings or of tiny floats")
        cast = x.astype(target)
        if x.dtype.kind == "f" and target.kind in "iu" and not np.array_equal(cast, np.trunc(x)):
            raise NotImplementedError("a float that is out of the integer's range is undefined")
        return (_widened(cast),)


class Resize(OpRun):
    def _run(self, x: np.ndarray, roi: Any = None, scales: Any = None, sizes: Any = None, **_: Any) -> tuple[Any]:
        if self.run_params["opsets"][""] < 11:
            raise NotImplementedError("opset 10 does not say where a Resize samples")
        return (exact_resize.resize(x, scales, sizes, _attributes(self.onnx_node)),)


class MaxPool(OpRun):
    def _run(self, x: np.ndarray, **_: Any) -> tuple[np.ndarray]:
        node = self.onnx_node
        return (exact_pool.pool(x, _attributes(node), average=node.op_type == "AveragePool"),)


class AveragePool(MaxPool):
    """The evaluator counts cells beyond the padding."""


class ArbiterSession(ReferenceSession):
    def run(self, feeds: dict[str, Any], outputs: list[str]) -> list[Any]:
        widened = {name: _widened(value) for name, value in feeds.items()}
        if any(getattr(value, "dtype", None) == np.float64 and np.isnan(value).any() for value in widened.values()):
            raise NotImplementedError("the specification does not say what most operators make of NaN")
        return super().run(widened, outputs)


class Arbiter(Adapter):
    description = "the float64 arbiter"

    def load(self, path: Path, disabled_optimizers: list[str]) -> Session:
        model = onnx.load(path, format="protobuf")
        if any(opset.domain == "" and opset.version < _OLDEST_OPSET for opset in model.opset_import):
            raise NotImplementedError(f"opsets before {_OLDEST_OPSET}")
        for node in model.graph.node:
            if not _is_checked(node):
                raise NotImplementedError(node.op_type)
        constants = [
            attribute.t for node in model.graph.node for attribute in node.attribute if attribute.HasField("t")
        ]
        for tensor in (*model.graph.initializer, *constants):
            tensor.CopyFrom(numpy_helper.from_array(_widened(numpy_helper.to_array(tensor)), tensor.name))
        return ArbiterSession(model, [AveragePool, Cast, Erf, LogSoftmax, MaxPool, Resize, Softmax])


def _is_checked(node: onnx.NodeProto) -> bool:
    if node.op_type == "Conv" and _attributes(node).get("auto_pad", "NOTSET") != "NOTSET":
        return False
    if node.op_type == "MaxPool" and len(node.output) > 1:
        return False
    return not node.domain and node.op_type in CHECKED


def start() -> Adapter:
    return Arbiter()
