"""The dtype and shape of every tensor, as far as inference can tell."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from .graph import Graph, cached_per_graph

Dim = int | str | None
_DTYPES = {number: helper.tensor_dtype_to_np_dtype(number) for number in helper.get_all_tensor_dtypes()}
_INVENTED_SYMBOL = re.compile(r"\b(_d|unk__)\d+\b")


@dataclass(frozen=True)
class TensorType:
    dtype: np.dtype | None = None
    shape: tuple[Dim, ...] | None = None

    @classmethod
    def of(cls, value: onnx.ValueInfoProto) -> "TensorType":
        tensor = value.type.tensor_type
        dtype = _DTYPES.get(tensor.elem_type)
        return cls(dtype, tuple(map(_dim, tensor.shape.dim)) if tensor.HasField("shape") else None)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and all(isinstance(dim, int) for dim in self.shape)

    def sizes(self, symbols: Mapping[str, int]) -> tuple[int, ...] | None:
        """Return the shape for these sizes of its symbols, or None if some size is still unknown."""
        dims = [symbols.get(dim) if isinstance(dim, str) else dim for dim in self.shape or ()]
        return None if self.shape is None or None in dims else tuple(dim or 0 for dim in dims)

    def admits(self, shape: Sequence[int | None]) -> bool:
        if self.shape is None:
            return True
        return len(self.shape) == len(shape) and all(
            size in (dim, None) or not isinstance(dim, int) for dim, size in zip(self.shape, shape, strict=True)
        )


@cached_per_graph
def plain_types(graph: Graph) -> Mapping[str, TensorType]:
    """Return what ONNX's own inference finds, which is about what a runtime knows when it loads the model."""
    return infer_types(graph, symbolic=False)


@cached_per_graph
def symbolic_types(graph: Graph) -> Mapping[str, TensorType]:
    return infer_types(graph)


def infer_types(
    graph: Graph, input_shapes: Mapping[str, Sequence[Dim]] | None = None, *, symbolic: bool = True
) -> dict[str, TensorType]:
    """Infer every tensor's type from the inputs alone, since the shapes that a model declares may be wrong.

    The `symbolic` pass follows symbols through shape arithmetic, and takes a second or two.
    """
    model = _bare_model(graph, input_shapes or {})
    # Each pass resolves tensors that the other cannot, and either may give up on an odd model.
    if symbolic:
        import onnx_ir as ir
        from onnx_shape_inference import infer_symbolic_shapes

        with contextlib.suppress(Exception):
            model = ir.to_proto(infer_symbolic_shapes(ir.from_proto(model), warn_on_missing=False))
    with contextlib.suppress(Exception):
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    values = (*model.graph.value_info, *model.graph.input)
    types = {value.name: TensorType.of(value) for value in values}
    for tensor in graph.initializers.values():
        types[tensor.name] = TensorType(helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims))
    return types


def symbols_in(graph: Graph, inputs: Mapping[str, object]) -> dict[str, int]:
    """Return the size that these inputs give each named dimension. The first input that has it decides."""
    symbols: dict[str, int] = {}
    for name, value in inputs.items():
        for dim, size in zip(TensorType.of(graph.inputs[name]).shape or (), getattr(value, "shape", ()), strict=False):
            if isinstance(dim, str):
                symbols.setdefault(dim, size)
    return symbols


def _dim(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    symbol = str(dim.dim_param)
    return None if symbol in ("", "?") or _INVENTED_SYMBOL.search(symbol) else symbol


def _bare_model(graph: Graph, input_shapes: Mapping[str, Sequence[Dim]]) -> onnx.ModelProto:
    """Return a copy with large weights as inputs, and with declared types only where no operator schema exists."""
    inputs = []
    for name, value in graph.inputs.items():
        shape = input_shapes.get(name, TensorType.of(value).shape)
        elem_type = value.type.tensor_type.elem_type
        inputs.append(helper.make_tensor_value_info(name, elem_type, shape) if elem_type else value)
    large = {name: tensor for name, tensor in graph.initializers.items() if tensor.external_data}
    inputs += [helper.make_tensor_value_info(name, tensor.data_type, tensor.dims) for name, tensor in large.items()]
    custom = [name for node in graph.operators if node.domain for name in node.outputs if name in graph.declared]
    bare = helper.make_graph(
        graph.proto.graph.node,
        "bare",
        inputs,
        outputs=[],
        initializer=[tensor for name, tensor in graph.initializers.items() if name not in large],
        value_info=[graph.declared[name] for name in custom],
    )
    return helper.make_model(bare, opset_imports=graph.proto.opset_import, ir_version=max(graph.proto.ir_version, 4))
