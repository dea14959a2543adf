"""Compute, as a node is written, what it makes of constants."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..graph.shapes import TensorType
from .tensor import Tensor

_LARGEST_TABLE = 2**14


def _divide(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x - np.fmod(x, y)) // y if x.dtype.kind in "iu" else x / y


def _same(x: np.ndarray, *_: Any, **__: Any) -> np.ndarray:
    """The inferred type and shape do the rest."""
    return x


# ONNX's reference evaluator takes a third of a second to import, and misreads a lone node of an old opset.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": _divide,
    "Neg": np.negative,
    "Abs": np.abs,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Less": np.less,
    "Equal": np.equal,
    **dict.fromkeys(("Cast", "Reshape", "Squeeze", "Unsqueeze"), _same),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Max": lambda *values: functools.reduce(np.maximum, values),
    "Min": lambda *values: functools.reduce(np.minimum, values),
}


def folded(op_type: str, inputs: Sequence[Tensor], attributes: Mapping[str, Any], result: TensorType) -> Any:
    """Return the node's value, or None if it has to run."""
    values, shape = [each.value for each in inputs], result.sizes({})
    if op_type not in _OPERATORS or shape is None or np.prod(shape) > _LARGEST_TABLE:
        return None
    if any(each is None for each in values) or result.dtype is None or result.dtype.kind not in "fiub":
        return None
    with np.errstate(all="ignore"):
        return np.asarray(_OPERATORS[op_type](*values, **attributes)).astype(result.dtype).reshape(shape)
