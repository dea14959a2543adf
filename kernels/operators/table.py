"""Finds the function for an operator and opset, and binds a node's attributes to it.

A function takes the device, then the node's inputs by position (None where omitted), then its attributes by keyword.
Its signature says what is supported: an attribute that it lacks, or a value outside a `Literal`, is refused.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args, get_origin

import numpy as np
import onnx

from .. import dtypes
from ..devices import Device, Tensor

# The functions follow the specification up to here. A later revision of an operator may mean something else.
NEWEST_OPSET = 29

Compute = Callable[[Sequence[Tensor]], list[Tensor]]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    since: int
    widen: bool

    def bind(self, xp: Device, attributes: dict[str, Any], input_count: int, output_count: int) -> Compute:
        """Raises NotImplementedError for inputs or attributes that the function does not take."""
        signature = inspect.signature(self.function)
        annotations = _attribute_annotations(signature)
        for name, value in attributes.items():
            if name not in annotations:
                raise NotImplementedError(f"the attribute {name} is not supported")
            annotation = annotations[name]
            if get_origin(annotation) is Literal and value not in get_args(annotation):
                raise NotImplementedError(f"{name}={value!r} is not supported")
            if annotation is dtypes.ElementType and value != dtypes.UNSET:
                dtypes.from_onnx(value)
        attributes = _float_defaults(signature) | attributes
        if "output_count" in signature.parameters:
            attributes = {**attributes, "output_count": output_count}
        try:
            signature.bind(xp, *[None] * input_count, **attributes)
        except TypeError as error:
            raise NotImplementedError(f"this form is not supported ({error})") from error

        def compute(inputs: Sequence[Tensor]) -> list[Tensor]:
            results = self.function(xp, *(map(widened, inputs) if self.widen else inputs), **attributes)
            first, *others = results if isinstance(results, list | tuple) else [results]
            if self.widen and inputs[0].dtype in dtypes.HALVES and first.dtype == "float32":
                first = first.astype(inputs[0].dtype)
            return [first, *others]

        return compute


def _attribute_annotations(signature: inspect.Signature) -> dict[str, Any]:
    """By name, including the keys of `**shared: Unpack[SomeTypedDict]`."""
    annotations: dict[str, Any] = {}
    for name, parameter in signature.parameters.items():
        is_shared = parameter.kind is parameter.VAR_KEYWORD
        annotations |= get_args(parameter.annotation)[0].__annotations__ if is_shared else {name: parameter.annotation}
    return annotations


def _float_defaults(signature: inspect.Signature) -> dict[str, Any]:
    """A float attribute is a float32 even when it is left out, which shows in a float64 node."""
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    return {name: float(np.float32(value)) for name, value in defaults.items() if isinstance(value, float)}


TABLE: dict[str, list[Operator]] = {}


def operator(op_type: str, *, since: int = 1, widen: bool = True) -> Callable[[Function], Function]:
    """Enters a function in the table, for the opsets from `since` until the operator's next entry.

    With `widen`, 16-bit floats reach it as float32, and its first output is rounded to the first input's type.
    Operators that only move or compare elements turn that off.
    """

    def enter(function: Function) -> Function:
        TABLE.setdefault(op_type, []).append(Operator(function, since, widen))
        return function

    return enter


def find_operator(op_type: str, opset: int) -> Operator:
    if op_type not in TABLE:
        raise NotImplementedError("the cupy backend does not have this operator")
    entries = [entry for entry in TABLE[op_type] if entry.since <= opset]
    if not entries or _revised_since_review(op_type, opset):
        raise NotImplementedError(f"opset {opset} is not supported")
    return max(entries, key=lambda entry: entry.since)


def _revised_since_review(op_type: str, opset: int) -> bool:
    if opset <= NEWEST_OPSET:
        return False
    return opset > onnx.defs.onnx_opset_version() or onnx.defs.get_schema(op_type, opset).since_version > NEWEST_OPSET


def widened(x: Tensor) -> Tensor:
    return x.astype("float32") if x is not None and x.dtype in dtypes.HALVES else x
