"""Every operator, on every type that its schema allows, gives the types that ONNX infers."""

import functools
import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnx_debugger.kernels import dtypes
from onnx_debugger.kernels.devices import open_device
from onnx_debugger.kernels.operators import TABLE
from onnx_debugger.kernels.prepared_model import PreparedModel

from .nodes import as_arrays, node_tests

HALVES = ["float16", "bfloat16"]
OTHERS = ["bool", "float32", "float64", "complex64", "complex128"]
OTHERS += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype"}
# The limits that docs/kernels.md states.
LIMITS = r"(GridSample: sampling|(Resize|Upsample): interpolating) (bool|u?int|complex)"


@functools.cache
def examples():
    """From ONNX's node tests, a model and its inputs for each operator, choice of inputs and choice of modes."""
    chosen = {}
    for test in node_tests():
        node, *others = test.model.graph.node
        modes = [(entry.name, entry.s, bool(entry.i)) for entry in node.attribute]
        form = node.op_type, tuple(map(bool, node.input)), len(node.output), *modes
        if not others and form not in chosen:
            inputs = as_arrays(test.data_sets[0][0])
            try:
                PreparedModel(test.model, open_device("emulated")).run(inputs)
            except NotImplementedError:
                continue
            chosen[form] = test.model, inputs
    return list(chosen.values())


def retyped(model, inputs, dtype):
    """The example with `dtype` in each place that allows it: each of the schema's type variables, and attributes."""
    (node,) = model.graph.node
    schema = onnx.defs.get_schema(node.op_type, model.opset_import[0].version)
    element = helper.np_dtype_to_tensor_dtype(dtype)
    written = f"tensor({onnx.TensorProto.DataType.Name(element).lower()})"
    variables = {name: schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i, name in enumerate(node.input)}
    for constraint in schema.type_constraints:
        if written not in constraint.allowed_type_strs:
            continue
        variant = onnx.ModelProto()
        variant.CopyFrom(model)
        chosen = [variables.get(value.name) == constraint.type_param_str for value in model.graph.input]
        for value, is_chosen in zip(variant.graph.input, chosen, strict=True):
            if is_chosen:
                value.type.tensor_type.elem_type = element
        if constraint.type_param_str == schema.outputs[0].type_str:
            retype_attributes(variant.graph.node[0], dtype)
        yield variant, [cast(x, dtype) if is_chosen else x for x, is_chosen in zip(inputs, chosen, strict=True)]


def retype_attributes(node, dtype):
    for attribute in node.attribute:
        if attribute.name in TYPE_ATTRIBUTES:
            attribute.i = helper.np_dtype_to_tensor_dtype(dtype)
        elif attribute.HasField("t"):
            attribute.t.CopyFrom(numpy_helper.from_array(cast(numpy_helper.to_array(attribute.t), dtype)))


def cast(x, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(x).astype(dtype)


def inferred_types(model):
    # onnx 1.23 infers these two wrongly. By their schemas, the output has the type of the last input.
    if model.graph.node[0].op_type in ("MeanVarianceNormalization", "RMSNormalization"):
        return [dtypes.from_onnx(model.graph.input[-1].type.tensor_type.elem_type)]
    for output in model.graph.output:
        output.ClearField("type")
    inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    return [dtypes.from_onnx(output.type.tensor_type.elem_type) for output in inferred.graph.output]


def outcomes(xp, dtype):
    """For each example in that type: its name, the types that it gives, and those that it should give."""
    for example in examples():
        for model, inputs in retyped(*example, np.dtype(dtype)):
            try:
                given = [y.dtype for y in PreparedModel(model, xp).run(inputs)]
            except Exception as error:  # One try on a GPU should show every fault, and not only the first.
                if isinstance(error, NotImplementedError) and re.match(LIMITS, str(error)):
                    continue
                given = repr(error)
            yield model.graph.name, given, inferred_types(model)


def test_every_operator_has_an_example():
    tested = {test.model.graph.node[0].op_type for test in node_tests() if len(test.model.graph.node) == 1}
    assert {model.graph.node[0].op_type for model, _ in examples()} == set(TABLE) & tested


# A GPU compiles kernels for each type, which takes minutes for them all. It gets the two that CuPy serves least.
@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        *(("emulated", dtype) for dtype in HALVES + OTHERS),
        *(pytest.param("gpu", dtype, marks=pytest.mark.nvidia) for dtype in HALVES),
    ],
)
def test_every_operator_gives_the_specified_types(request, device, dtype):
    results = list(outcomes(request.getfixturevalue(device), dtype))
    faults = [f"{name} gives {actual}" for name, actual, expected in results if actual != expected]
    assert not faults, "\n".join(faults)
    assert len(results) > 50
