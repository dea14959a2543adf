"""How ONNX Runtime's TensorRT provider parts a graph into engines, and when it builds or refuses one.

It follows `GetCapability`, `GetSupportedList` and `Compile` in tensorrt_execution_provider.cc.
"""

import itertools
from dataclasses import dataclass, field

import onnx


@dataclass
class Engine:
    nodes: list
    inputs: dict
    """The type of each tensor that comes from outside, or None."""
    built_for: dict | None = field(default=None)

    @property
    def dynamic_inputs(self):
        return [name for name, kind in self.inputs.items() if _is_dynamic(kind)]


def partition(graph, excluded):
    """Return the engines: the runs of supported nodes in the graph's order, or one if that makes no cycle."""
    groups = [list(run) for takes, run in itertools.groupby(graph.node, lambda n: n.op_type not in excluded) if takes]
    inside, came_back = set(), set()
    for node in graph.node:
        if node.op_type not in excluded and not came_back.isdisjoint(node.input):
            break
        if node.op_type not in excluded:
            inside.update(node.output)
        elif not (inside | came_back).isdisjoint(node.input):
            came_back.update(node.output)
    else:
        groups = [[node for group in groups for node in group]] if groups else []
    types = {value.name: value.type.tensor_type for value in (*graph.value_info, *graph.output, *graph.input)}
    weights = {tensor.name for tensor in graph.initializer}

    def engine(nodes):
        own = {"", *weights, *(name for node in nodes for name in node.output)}
        return Engine(nodes, {name: types.get(name) for node in nodes for name in node.input if name not in own})

    engines = list(map(engine, groups))
    if any(node.op_type in excluded for node in graph.node):  # Only then does the parser get a second round.
        for name, kind in (each for one in engines for each in one.inputs.items()):
            if kind is None or not kind.HasField("shape") or not all(d.WhichOneof("value") for d in kind.shape.dim):
                raise RuntimeError(
                    f"[ONNXRuntimeError] : 1 : FAIL : TensorRT input: {name} has no shape specified. "
                    "Please run shape inference on the onnx model first."
                )
    return engines


def profile_in(options):
    """Return each named input's least and largest shape."""
    low, high = (
        {name: list(map(int, dims.split("x"))) for name, _, dims in (each.rpartition(":") for each in text.split(","))}
        if (text := options.get(f"trt_profile_{key}_shapes"))
        else {}
        for key in ("min", "max")
    )
    return {name: (low[name], high[name]) for name in low}


def require_profiles(engine, profile):
    if missing := [name for name in engine.dynamic_inputs if name not in profile]:
        raise RuntimeError(
            "[ONNXRuntimeError] : 11 : EP_FAIL : User needs to provide all the dynamic shape inputs with associated "
            f"profiles.\nFollowing input(s) has no associated shape profiles provided: {','.join(missing)}"
        )


def require_within(profile, feeds):
    for name in profile.keys() & feeds.keys():
        (low, high), shape = profile[name], feeds[name].shape
        if len(shape) > 1 and not all(a <= size <= b for a, size, b in zip(low, shape, high, strict=True)):
            raise RuntimeError(f"TensorRT EP failed to call nvinfer1::IExecutionContext::setInputShape() for '{name}'")


def _is_dynamic(kind):
    """A short row of integers is taken for a shape tensor, whose values the engine depends on."""
    if kind is None or not kind.HasField("shape"):
        return True
    is_shape = kind.elem_type == onnx.TensorProto.INT64 and len(kind.shape.dim) < 2
    return is_shape or not all(dim.HasField("dim_value") for dim in kind.shape.dim)
