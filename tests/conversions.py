"""What converters do to a model, for tests and benchmarks of two models."""

import itertools
import tempfile
from copy import deepcopy
from pathlib import Path

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from onnx_debugger.graph.node import graphs_of


def renamed(model):
    """Return a copy in which no tensor, node or dimension has its name any more."""
    copy, numbers, names = deepcopy(model), itertools.count(), {"": ""}

    def new(name):
        return names.get(name) if name in names else names.setdefault(name, f"v{next(numbers)}")

    for graph in graphs_of(copy.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            value.name = new(value.name)
            for dim in (dim for dim in value.type.tensor_type.shape.dim if dim.dim_param):
                dim.dim_param = new(f"dimension {dim.dim_param}")
        for tensor in graph.initializer:
            tensor.name = new(tensor.name)
        for node in graph.node:
            node.name = f"n{next(numbers)}"
            node.input[:], node.output[:] = list(map(new, node.input)), list(map(new, node.output))
    return copy


def with_weight(model, name, change):
    """Return a copy whose initializer has the values that `change` makes of it."""
    copy = deepcopy(model)
    (tensor,) = (each for graph in graphs_of(copy.graph) for each in graph.initializer if each.name == name)
    value = onnx.numpy_helper.to_array(tensor)
    tensor.CopyFrom(onnx.numpy_helper.from_array(change(value.copy()).astype(value.dtype), name))
    return copy


def halved(model, **options):
    return convert_float_to_float16(deepcopy(model), **{"keep_io_types": True, **options})


def optimised(model, level="EXTENDED"):
    def save(source, target):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
        options.optimized_model_filepath, options.log_severity_level = str(target), 4
        onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

    return _through_files(model, save)


def quantised(model, inputs=None, form="QDQ", **options):
    """Quantise it statically, calibrated on the inputs, or dynamically if there are none."""

    class Reader(quantization.CalibrationDataReader):
        def __init__(self):
            self.rest = iter([inputs])

        def get_next(self):
            return next(self.rest, None)

    def save(source, target):
        if inputs is None:
            quantization.quantize_dynamic(source, target, **options)
        else:
            quantization.quantize_static(source, target, Reader(), quantization.QuantFormat[form], **options)

    return _through_files(model, save)


def _through_files(model, convert):
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "source.onnx"), Path(folder, "target.onnx")
        onnx.save(model, source)
        convert(source, target)
        return onnx.load(target)
