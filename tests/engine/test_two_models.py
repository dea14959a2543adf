"""Two files with the same tensor names: each side runs its own."""

import json

import numpy as np
import onnx
import pytest
from support import NETWORK, build, command, named, network, require, save, statuses

import onnx_debugger
from onnx_debugger import DebuggerError, open_run, write_bundle

PAIR = "m (float[2,4] x) => (float[2,4] y, float[2,4] z) {{ {} }}"


@pytest.fixture
def compare_two(tmp_path):
    def run(model, other, **options):
        paths = save(tmp_path, model, "a.onnx"), save(tmp_path, other, "b.onnx")
        return onnx_debugger.compare(*paths, out=tmp_path / "run", **options)

    return run


def changed(name, change):
    model = network()
    (tensor,) = (each for each in model.graph.initializer if each.name == name)
    tensor.CopyFrom(onnx.numpy_helper.from_array(change(onnx.numpy_helper.to_array(tensor).copy()), name))
    return model


def one_element(weight):
    weight.flat[weight.size // 2] += 0.5
    return weight


@pytest.mark.parametrize(("weight", "node"), [("w1", "conv1"), ("w3", "project"), ("root", "temper")])
def test_a_changed_weight_is_named_with_its_node(compare_two, weight, node):
    result = compare_two(network(), changed(weight, one_element))

    (finding,) = result.findings
    assert (finding.nodes, finding.pattern, finding.wrong_side) == ((node,), "changed weight", "candidate")
    assert {"weight": weight, "changed": 1}.items() <= finding.diagnosis.parameters.items()
    assert (result.model, result.other_model, result.candidate.spec) == ("a.onnx", "b.onnx", "ort-cpu")
    assert statuses(result)["normalise"] == "inherited"
    run = open_run(result.run)
    assert (run.tensor(finding.tensor, "baseline", "own") != run.tensor(finding.tensor, "candidate", "own")).any()


@pytest.mark.parametrize("candidate", [None, "openvino", "reference"])
def test_other_node_names_weight_names_and_orders_are_no_difference(compare_two, candidate):
    require(candidate or "ort-cpu")
    model = build(PAIR.format("[mix] y = MatMul(x, w) [sine] z = Sin(x)"), w=(4, 4))
    other = build(PAIR.format("[one] z = Sin(x) [two] y = MatMul(x, v)"), v=(4, 4))
    other.graph.output.reverse()
    result = compare_two(model, other, candidate=candidate)
    assert (result.verdict, result.checked) == ("agree", 2)


def test_a_finding_has_each_models_own_names(compare_two):
    model = build(PAIR.format("[mix] y = MatMul(x, w) z = Sin(x)"), w=np.eye(4, dtype=np.float32))
    other = PAIR.format(
        "v = Constant<value = float[4,4] {%s}>() [blend] y = MatMul(x, v) z = Sin(x)" % ("1," * 15 + "1")
    )
    (finding,) = compare_two(model, other).findings
    assert (finding.nodes, finding.other_nodes) == (("mix",), ("blend",))
    assert {
        "weight": "w",
        "other_weight": "v",
        "changed": 12,
        "size": 16,
    }.items() <= finding.diagnosis.parameters.items()


def test_a_changed_attribute_or_operator_is_located(compare_two):
    text = NETWORK.replace("Softmax<axis = -1>", "Softmax<axis = 1>").replace("Tanh(s)", "Sigmoid(s)")
    result = compare_two(network(), build(text, w1=(8, 4, 3, 3), w2=(8, 8, 3, 3), w3=(144, 144)))
    assert named(result) == [("tanh",), ("softmax",)]
    assert [(each.pattern, each.diagnosis.parameters) for each in result.findings] == [
        ("changed node", {"op_type": "Tanh", "other_op_type": "Sigmoid", "attributes": []}),
        ("changed node", {"op_type": "Softmax", "other_op_type": "Softmax", "attributes": ["axis"]}),
    ]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (PAIR.format("t = Neg(x) y = Neg(t) z = Sin(x)"), "has no node that makes 't'"),
        (PAIR.format("z = Sin(x) y = Neg(z)"), "needs 'z', a later tensor"),
        (PAIR.format("y = Neg(x) z = Sin(x)").replace("float", "double"), "has no input 'x' of float32"),
        (PAIR.format("y = Neg(x) z = Sin(x)").replace("2,4", "3,4"), "takes the input 'x' as 3x4"),
        ("m (float[2,4] x) => (float[2,4] y) { y = Neg(x) z = Sin(x) }", "has no output 'z'"),
    ],
)
def test_models_that_do_not_share_their_tensors_are_refused(compare_two, tmp_path, other, cause):
    with pytest.raises(DebuggerError, match=cause):
        compare_two(PAIR.format("y = Neg(x) z = Sin(x)"), other)
    assert not (tmp_path / "run").exists()


def test_the_command_takes_two_files_and_offers_no_bundle(tmp_path):
    save(tmp_path, network(), "a.onnx")
    save(tmp_path, changed("w3", one_element), "b.onnx", save_as_external_data=True, location="b.data")

    done = command("compare", "a.onnx", "b.onnx", "--out", "run", cwd=tmp_path)
    assert (done.returncode, done.stdout.splitlines()[0]) == (
        1,
        "DIVERGES  b.onnx on ort-cpu against a.onnx on ort-cpu, 19 nodes checked on 2 samples",
    )
    assert '"w3"' in done.stdout
    assert "bundle" not in done.stdout
    with pytest.raises(DebuggerError, match="compares two models"):
        write_bundle(tmp_path / "run", tmp_path / "bug.zip")
    assert json.loads(command("compare", "a.onnx", "a.onnx", "--json", cwd=tmp_path).stdout)["verdict"] == "agree"


@pytest.mark.parametrize(("nudge", "needed"), [(1e-7, ("b", [])), (0.5, ("w", ["b"]))])
def test_the_weights_that_matter_are_named(compare_two, nudge, needed):
    text, ones = PAIR.format("y = Gemm(x, w, b) z = Sin(x)"), np.ones((4, 4), np.float32)
    (finding,) = compare_two(build(text, w=ones, b=ones[0]), build(text, w=ones + nudge, b=2 * ones[0])).findings
    assert (finding.diagnosis.parameters["weight"], finding.diagnosis.parameters["others"]) == needed


def test_a_change_in_a_random_node_is_never_agreement(compare_two):
    text, half = PAIR.format("[drop] y = Dropout(x, ratio, training) z = Sin(x)"), np.array(0.5, np.float32)
    evaluating, training = (build(text, ratio=half, training=np.array(mode)) for mode in (False, True))
    assert named(compare_two(evaluating, training)) == named(compare_two(training, evaluating)) == [("drop",)]
    assert compare_two(training, training).verdict == "agree"
    with pytest.raises(DebuggerError, match="draws random numbers"):
        compare_two(training, build(text, ratio=np.array(0.1, np.float32), training=np.array(True)))


def test_a_changed_weight_that_the_inputs_do_not_reach_is_a_note(compare_two):
    text, table = "m (int64[2] i) => (float[2] y) { y = Gather(table, i) }", np.arange(4, dtype=np.float32)
    result = compare_two(build(text, table=table), build(text, table=table % 3), inputs={"i": np.array([0, 1])})
    assert result.verdict == "agree"
    assert "'table'" in result.notes[0]
