"""Whether a node is fed something that the specification forbids, or leaves the result open for.

A runtime may refuse such an input, crash on it or return anything. If we made the input up, that is our mistake.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..graph.graph import Graph
from ..graph.node import Node
from ..graph.operators import is_exact, is_quantiser, names, normalises
from ..graph.shapes import TensorType
from ..tensors.dtypes import is_float, is_integer
from .call import Call
from .domains import limits_of
from .rules import domain_of

_WINDOWED = names("AveragePool Conv ConvInteger LpPool MaxPool QLinearConv")
_NEED_ELEMENTS = _WINDOWED | names("""
    ArgMax ArgMin Attention ConvTranspose DFT Det DynamicQuantizeLinear GRU GlobalAveragePool GlobalLpPool GlobalMaxPool
    GridSample LRN LSTM NegativeLogLikelihoodLoss RNN ReduceMean Resize RoiAlign STFT SoftmaxCrossEntropyLoss Upsample
""")
_ORDER = names(
    "ArgMax ArgMin Binarizer GlobalMaxPool Hardmax MaxPool NonMaxSuppression ReduceMax ReduceMin TopK Unique"
)
# How far an infinity spreads in these, and whether it turns into NaN, depends on the algorithm.
_MIX = names("AffineGrid Conv ConvTranspose GRU LRN LSTM LogSoftmax RNN Softmax SoftmaxCrossEntropyLoss")
_NEED_FINITE = names("DFT DeformConv Det GridSample Range RoiAlign STFT")
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Div": np.divide,
    "Mod": np.divide,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": np.power,
    "Sub": np.subtract,
    "MatMul": lambda a, b: np.abs(a) @ np.abs(b),
    **dict.fromkeys(names("CumSum ReduceL1 ReduceMean ReduceSum"), lambda values, *_: np.abs(values).sum()),
    **dict.fromkeys(names("ReduceL2 ReduceSumSquare"), lambda values, *_: np.square(values).sum()),
}
_MOST_PARAMETERS = 64


def violation(graph: Graph, node: Node, value_of: Callable[[str], Any]) -> str | None:
    """Return what is wrong with the node's inputs, in words. `value_of` gives None for a value that is not at hand."""
    value_of = functools.cache(value_of)

    def shape_of(name: str) -> tuple[int, ...] | None:
        return (
            tuple(graph.initializers[name].dims)
            if name in graph.initializers
            else getattr(value_of(name), "shape", None)
        )

    call = Call(graph, node, shape_of, value_of)
    checks = (_out_of_domain, _lengths_that_disagree, _no_elements, _undefined_floats, _overflow, _shapes_that_disagree)
    return next((objection for check in checks for objection in check(call)), None)


def _label(call: Call, position: int) -> str:
    return f"its input '{call.formal(position) or call.node.input_at(position)}'"


def _out_of_domain(call: Call) -> Iterator[str]:
    for position, name in enumerate(call.node.proto.input):
        domain = domain_of(call, position) if name else None
        if domain and (values := call.value(position)) is not None and (objection := domain.objection(values)):
            yield f"{_label(call, position)} {objection}"


def _lengths_that_disagree(call: Call) -> Iterator[str]:
    op_type = call.node.op_type
    if op_type == "GroupQueryAttention" and (lengths := call.value(5)) is not None and (total := call.number(6)):
        room = (call.size(3, 2) or 0) + (call.size(0, 1) or 0)
        if total > room or ((lengths < 0) | (lengths >= total)).any():
            yield f"its lengths {lengths.ravel().tolist()} and {total:g} do not fit {room} tokens"
    if op_type in ("Resize", "Upsample"):
        scales = call.value(2 if op_type == "Resize" and call.opset > 10 else 1)
        if scales is not None and not (scales > 0).all():
            yield "a scale is not above 0"
    if op_type == "Split" and not (call.node.input_at(1) or call.node.attribute("split")):
        length, parts = call.size(0, call.node.attribute("axis", 0)), len(call.node.proto.output)
        if length is not None and math.ceil(length / parts) * (parts - 1) >= length:
            yield f"a length of {length} leaves nothing for the last of {parts} parts"
    if op_type == "Pad" and call.node.attribute("mode", "constant") != "constant" and call.count(0) == 0:
        yield "it has no element to pad with"
    if op_type == "Reshape" and call.count(0) == 0 and (shape := call.value(1)) is not None and -1 in shape:
        yield "a size of -1 is open when there are no elements"


def _no_elements(call: Call) -> Iterator[str]:
    node = call.node
    is_open = node.op_type in ("ReduceMax", "ReduceMin") and call.opset < 18
    if node.op_type in _NEED_ELEMENTS or normalises(node) or is_open or node.domain:
        for position in range(3 if node.op_type.endswith("Attention") else 1):
            if call.count(position) == 0:
                yield f"{_label(call, position)} is empty"


def _undefined_floats(call: Call) -> Iterator[str]:
    node, op_type = call.node, call.node.op_type
    interpolates = op_type in ("Resize", "Upsample") and not is_exact(node)
    needs_finite = op_type in _NEED_FINITE or is_quantiser(node) or interpolates
    is_mixed = needs_finite or op_type in _MIX or normalises(node)
    for position in range(min(3, len(node.proto.input))) if is_mixed or op_type in (*_ORDER, "Clip") else ():
        if (values := _floats(call, position)) is None:
            continue
        if (needs_finite or op_type in _ORDER or (op_type == "Clip" and position)) and np.isnan(values).any():
            yield f"{_label(call, position)} holds NaN, for which its result is open"
        if is_mixed and (np.isposinf if op_type.endswith("Softmax") else np.isinf)(values).any():
            yield f"{_label(call, position)} holds an infinity, for which its result is open"
    if op_type in ("Cast", "CastLike") and (values := _floats(call, 0)) is not None:
        to = node.attribute("to")
        target = helper.tensor_dtype_to_np_dtype(to) if isinstance(to, int) and to else call.dtype(1)
        if target is not None and is_integer(target) and _exceeds(np.trunc(values), target):
            yield f"it casts a float that {target.name} cannot hold"


def _overflow(call: Call) -> Iterator[str]:
    """Narrow and unsigned integers wrap by common consent. The wide signed ones are undefined, as in C."""
    compute = _ARITHMETIC.get(call.node.op_type)
    operands = [call.value(position) for position in range(len(call.node.proto.input))] if compute else []
    values = [each for each in operands if each is not None]
    if compute and values and len(values) == len(operands) and values[0].dtype.kind == "i" and values[0].itemsize >= 4:
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(compute(*(each.astype(np.float64) for each in values)))
        except ValueError:  # The shapes disagree, which has a check of its own.
            return
        is_quotient = call.node.op_type in ("Div", "Mod")
        if _exceeds(result[np.isfinite(result)] if is_quotient else result, values[0].dtype):
            yield f"its result does not fit {values[0].dtype.name}"


def _shapes_that_disagree(call: Call) -> Iterator[str]:
    """ONNX's own inference knows each operator's rules. What it objects to at any size is not the input's doing."""
    values = {name: call.value(position) for position, name in enumerate(call.node.proto.input) if name}
    known = {name: value for name, value in values.items() if value is not None}
    if call.node.has_body or not (schema := call.graph.schema(call.node)) or len(known) < len(values):
        return

    def inferred(*, is_exact: bool) -> list[TensorType]:
        types, data = {}, {}
        for name, value in known.items():
            types[name] = helper.make_tensor_type_proto(
                helper.np_dtype_to_tensor_dtype(value.dtype), value.shape if is_exact else None
            )
            if is_exact and value.size <= _MOST_PARAMETERS and value.dtype in (np.int64, np.float32):
                data[name] = numpy_helper.from_array(value)
        opsets = list(call.graph.proto.opset_import)
        results = onnx.shape_inference.infer_node_outputs(schema, call.node.proto, types, data, opset_imports=opsets)
        return [TensorType.of(onnx.ValueInfoProto(type=each)) for each in results.values()]

    try:
        inferred(is_exact=False)
    except Exception:  # ONNX raises several kinds.
        return
    try:
        results = inferred(is_exact=True)
    except Exception as error:
        yield f"its inputs do not fit together ({str(error).splitlines()[0].rpartition('] ')[2].strip().rstrip('.')})"
        return
    if call.node.op_type in _WINDOWED and not all(math.prod(each.sizes({}) or (0,)) for each in results if each.shape):
        yield "its window is larger than its input"
    if (
        call.node.op_type == "Reshape"
        and results
        and (sizes := results[0].sizes({})) is not None
        and math.prod(sizes) != call.count(0)
    ):
        yield f"{call.count(0)} elements do not fill the shape {list(sizes)}"


def _floats(call: Call, position: int) -> np.ndarray | None:
    values = call.value(position)
    return (
        values.astype(np.float64)
        if values is not None and is_float(values.dtype) and values.dtype.kind != "c"
        else None
    )


def _exceeds(whole: np.ndarray, dtype: np.dtype) -> bool:
    least, most = limits_of(dtype)
    return not ((whole >= float(least)) & (whole < float(most + 1))).all()
