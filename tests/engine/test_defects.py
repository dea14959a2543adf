"""`compare` names the model's own defects, and runs a model again for that only if it gives cause."""

import numpy as np
import onnx
import planted
import pytest
from support import build, named, save

from onnx_debugger import inspect
from onnx_debugger.graph.declared import false_shapes
from onnx_debugger.graph.load import load_graph
from onnx_debugger.inspection.defects import looks_frozen


@pytest.mark.parametrize(
    ("shape", "nodes", "is_frozen"),
    [
        ("n,3,16", "<int64[2] t = {1, -1}> { y = Reshape(x, t) }", True),
        ("n,3,h,w", "<int64[2] t = {-1, 48}> { y = Reshape(x, t) }", True),
        ("1,3,h,w", "<float[4] s = {1, 1, 2, 2}> { y = Resize(x, , s) }", True),
        ("n,3", "<float[3] c = {1, 2, 3}, int64[2] t = {1, 3}> { e = Expand(c, t) y = Concat<axis = 1>(x, e) }", True),
        ("n,3,16", "<int64[2] t = {-1, 48}> { y = Reshape(x, t) }", False),
        ("2,3,16", "<int64[2] t = {2, 48}> { y = Reshape(x, t) }", False),
        ("n,3,8,8", "<float[4] s = {1, 1, 2, 2}> { y = Resize(x, , s) }", False),
        ("n,m", "<int64[2] t = {1, 2}> { s = Shape(x) y = Reshape(s, t) }", False),
    ],
)
def test_only_a_size_that_cannot_follow_the_inputs_looks_frozen(tmp_path, shape, nodes, is_frozen):
    assert looks_frozen(load_graph(save(tmp_path, f"m (float[{shape}] x) => (y) {nodes}"))) == is_frozen


@pytest.mark.parametrize(
    ("dims", "target", "reader", "weights", "is_frozen"),
    [
        ("n,4,3", [1, -1], "MatMul", (12, 5), True),
        ("n,4,3", [4, -1], "Gemm", (12, 5), True),
        ("n,4", [1, -1], "MatMul", (20, 5), False),
        ("n,4", [1, -1, 4], "Add", (1, 5, 4), False),
    ],
)
def test_a_batch_that_a_reshape_folds_into_the_features_is_frozen(tmp_path, dims, target, reader, weights, is_frozen):
    """The healthy ones need five rows, which are no batch."""
    nodes = f"[view] f = Reshape(x, t) r = Relu(f) y = {reader}(r, w)"
    path = save(tmp_path, build(f"m (float[{dims}] x) => (y) {{ {nodes} }}", t=np.array(target), w=weights))
    assert [(each.node, each.kind) for each in inspect(path).defects] == [("view", "frozen size")] * is_frozen


def test_a_nan_that_only_the_baseline_makes_is_no_defect_of_the_model(compare, monkeypatch):
    faulty = planted.plant(monkeypatch, {"sin": "steps:zero = Sub(right, right) wrong = Div(zero, zero)"})
    model = "m (float[4] x) => (float[4] y) { [sin] s = Sin(x) y = Neg(s) }"
    result = compare(model, "ort-cpu", baseline=faulty, inputs={"x": np.ones(4, np.float32)})
    assert (named(result), result.defects) == ([("sin",)], ())


@pytest.mark.parametrize(
    ("declared", "false"),
    [
        ({"a": ("n", "w"), "b": ("n", "other"), "y": ("n", "w")}, []),
        ({"b": ("n", "w")}, ["b"]),
        ({"a": ("n", "free"), "b": ("n", "free")}, ["b"]),
        ({"a": ("n", 3, 1), "y": ("w", 6)}, ["a", "y"]),
    ],
)
def test_a_symbol_stands_for_one_size_except_within_an_output(tmp_path, declared, false):
    model = build("m (float[n,w] x) => (y) { a = Neg(x) b = Concat<axis = 1>(a, a) y = Neg(b) }")
    for name, shape in declared.items():
        value = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        model.graph.output[0].CopyFrom(value) if name == "y" else model.graph.value_info.append(value)
    real = {"x": (2, 3), "a": (2, 3), "b": (2, 6), "y": (2, 6)}
    assert list(false_shapes(load_graph(save(tmp_path, model)), real, {"n": 2, "w": 3})) == false
