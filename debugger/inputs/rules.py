"""What each operator asks of its inputs. Generating inputs and checking them both read this one table."""

import math
from collections.abc import Callable

import numpy as np
from onnx import TensorProto, numpy_helper

from ..graph.operands import indexed_by
from ..tensors.dtypes import is_float
from .call import Call
from .domains import Boxes, Categories, Domain, Exactly, Indices, Lengths, Mask, Numbers

Rule = Callable[[Call, int], Domain | None]
"""It gets a node and an input's position, and returns None where it cannot tell."""

POSITIVE = Numbers(float(np.finfo(np.float32).smallest_subnormal), usual=(0.5, 1.5))
_HUGE = 2**31 - 1
_SIZE = Numbers(0, usual=(1, 4), is_whole=True, edges=(0, 1))
_COUNT = Numbers(1, usual=(2, 4), is_whole=True, edges=(1,))
_SHARE = Numbers(0, 1, usual=(0.3, 0.6), edges=(0, 0.5))
_POSITIVE_DATA = Numbers(0, usual=(0.5, 1.5), is_data=True)
_UNIT_DATA = Numbers(-1, 1, usual=(-0.9, 0.9), is_data=True)
_FIRST_PLACES = Numbers(usual=(0, 1), is_whole=True)
_AXES_FROM_END_SINCE, _ANY_SHIFT_SINCE = 11, 28
_UNSIGNED = (TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64)


def domain_of(call: Call, position: int) -> Domain | None:
    """Return the values that the node takes at this position, or None if it takes any."""
    op_type = call.node.op_type
    rule = _BY_POSITION.get((op_type, position)) or _BY_FORMAL_NAME.get(call.formal(position))
    if rule is None and indexed_by(call.node, position):
        rule = _indices
    if rule is None and op_type.endswith("uantizeLinear") and position == 1:
        rule = Numbers(usual=(0.02, 0.1), skips_zero=True)
    return rule(call, position) if callable(rule) else rule


def _indices(call: Call, position: int) -> Domain | None:
    node, op_type = call.node, call.node.op_type
    table = list(node.proto.input).index(indexed_by(node, position))
    overwrites = op_type.startswith("Scatter") and node.attribute("reduction", "none") == "none"
    if op_type.endswith("ND"):
        start, depth = node.attribute("batch_dims", 0), call.size(position, -1)
        lengths = [call.size(table, start + axis) for axis in range(depth or 0)]
    else:
        lengths = [call.size(table, node.attribute("gather_axis", node.attribute("axis", 0)))]
    if not lengths or None in lengths:
        return _FIRST_PLACES
    from_end = not node.domain and call.opset >= _AXES_FROM_END_SINCE
    along = None if op_type.endswith("ND") else node.attribute("axis", 0)
    return Indices(tuple(each or 0 for each in lengths), overwrites, from_end, along=along)


def _rows_of(table: int, axis: int, *, are_distinct: bool = False) -> Rule:
    def rule(call: Call, position: int) -> Domain | None:
        length = call.size(table, axis)
        return _FIRST_PLACES if length is None else Indices((length,), are_distinct, count_from_end=False)

    return rule


def _classes(call: Call, position: int) -> Domain | None:
    classes, ignored = call.size(0, 1), call.node.attribute("ignore_index")
    if classes is None or ignored is None:
        return _rows_of(0, 1)(call, position)
    return Numbers(min(0, ignored), max(classes - 1, ignored), (0, classes - 1), is_whole=True, edges=(0, ignored))


def _axes(call: Call, position: int) -> Domain | None:
    shape, count = call.shape(0), call.count(position)
    if shape is None or count is None:
        return Exactly((0, 1, 2, 3), "the first axes")
    if call.node.op_type == "Squeeze" and (ones := tuple(axis for axis, size in enumerate(shape) if size == 1)):
        return Exactly(ones, "axes of length 1")
    if call.node.op_type == "DFT":
        return Exactly((len(shape) - 2,), "the last axis of the signal")
    return Indices((len(shape) + (count if call.node.op_type == "Unsqueeze" else 0),), are_distinct=True)


def _lengths_along(source: int, axis: Callable[[Call], int]) -> Rule:
    def rule(call: Call, position: int) -> Domain | None:
        longest = call.size(source, axis(call))
        return _COUNT if longest is None else Lengths(longest)

    return rule


def _cached_length(shift: int) -> Rule:
    """GroupQueryAttention is told the length of its past and its new tokens together."""

    def rule(call: Call, position: int) -> Domain | None:
        new, past = call.size(0, 1), call.size(3, 2) if call.node.input_at(3) else 0
        if new is None or past is None:
            return None
        total = max(past, new) if call.keeps_shape(3, 1) else past + new
        return Exactly((total + shift,), f"the length of the past and the new tokens{' less 1' * bool(shift)}")

    return rule


def _padding(call: Call, position: int) -> Domain | None:
    """Microsoft's attention operators take a mask, or a length for each row. ONNX's may add its mask to the scores."""
    if not call.node.domain:
        return None if _is_float(call, position) else Mask()
    if len(call.shape(position) or ()) != 1:
        return Mask()
    return _lengths_along(int(call.node.op_type == "MultiHeadAttention"), lambda _: 1)(call, position)


def _new_shape(call: Call, position: int) -> Domain | None:
    op_type, shape, count = call.node.op_type, call.sizes(0), call.count(position)
    if (declared := call.declared_sizes()) and len(declared) == count:
        return Exactly(declared, "the shape that the model declares")
    if op_type == "AffineGrid" and shape:
        return Exactly((shape[0], 3, 4, 5, 6), "a shape that fits")
    if shape is None or not count or op_type not in ("CenterCropPad", "Expand", "Reshape", "Resize"):
        fallback = Exactly((-1, *[1] * 8), "a shape that fits any tensor")
        return fallback if op_type == "Reshape" else _SIZE
    if op_type == "Reshape":
        sizes = (math.prod(shape[: len(shape) - count + 1]), *shape[1 - count :]) if 1 < count < len(shape) else shape
        sizes = (math.prod(shape),) if count == 1 else (*sizes, *[1] * (count - len(sizes)))
    elif op_type == "Expand":
        sizes = tuple(2 if size == 1 else size for size in (*[1] * count, *shape)[-count:])
    else:
        axes = call.node.attribute("axes", range(len(shape)))
        sizes = tuple(shape[axis] * (2 if axis % len(shape) >= 2 else 1) for axis in axes)
    return Exactly(sizes, "a shape that fits")


def _scales(call: Call, position: int) -> Domain | None:
    if (count := call.count(position)) is None or count < 3 or call.node.attribute("axes"):
        return Exactly((2,), "twice the size")
    return Exactly((1, 1, *[2] * (count - 2)), "twice the size, for the same batch and channels")


def _roi(call: Call, position: int) -> Domain | None:
    half = (call.count(position) or 2) // 2
    return Exactly((*[0] * half, *[1] * half) or (0,), "the whole picture")


def _parts(call: Call, position: int) -> Domain | None:
    length, count = call.size(0, call.node.attribute("axis", 0)), call.count(position)
    if length is None or not count or call.shape(position) == ():
        return _COUNT
    return Exactly(tuple(map(len, np.array_split(np.empty(length, bool), count))), f"parts that add up to {length}")


def _top_k(call: Call, position: int) -> Domain | None:
    length = call.size(0, call.node.attribute("axis", -1))
    return _COUNT if length is None else Numbers(0, length, (min(2, length), min(4, length)), True, edges=(1, length))


def _pads(call: Call, position: int) -> Domain | None:
    shape = call.sizes(0) or (1,)
    if call.node.attribute("mode") == "reflect" and min(shape) < 2:
        return Exactly(tuple(int(size > 1) for size in shape), "a border of 1")
    return Numbers(usual=(0, 1), is_whole=True, edges=(0, 1))


def _one_hot(call: Call, position: int) -> Domain | None:
    depth = int(call.number(1) or 2)
    return Numbers(usual=(0, depth - 1), is_whole=True, edges=(-depth, -1, 0, depth - 1, depth))


def _categories(call: Call, position: int) -> Domain | None:
    node, has_keys = call.node, call.node.op_type != "CategoryMapper"
    if (tensor := node.attribute("keys_tensor")) is not None:
        return Categories(tuple(numpy_helper.to_array(tensor).tolist()))
    lists = ["keys_strings", "keys_int64s", "keys_floats", "classes_strings", "cats_strings", "cats_int64s"]
    dtype = call.dtype(0)
    if not has_keys and dtype is not None and dtype.kind != "O":
        lists.remove("cats_strings")
    if not (keys := next(filter(None, map(node.attribute, lists)), None)):
        return None
    known = tuple(key.decode(errors="replace") if isinstance(key, bytes) else key for key in keys)
    return Categories(known, admits_unknown=bool(node.attribute("zeros", 1)))


def _base(call: Call, position: int) -> Domain | None:
    exponent = call.number(1)
    is_plain = exponent is not None and exponent >= 0 and exponent.is_integer()
    return None if is_plain or not _is_float(call, position) else _POSITIVE_DATA


def _exponent(call: Call, position: int) -> Domain | None:
    return None if _is_float(call, 0) else Numbers(0, usual=(1, 3), is_whole=True, edges=(0, 1))


def _divisor(call: Call, position: int) -> Domain | None:
    """A model that tests its divisor for 0 expects one, and a runtime must survive it."""
    graph, name = call.graph, call.node.input_at(position)
    if _is_float(call, position):
        return None
    is_tested = any(node.op_type in ("Equal", "Greater", "Less") for node in graph.consumers[name])
    return Numbers(usual=(1, 4), skips_zero=not is_tested, is_data=True)


def _bit_count(call: Call, position: int) -> Domain | None:
    most = 8 * getattr(call.dtype(position), "itemsize", 1) - 1
    return Numbers(0, most, (0, 7), edges=(0, most), is_data=call.opset >= _ANY_SHIFT_SINCE)


def _cast(call: Call, position: int) -> Domain | None:
    is_unsigned = call.node.attribute("to") in _UNSIGNED and (dtype := call.dtype(0)) is not None and is_float(dtype)
    return Numbers(0, usual=(0, 15), is_data=True) if is_unsigned else None


def _unpooled(call: Call, position: int) -> Domain | None:
    """The result has at least as many places as the input."""
    return Numbers(0, usual=(0, (call.count(0) or 1) - 1), is_whole=True)


def _write_start(call: Call, position: int) -> Domain | None:
    axis = call.node.attribute("axis", -2)
    room, new = call.size(0, axis), call.size(1, axis)
    if room is None or new is None or call.node.attribute("mode") == "circular":
        return _SIZE
    return Indices((room - new + 1,), count_from_end=False)


def _rois(call: Call, position: int) -> Domain | None:
    side = min(call.size(0, -1) or 8, call.size(0, -2) or 8)
    return Boxes((side - 1) / call.node.attribute("spatial_scale", 1.0))


def _is_float(call: Call, position: int) -> bool:
    return (dtype := call.dtype(position)) is None or is_float(dtype)


_BY_FORMAL_NAME: dict[str, Rule | Domain] = {
    "axes": _axes,
    "axis": _axes,
    "batch_indices": _rows_of(0, 0),
    "depth": Numbers(1, usual=(4, 6), is_whole=True, edges=(1, 2)),
    "dft_length": _COUNT,
    "ends": Numbers(usual=(2, 5), is_whole=True, edges=(-_HUGE, -1, 0, 1, _HUGE)),
    "frame_step": _COUNT,
    "input_var": _POSITIVE_DATA,
    "iou_threshold": _SHARE,
    "max_output_boxes_per_class": _COUNT,
    "nonpad_kv_seqlen": _lengths_along(1, lambda _: -2),
    "output_shape": _new_shape,
    "pads": _pads,
    "repeats": Numbers(0, usual=(1, 2), edges=(0, 1, 3)),
    "roi": _roi,
    "rois": _rois,
    "scales": _scales,
    "sequence_lens": _lengths_along(0, lambda call: call.node.attribute("layout", 0)),
    "shape": _new_shape,
    "size": _new_shape,
    "sizes": _new_shape,
    "split": _parts,
    "starts": Numbers(usual=(0, 1), is_whole=True, edges=(-2, -1, 0, 1, _HUGE)),
    "steps": Numbers(usual=(1, 2), is_whole=True, skips_zero=True, edges=(-2, -1, 3)),
    "var": _POSITIVE_DATA,
    "write_indices": _write_start,
    **dict.fromkeys(("a_scale", "b_scale", "w_scale", "x_scale"), Numbers(usual=(0.02, 0.1), skips_zero=True)),
    "y_scale": Numbers(usual=(0.02, 0.1), skips_zero=True),
}
_BY_POSITION: dict[tuple[str, int], Rule | Domain] = {
    ("Acos", 0): _UNIT_DATA,
    ("Acosh", 0): Numbers(1, usual=(1.5, 3), is_data=True),
    ("ArrayFeatureExtractor", 1): _rows_of(0, -1),
    ("Asin", 0): _UNIT_DATA,
    ("Atanh", 0): _UNIT_DATA,
    ("Attention", 3): _padding,
    ("Bernoulli", 0): _SHARE,
    ("BitShift", 1): _bit_count,
    ("Cast", 0): _cast,
    ("CategoryMapper", 0): _categories,
    ("Clip", 1): Numbers(usual=(-1, 0), is_data=True),
    ("Clip", 2): Numbers(usual=(1, 2), is_data=True),
    ("ConstantOfShape", 0): _new_shape,
    ("Div", 1): _divisor,
    ("Dropout", 1): _SHARE,
    ("Dropout", 2): Exactly((0,), "no training"),
    ("EmbedLayerNormalization", 7): Mask(),
    ("EmbedLayerNormalization", 8): _rows_of(3, 0),
    ("GroupQueryAttention", 5): _cached_length(-1),
    ("GroupQueryAttention", 6): _cached_length(0),
    ("GroupQueryAttention", 9): _rows_of(7, 0),
    ("LabelEncoder", 0): _categories,
    ("Log", 0): _POSITIVE_DATA,
    ("Loop", 0): Numbers(usual=(2, 4), is_whole=True, edges=(0, 1)),
    ("Loop", 1): Exactly((1,), "true, so that the Loop runs"),
    ("MaxUnpool", 1): _unpooled,
    ("MelWeightMatrix", 2): Exactly((16000,), "a usual sample rate"),
    ("MelWeightMatrix", 3): Numbers(0, usual=(0, 100)),
    ("MelWeightMatrix", 4): Numbers(0, usual=(2000, 4000)),
    ("Mod", 1): _divisor,
    ("MultiHeadAttention", 4): _padding,
    ("NegativeLogLikelihoodLoss", 1): _classes,
    ("NonMaxSuppression", 0): Boxes(),
    ("NonMaxSuppression", 4): Numbers(usual=(-1, 0)),
    ("OneHot", 0): _one_hot,
    ("OneHotEncoder", 0): _categories,
    ("Pow", 0): _base,
    ("Pow", 1): _exponent,
    ("Range", 0): Numbers(usual=(0, 1), edges=(-1, 0)),
    ("Range", 1): Numbers(usual=(4, 8), edges=(0, 1)),
    ("Range", 2): Numbers(usual=(1, 2), skips_zero=True, edges=(-1, 3)),
    ("Reciprocal", 0): _POSITIVE_DATA,
    ("ReduceLogSum", 0): _POSITIVE_DATA,
    ("ReverseSequence", 1): _lengths_along(0, lambda call: call.node.attribute("time_axis", 0)),
    ("SequenceAt", 1): Exactly((0,), "the first place"),
    ("SequenceErase", 1): Exactly((0,), "the first place"),
    ("SequenceInsert", 2): Exactly((0,), "the first place"),
    ("SoftmaxCrossEntropyLoss", 1): _classes,
    ("Sqrt", 0): _POSITIVE_DATA,
    ("TopK", 1): _top_k,
    ("Trilu", 1): Numbers(usual=(-1, 1), edges=(-9, 0, 9)),
}
