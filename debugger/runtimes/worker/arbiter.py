"""The arbiter: ONNX's reference evaluator in float64, for the operators that were checked against the specification.

An operator with a function body is computed through that body. It declines everything else, since a wrong
claim about the wrong side is worse than none.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper
from onnx.reference.op_run import OpRun

from . import exact_pool, exact_resize
from .adapter import Adapter, Session
from .reference import ReferenceSession

_CHECKED = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool Cast Ceil Clip Concat Constant
    ConstantOfShape Conv Cos Cosh CumSum DepthToSpace Div Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements
    GatherND Gemm GlobalAveragePool Greater GreaterOrEqual HardSigmoid Identity InstanceNormalization LayerNormalization
    LeakyRelu Less LessOrEqual Log LogSoftmax MatMul Max MaxPool Min Mod Mul Neg Not Or Pad Pow Range Reciprocal
    ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize Round
    Shape Sigmoid Sign Sin Sinh Size Slice Softmax SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh Tile Transpose Trilu
    Unsqueeze Where Xor
"""
CHECKED = frozenset(_CHECKED.split())
_OLDEST_OPSET = 9


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def _widened(value: Any) -> Any:
    is_float = isinstance(value, (np.ndarray, np.generic)) and "float" in value.dtype.name
    return np.asarray(value, np.float64) if is_float else value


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


class Unsqueeze(OpRun):
    """The evaluator adds the axes one after another before opset 13, although each counts in the output."""

    def _run(self, x: np.ndarray, axes: Any = None) -> tuple[np.ndarray]:
        return (np.expand_dims(x, tuple(np.ravel(axes).tolist())),)


class Slice(OpRun):
    """A backward slice that starts before the first element starts at it. NumPy's is empty."""

    def _run(
        self, x: np.ndarray, starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None
    ) -> tuple[Any]:
        axes = range(len(starts)) if axes is None else axes
        steps = [1] * len(starts) if steps is None else steps
        for each in zip(starts, ends, axes, steps):
            start, end, axis, step = map(int, each)
            length = x.shape[axis]
            start, end = (index + length * (index < 0) for index in (start, end))
            last = length - (step < 0)
            places = range(min(max(start, 0), last), min(max(end, -(step < 0)), last), step)
            x = x.take(np.array(places, np.int64), axis)
        return (x,)


class Clip(OpRun):
    def _run(self, x: np.ndarray, min: Any = None, max: Any = None) -> tuple[np.ndarray]:
        clipped = x if min is None else np.maximum(x, min)
        clipped = clipped if max is None else np.minimum(clipped, max)
        if (min is None and np.isneginf(clipped).any()) or (max is None and np.isposinf(clipped).any()):
            raise NotImplementedError(
                "the text bounds an infinity where no bound is given, and the function body does not"
            )
        return (np.asarray(clipped, x.dtype),)


class ArbiterSession(ReferenceSession):
    def __init__(self, model: onnx.ModelProto, *, runs_bodies: bool) -> None:
        super().__init__(model, [AveragePool, Cast, Clip, Erf, LogSoftmax, MaxPool, Resize, Slice, Softmax, Unsqueeze])
        self._runs_bodies = runs_bodies

    def run(self, feeds: dict[str, Any], outputs: list[str]) -> list[Any]:
        widened = {name: _widened(value) for name, value in feeds.items()}
        if any(_holds(np.isnan, value) for value in widened.values()):
            raise NotImplementedError("the specification does not say what most operators make of NaN")
        results = super().run(widened, outputs)
        made_infinite = _holds(np.isinf, *results) and not _holds(np.isinf, *widened.values())
        if self._runs_bodies and (made_infinite or _holds(np.isnan, *results)):
            raise NotImplementedError("a function body overflows, which its operator need not")
        return results


def _holds(test: np.ufunc, *values: Any) -> bool:
    return any(getattr(value, "dtype", None) == np.float64 and test(value).any() for value in values)


class Arbiter(Adapter):
    description = "the float64 arbiter"

    def load(self, path: Path, disabled_optimizers: list[str]) -> Session:
        model = onnx.load(path, format="protobuf")
        if any(opset.domain == "" and opset.version < _OLDEST_OPSET for opset in model.opset_import):
            raise NotImplementedError(f"opsets before {_OLDEST_OPSET}")
        runs_bodies = not all(map(_is_checked, model.graph.node))
        if runs_bodies:
            model = _with_bodies(model)
        for node in model.graph.node:
            if not _is_checked(node):
                raise NotImplementedError(node.op_type)
            _widen_attributes(node)
        for tensor in model.graph.initializer:
            _widen_tensor(tensor)
        return ArbiterSession(model, runs_bodies=runs_bodies)


def _with_bodies(model: onnx.ModelProto) -> onnx.ModelProto:
    kept = [("", name) for name in sorted(CHECKED)]
    try:
        return onnx.inliner.inline_selected_functions(model, kept, exclude=True, inline_schema_functions=True)
    except Exception as error:  # ONNX raises several kinds.
        raise NotImplementedError(f"a function body cannot be built: {error}") from error


def _widen_attributes(node: onnx.NodeProto) -> None:
    for attribute in node.attribute:
        if attribute.name in ("value_float", "value_floats"):
            value = np.array(helper.get_attribute_value(attribute), np.float64)
            attribute.CopyFrom(helper.make_attribute("value", numpy_helper.from_array(value)))
        elif attribute.HasField("t"):
            _widen_tensor(attribute.t)
    if node.op_type == "ConstantOfShape" and not node.attribute:
        node.attribute.append(helper.make_attribute("value", numpy_helper.from_array(np.zeros(1))))


def _widen_tensor(tensor: onnx.TensorProto) -> None:
    tensor.CopyFrom(numpy_helper.from_array(_widened(numpy_helper.to_array(tensor)), tensor.name))


def _is_checked(node: onnx.NodeProto) -> bool:
    if node.op_type == "Conv" and _attributes(node).get("auto_pad", "NOTSET") != "NOTSET":
        return False
    if node.op_type == "MaxPool" and len(node.output) > 1:
        return False
    return not node.domain and node.op_type in CHECKED


def start() -> Adapter:
    return Arbiter()
