"""The arbiter is held to the specification: to ONNX's node tests, and to the schemas' text where those are silent."""

import random

import numpy as np
import onnx
import pytest
from node_tests import arrays, node_tests, outcome_of
from support import build, save

from onnx_debugger.runtimes.worker.arbiter import CHECKED, Arbiter

X = np.arange(5, dtype=np.float32)


def arbitrate(path, feeds):
    return Arbiter().load(path, []).run(feeds, [value.name for value in onnx.load(path).graph.output])


def is_near(value, expected):
    if not isinstance(expected, np.ndarray) or expected.dtype == object:
        return True
    # The expected values were computed in their own dtype.
    slack = {"float16": 4e-3, "bfloat16": 3e-2}.get(expected.dtype.name, 1e-3)
    wide = [np.asarray(each).astype(np.complex128) for each in (value, expected)]
    return np.shape(value) == expected.shape and np.allclose(*wide, slack, slack, equal_nan=True)


def test_it_gives_the_expected_values_of_every_node_test_that_it_takes(tmp_path):
    taken, differing = set(), []
    for case in (case for case in node_tests().values() if len(case.model.graph.node) == 1):
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        model.opset_import[0].version = max(model.opset_import[0].version, 9)  # It declines older ones.
        try:
            results = arbitrate(save(tmp_path, model), arrays(graph.input, inputs))
        except NotImplementedError:
            continue
        except Exception as error:
            differing.append(f"{case.name}: {error}"[:200])
            continue
        taken.add(graph.node[0].op_type)
        if not all(map(is_near, results, arrays(graph.output, outputs).values())):
            differing.append(case.name)
    assert differing == []
    assert taken >= CHECKED | {"Attention", "Gelu", "RMSNormalization", "SoftmaxCrossEntropyLoss"}


@pytest.mark.parametrize(
    ("node", "opset", "expected"),
    [
        ("Unsqueeze<axes = [2, 0]>(x)", 11, X.reshape(1, 5, 1)),
        ("Slice(x, before, before, first, back)", 13, X[:1]),
        ("Slice(x, back, before, first, back)", 13, X[::-1]),
        (
            'Reshape(x, picture) y = MaxPool<auto_pad = "VALID", ceil_mode = 1, kernel_shape = [2], strides = [2]>(t)',
            13,
            [[[1, 3]]],
        ),
    ],
)
def test_it_follows_the_text_where_the_evaluator_does_not(tmp_path, node, opset, expected):
    weights = {"before": [-9], "first": [0], "back": [-1], "picture": [1, 1, 5]}
    model = build(
        f"m (float[5] x) => (y) {{ {'t' if 'y =' in node else 'y'} = {node} }}",
        opset,
        **{name: np.array(value) for name, value in weights.items()},
    )
    assert arbitrate(save(tmp_path, model), {"x": X})[0].tolist() == np.asarray(expected).tolist()


@pytest.mark.parametrize(("node", "value"), [("Clip(x)", np.inf), ("Softplus(x)", 1000)])
def test_it_declines_where_the_text_and_the_function_body_disagree(tmp_path, node, value):
    with pytest.raises(NotImplementedError):
        arbitrate(save(tmp_path, f"m (float[1] x) => (float[1] y) {{ y = {node} }}"), {"x": np.float32([value])})


def test_a_wrong_attention_is_blamed_through_its_function_body(with_faults):
    text = "m (float[1,2,4,8] x) => (float[1,2,4,8] y) { [attend] y = Attention<is_causal = 1>(x, x, x) }"
    (finding,) = with_faults({"attend": "attribute:is_causal=0"}, build(text, opset=23, ir_version=11)).findings
    assert (finding.wrong_side, finding.pattern) == ("candidate", "another attribute")


@pytest.mark.parametrize("share", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_no_side_is_blamed_for_a_node_test_that_it_passes(tmp_path, share):
    """benchmarks/conformance.py runs all of them."""
    names = random.Random(share).sample(sorted(node_tests()), 20)
    assert "agree" in [outcome_of(node_tests()[name], tmp_path) for name in names]
