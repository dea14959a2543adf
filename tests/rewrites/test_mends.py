"""A mended model gives what it gave at the size that it was traced at, and follows its input at others."""

import numpy as np
import onnx
import pytest
from support import build, run_in_process, save

from onnx_debugger import inspect
from onnx_debugger.graph.load import load_graph
from onnx_debugger.rewrites.defects import mends_of
from onnx_debugger.sample_models.catalog import SAMPLES
from onnx_debugger.store.results import Defect


def run(model, shape):
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    return run_in_process(model, {model.graph.input[0].name: x}, optimised=True)[0]


def first_mend(tmp_path, model, kind="frozen size"):
    mend = next(mends_of(load_graph(save(tmp_path, model)), [Defect(node="frozen", cause="", kind=kind)]))
    onnx.shape_inference.infer_shapes(mend.graph.proto, check_type=True, strict_mode=True)
    return mend


def test_the_frozen_scales_of_the_sample_then_run_at_odd_sizes(tmp_path):
    path, _ = SAMPLES["frozen-scales"].write(tmp_path)
    mended = next(mends_of(load_graph(path), inspect(path).defects)).graph.proto
    onnx.checker.check_model(mended, full_check=True)
    np.testing.assert_array_equal(run(mended, (1, 3, 64, 64)), run(onnx.load(path), (1, 3, 64, 64)))
    assert run(mended, (1, 3, 37, 51)).shape == (1, 7, 37, 51)
    assert inspect(save(tmp_path, mended)).defects == ()


@pytest.mark.parametrize(
    ("opset", "upsample"),
    [
        (7, "Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(%s)"),
        (9, 'Upsample<mode = "linear">(%s, scales)'),
        (10, "Resize(%s, scales)"),
        (11, 'Resize<mode = "linear">(%s, none, scales)'),
        (18, "Resize<axes = [2, 3]>(%s, , two)"),
    ],
)
def test_every_level_of_a_unet_is_mended_at_once(tmp_path, opset, upsample):
    """The second Resize's partner is computed after it."""
    down = "MaxPool<kernel_shape = [1, 1], strides = [2, 2]>"
    weights = "float[4] scales = {1, 1, 2, 2}, float[0] none = {}, float[2] two = {2, 2}"
    nodes = f"""
        half = {down}(x) quarter = {down}(half)
        [frozen] a = {upsample % "quarter"} b = Conv<pads = [1, 1, 1, 1]>(a, w) c = Add(b, half)
        [later] d = {upsample % "c"} skip = Sin(x) y = Concat<axis = 1>(skip, d)
    """
    model = build(f"m (float[n,2,h,w] x) => (float[n,4,8,8] y) <{weights}> {{ {nodes} }}", opset, w=(2, 2, 3, 3))
    mend = first_mend(tmp_path, model)
    assert mend.nodes == ("frozen", "later")
    np.testing.assert_allclose(run(mend.graph.proto, (1, 2, 8, 8)), run(model, (1, 2, 8, 8)), atol=1e-5)
    assert run(mend.graph.proto, (3, 2, 13, 7)).shape == (3, 4, 13, 7)


@pytest.mark.parametrize(
    ("dims", "target", "traced", "other", "expected"),
    [
        ("n,3,16", [1, 48], (1, 3, 16), (5, 3, 16), (5, 48)),
        ("n,4,2", [1, -1], (1, 4, 2), (5, 4, 2), (5, 8)),
        ("n,3,16", [3, 16], (1, 3, 16), (5, 3, 16), (15, 16)),
        ("n,3,h,w", [-1, 48], (1, 3, 4, 4), (2, 3, 5, 7), (2, 105)),
        ("n,3,h,w", [1, 3, 16], (1, 3, 4, 4), (2, 3, 5, 7), (2, 3, 35)),
        ("n,s,8", [1, 7, 2, 4], (1, 7, 8), (3, 5, 8), (3, 5, 2, 4)),
        ("n,s,8", [7, 8], (1, 7, 8), (3, 5, 8), (15, 8)),
        ("n,6,s,4", [6, 7, 4], (1, 6, 7, 4), (3, 6, 5, 4), (18, 5, 4)),
        ("n,s,8", [7, 2, 4], (1, 7, 8), (3, 5, 8), (15, 2, 4)),
    ],
)
def test_a_frozen_target_follows_the_axes_that_it_was_traced_from(tmp_path, dims, target, traced, other, expected):
    model = build(f"m (float[{dims}] x) => (y) {{ [frozen] y = Reshape(x, t) }}", t=np.array(target))
    mended = first_mend(tmp_path, model).graph.proto
    np.testing.assert_array_equal(run(mended, traced), run(model, traced), strict=True)
    assert run(mended, other).shape == expected


def test_frozen_heads_stay_with_the_batch_where_the_sequence_comes_first(tmp_path):
    """As PyTorch's MultiheadAttention has them."""
    swap = "Transpose<perm = [1, 0, 2]>"
    nodes = f"""a = {swap}(x) [frozen] b = Reshape(a, split) c = Softmax<axis = 0>(b)
        [join] d = Reshape(c, join) y = {swap}(d)"""
    model = build(f"m (float[n,s,8] x) => (y) {{ {nodes} }}", split=np.array([7, 2, 4]), join=np.array([7, 1, 8]))
    mend = first_mend(tmp_path, model)
    assert "as [s, n*8/4, 4]" in mend.description
    mend = next(mends_of(mend.graph, [Defect(node="join", cause="", kind="frozen size")]))
    x = np.random.default_rng(0).standard_normal((3, 7, 8)).astype(np.float32)
    expected = np.concatenate([run_in_process(model, {"x": each[None]})[0] for each in x])
    np.testing.assert_allclose(run_in_process(mend.graph.proto, {"x": x})[0], expected, 1e-6)


def test_a_healthy_resize_with_a_fractional_scale_is_left_alone(tmp_path):
    nodes = """d = MaxPool<kernel_shape = [2], strides = [2]>(x) [frozen] u = Resize(d, , two) y = Add(u, x)
        e = Resize<mode = "linear">(x, , half) z = Add(e, d)"""
    model = build(
        f"m (float[1,2,w] x) => (y, z) <float[3] two = {{1, 1, 2}}, float[3] half = {{1, 1, 0.5}}> {{ {nodes} }}"
    )
    assert first_mend(tmp_path, model).nodes == ("frozen",)


@pytest.mark.parametrize(
    "nodes",
    [
        """<int64[3] t = {1, 4, 6}, int64[2] u = {1, -1}, int64[4] v = {1, 2, 3, 4}> {
            [frozen] a = Reshape(x, t) b = Reshape(a, u) c = Reshape(b, v) y = Softmax<axis = 1>(c) }""",
        """<int64[1] one = {1}, int64[1] rest = {-1}> {
            s = Shape<start = 1, end = 2>(x) t = Concat<axis = 0>(one, s, rest) [frozen] y = Reshape(x, t) }""",
        """<int64[2] rows = {-1, 4}, int64[3] t = {1, -1, 4}> {
            a = Reshape(x, rows) b = Sin(a) [frozen] y = Reshape(b, t) }""",
        "<int64[4] t = {1, 2, 6, 8}> { [frozen] y = Resize(x, , , t) }",
        """<float[4] token = {1, 2, 3, 4}, int64[4] t = {1, 2, 1, 4}> {
            [frozen] e = Expand(token, t) y = Concat<axis = 2>(e, x) }""",
    ],
    ids=["chain", "partly computed", "merged before", "Resize", "Expand"],
)
def test_a_frozen_batch_treats_each_item_as_it_treated_the_one(tmp_path, nodes):
    model = build(f"m (float[n,2,3,4] x) => (y) {nodes}")
    x = np.random.default_rng(0).standard_normal((3, 2, 3, 4)).astype(np.float32)
    expected = np.concatenate([run_in_process(model, {"x": each[None]})[0] for each in x])
    np.testing.assert_allclose(run_in_process(first_mend(tmp_path, model).graph.proto, {"x": x})[0], expected, 1e-6)


def test_a_false_shape_is_dropped_with_those_that_follow_from_it(tmp_path):
    model = build("m (float[n,3] x) => (float[n,4] y) { t = Neg(x) [first] s = Sin(t) y = Cos(s) }")
    for name, shape in (("t", ["n", 3]), ("s", ["n", 4])):
        model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    path = save(tmp_path, model)
    (mend,) = mends_of(load_graph(path), inspect(path).defects)
    onnx.checker.check_model(mend.graph.proto, full_check=True)
    assert mend.graph.declared["t"] == model.graph.value_info[0]
    assert inspect(save(tmp_path, mend.graph.proto)).defects == ()


def test_a_false_shape_in_a_body_is_dropped(tmp_path):
    branches = (
        "then_branch = t () => (float[7] a) { [inner] a = Sin(x) }, else_branch = e () => (float[3] b) { b = Cos(x) }"
    )
    graph = load_graph(save(tmp_path, f"m (float[3] x, bool c) => (float[3] y) {{ [if] y = If<{branches}>(c) }}"))
    (mend,) = mends_of(graph, [Defect(node="inner", scope=("if", "then_branch"), cause="", kind="false shape")])
    onnx.checker.check_model(mend.graph.proto, full_check=True)


def test_a_nan_has_no_mend(tmp_path):
    path = save(tmp_path, "m (float[2] x) => (float[2] y) { y = Sqrt(x) }")
    defects = inspect(path, inputs={"x": np.array([-1, 1], np.float32)}).defects
    assert ([each.kind for each in defects], list(mends_of(load_graph(path), defects))) == (["not finite"], [])
