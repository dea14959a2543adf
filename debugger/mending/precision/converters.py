"""Python that hands the widened nodes to ONNX Runtime's converters, so that the next export needs no mending."""

import re
import textwrap
from collections.abc import Sequence

from ...graph.graph import Graph
from ...graph.narrowing import dtypes_of, narrow_types
from ...graph.operators import is_quantiser
from ...tensors.dtypes import is_float

_INTRO = """
# `model` is the original, from onnx.load, and becomes the copy. Add the other options that you converted it with.
"""
_NAMING = """\
for index, node in enumerate(model.graph.node):  # The list goes by name, and some nodes have none.
    node.name = node.name or f"{node.op_type}#{index}"
"""
_FLOAT16_IMPORTS = """\
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
"""
_BODY = """\
# The converter casts nothing that the body of an If or a loop reads from outside. Add those Casts, or use model.onnx.
"""
_FLOAT16 = """\
model = convert_float_to_float16(model, keep_io_types={keeps_types}, node_block_list=node_block_list)
# The converter casts to float16 and back between two of these nodes, which would overflow as before.
casts = [node for node in model.graph.node if node.op_type == "Cast"]
narrowed = {{node.output[0]: node.input[0] for node in casts if node.attribute[0].i == onnx.TensorProto.FLOAT16}}
for node in (node for node in casts if node.attribute[0].i == onnx.TensorProto.FLOAT):
    node.input[0] = narrowed.get(node.input[0], node.input[0])
OnnxModel(model).topological_sort()
"""
_QDQ = """\
# It quantises a tensor unless its maker and all its readers are listed, so it leaves more in float32 than `fix` did.
"""
_STATIC = """\
# `calibration` is your CalibrationDataReader.
quantize_static(model, "quantised.onnx", calibration, QuantFormat.{form}, nodes_to_exclude=nodes_to_exclude)
model = onnx.load("quantised.onnx")
"""
_DYNAMIC = """\
nodes_to_exclude += [f"{name}_MatMul" for name in nodes_to_exclude]  # It turns each Gemm into a MatMul first.
quantize_dynamic(model, "quantised.onnx", nodes_to_exclude=nodes_to_exclude)
model = onnx.load("quantised.onnx")
"""
_FEW_BITS = """\
quantiser = MatMulNBitsQuantizer(model, nodes_to_exclude=nodes_to_exclude)
quantiser.process()
model = quantiser.model.model
"""


def converter_lines(copy: Graph, blocked: Sequence[str], excluded: Sequence[str], *, has_body: bool) -> str:
    """The lines take the original as `model`. `blocked` is for a float16 converter, and `excluded` for a quantiser."""
    imports, steps = ["import onnx\n"], []
    if excluded:
        module, names, call = _quantiser_of(copy)
        imports.append(f"from onnxruntime.quantization{module} import {names}\n")
        steps += [_assigned("nodes_to_exclude", excluded), call]
    if blocked:
        steps.append(_assigned("node_block_list", blocked))
    if blocked and "float16" in narrow_types(copy):  # There is no converter to name for bfloat16.
        imports.append(_FLOAT16_IMPORTS)
        steps.append(_BODY * has_body + _FLOAT16.format(keeps_types=_keeps_types(copy)))
    naming = _NAMING * any(re.search(r"#\d+$", name) for name in (*blocked, *excluded))
    return "".join([*imports, _INTRO, naming, *steps])


def _quantiser_of(copy: Graph) -> tuple[str, str, str]:
    """Return the module, the names to import, and the call of the quantiser that writes such a model."""
    operators = {node.op_type for node in copy.walk()}
    if any("Dynamic" in each for each in operators):
        return "", "quantize_dynamic", _DYNAMIC
    if not any(map(is_quantiser, copy.walk())):
        return ".matmul_nbits_quantizer", "MatMulNBitsQuantizer", _FEW_BITS
    form = "QOperator" if any(each.startswith(("QLinear", "QGemm")) for each in operators) else "QDQ"
    return "", "QuantFormat, quantize_static", _QDQ * (form == "QDQ") + _STATIC.format(form=form)


def _keeps_types(copy: Graph) -> bool:
    dtypes = (dtypes_of(copy).get(name) for name in (*copy.inputs, *copy.outputs))
    return not any(each is not None and is_float(each) and each.itemsize == 2 for each in dtypes)


def _assigned(variable: str, names: Sequence[str]) -> str:
    items = textwrap.indent("".join(f"{name!a},\n" for name in names), "    ")
    return f"{variable} = [\n{items}]\n"
