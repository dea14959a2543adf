from pathlib import Path

import numpy as np
import onnx
import pytest
from support import build, network, save

from onnx_debugger import inspect
from onnx_debugger.graph.load import load_graph

DATA_DEPENDENT = "m (float[n,4] x) => (int64[2,found] y) { positive = Relu(x) y = NonZero(positive) }"


def shapes(result):
    return {output.name: output.shape for node in result.nodes for output in node.outputs}


def test_dynamic_shapes_are_symbolic_until_a_size_is_given(tmp_path):
    path = save(tmp_path, network(), save_as_external_data=True)
    result = inspect(path)
    assert (shapes(result)["p"], result.dims, result.defects) == (("batch", 8, 8), ("batch",), ())
    assert (result.opsets, result.inputs[0].dtype) == ({"ai.onnx": 17}, "float32")
    assert shapes(inspect(path, dims={"batch": 5}))["p"] == (5, 8, 8)


def test_what_inference_leaves_open_is_observed(tmp_path):
    path = save(tmp_path, DATA_DEPENDENT)
    assert shapes(inspect(path))["y"] == (2, None)
    result = inspect(path, inputs={"x": np.eye(3, 4, dtype=np.float32)})
    positive, found = (node.outputs[0] for node in result.nodes)
    assert result.notes == ()
    assert (positive.shape, positive.observed) == ((3, 4), False)
    assert (found.shape, found.observed) == ((2, 3), True)


def test_functions_are_inlined_and_every_node_has_a_name_of_its_own(tmp_path):
    model = build("""
        m (float[2] x) => (float[2] y) { [same] a = Sin(x) [same] b = Cos(a) c = Neg(b) y = local.twice(c) }
        <domain: "local", opset_import: ["" : 17]>
        twice (p) => (q) { q = Add(p, p) }
    """)
    nodes = inspect(save(tmp_path, model)).nodes
    assert [node.op_type for node in nodes] == ["Sin", "Cos", "Neg", "Add"]
    assert [node.name for node in nodes][:3] == ["same", "same#1", "Neg#2"]


@pytest.mark.parametrize(
    ("graph", "node"),
    [
        ("<int64[2] target = {1, 48}> { s = Sin(x) [frozen] y = Reshape(s, target) }", "frozen"),
        # The Reshape itself runs at any size, and a later node is the one that raises.
        ("<int64[3] target = {1, -1, 16}> { [frozen] r = Reshape(x, target) s = Sin(r) y = Add(s, x) }", "frozen"),
    ],
)
def test_a_frozen_reshape_is_named(tmp_path, graph, node):
    model = f"m (float[batch,3,16] x) => (float y) {graph}"
    built = build(model)
    built.graph.output[0].type.tensor_type.ClearField("shape")
    assert [defect.node for defect in inspect(save(tmp_path, built), dims={"batch": 1}).defects] == [node]
    assert [defect.node for defect in inspect(save(tmp_path, built)).defects] == [node]


def test_a_declared_shape_that_contradicts_the_real_one_is_named_once(tmp_path):
    model = build("m (float[2,3] x) => (float[2,4] y) { [first] s = Sin(x) [second] y = Cos(s) }")
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("s", onnx.TensorProto.FLOAT, [2, 4]))
    result = inspect(save(tmp_path, model))
    assert [defect.node for defect in result.defects] == ["first"]
    assert "declared as 2x4, but is really 2x3" in result.defects[0].cause
    assert shapes(result)["y"] == (2, 3)


def test_a_frozen_batch_that_raises_nothing_is_named(tmp_path):
    model = (
        "m (float[batch,4,2] x) => (float[batch,n] y) <int64[2] t = {1, -1}> { [frozen] r = Reshape(x, t) y = Sin(r) }"
    )
    assert [defect.node for defect in inspect(save(tmp_path, model)).defects] == ["frozen"]


def test_a_target_that_is_only_partly_frozen_is_named(tmp_path):
    model = """
        m (float[batch,n,4] x) => (float[batch,n,2,2] y) <int64[1] one = {1}, int64[2] heads = {2, 2}> {
            n = Shape<start = 1, end = 2>(x) target = Concat<axis = 0>(one, n, heads) [frozen] y = Reshape(x, target)
        }
    """
    (defect,) = inspect(save(tmp_path, model)).defects
    assert (defect.node, "[1, ?, 2, 2]" in defect.cause) == ("frozen", True)


def test_a_size_that_the_weights_fix_is_a_note_and_no_defect(tmp_path):
    model = "m (float[2,n,1] x) => (float[2,16] y) <int64[2] t = {0, -1}> { r = Reshape(x, t) y = Add(r, positions) }"
    result = inspect(save(tmp_path, build(model, positions=(1, 16))))
    assert result.defects == ()
    assert "Add" in result.notes[0]


def test_nodes_in_bodies_may_share_a_name_but_not_an_id(tmp_path):
    model = """m (float[2] x, bool c) => (float[2] y) {
        [choose] y = If<then_branch = a () => (float[2] p) { [inner] p = Sin(x) },
                        else_branch = b () => (float[2] q) { [inner] q = Neg(x) }>(c) }"""
    assert [node.id for node in load_graph(save(tmp_path, model)).walk()] == [
        ((), "choose"),
        (("choose", "then_branch"), "inner"),
        (("choose", "else_branch"), "inner"),
    ]


NESTED = """m (float[batch,4] x, float[5,batch,4] rows, int64 n, bool c) => (y, z) {
    [loop] y, grown = Loop<body = b (int64 i, bool go, h, past) => (bool again, h2, longer) {
        [keep] again = Identity(go)
        [choose] h2 = If<then_branch = t () => (p) { [inner] p = Add(h, x) },
                         else_branch = e () => (q) { [inner] p = ReduceMax<axes = [1]>(h) [spread] q = Mul(p, x) }>(c)
        [grow] longer = Concat<axis = 1>(past, h2)
    }>(n, , x, x)
    [scan] z = Scan<num_scan_inputs = 1, body = s (total, row) => (next) { [inner] next = Add(total, row) }>(x, rows)
}"""


def test_the_nodes_of_bodies_follow_their_node_with_their_shapes(tmp_path):
    def listed(**options):
        nodes = inspect(save(tmp_path, NESTED), **options).nodes
        return [("/".join([*node.scope, node.name]), node.outputs[0].shape) for node in nodes if node.scope]

    assert listed() == [
        ("loop/body/keep", ()),
        ("loop/body/choose", ("batch", 4)),
        ("loop/body/choose/then_branch/inner", ("batch", 4)),
        ("loop/body/choose/else_branch/inner", ("batch", 1)),
        ("loop/body/choose/else_branch/spread", ("batch", 4)),
        ("loop/body/grow", ("batch", None)),
        ("scan/body/inner", ("batch", 4)),
    ]
    assert dict(listed(dims={"batch": 2}, inputs={"n": np.array(3)}))["loop/body/grow"] == (2, 8)


def test_a_false_symbol_and_a_nan_are_named_as_in_a_comparison():
    verdicts = Path(__file__).parents[1] / "verdicts"
    assert [each.node for each in inspect(verdicts / "false-declared-shape/model.onnx").defects] == ["append"]
    folder = verdicts / "nan-on-both-sides"
    assert [each.node for each in inspect(folder / "model.onnx", inputs=folder / "inputs.npz").defects] == ["u_Div"]
