"""The guesses at smaller dimensions reach small models for operators that tie their sizes together."""

import numpy as np
import planted
from bundle.bundles import Unpacked, stored_run
from hypothesis import given, settings
from hypothesis import strategies as st
from support import build

from onnx_debugger.reduction.reproducer import Reproducer
from onnx_debugger.reduction.sizes import dimensions

TIED = """
    g (float[2,24,9,9] image, int64[2,7] ids, float[9,96] rows) => (float[?,?,?,?] a, float[?,?,?] b, float[?,?,?] c)
    <int64[3] heads = {9, 12, 8}> {
        a = Conv<group = 24>(image, kernels)
        b = Gather(table, ids)
        c = Reshape(rows, heads)
    }
"""


def test_sizes_in_attributes_indices_and_shapes_follow(tmp_path, monkeypatch):
    faults = dict.fromkeys(("*Conv", "*Gather", "*Reshape"), "scale:2")
    model = build(TIED, kernels=(24, 1, 3, 3), table=(3000, 16))
    run = stored_run(tmp_path, model, candidate=planted.plant(monkeypatch, faults))
    for finding in range(len(faults)):
        bundle = Unpacked(run, tmp_path / str(finding), finding=finding)
        assert max(each.size for each in (*bundle.inputs.values(), *bundle.weights.values())) <= 18, bundle.operators


def test_a_wrong_guess_costs_no_search_on_tensors_of_full_size(tmp_path, monkeypatch):
    model = build("g (int64[1,4] ids) => (float[1,4,16] y) { y = Gather(table, ids) }", table=(30000, 16))
    options = {"candidate": planted.plant(monkeypatch, {"*Gather": "scale:2"}), "inputs": {"ids": [[29999, 7, 3, 5]]}}
    stages = []
    bundle = Unpacked(stored_run(tmp_path, model, **options), tmp_path, progress=lambda stage, *_: stages.append(stage))
    assert bundle.weights["table"].size <= 2
    assert stages.count("Shrinking dimensions") < 15  # One bisection of 30,000 rows takes that many.


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(1, 12), min_size=3, max_size=3), st.data())
def test_each_guess_is_smaller_and_declares_what_it_holds(sizes, data):
    rows, inner, columns = sizes
    model = build(f"g (float[{rows},{inner}] x) => (float[?,?] y) {{ y = MatMul(x, w) }}", w=(inner, columns))
    reproducer = Reproducer(model, {"x": np.ones((rows, inner), np.float32)})
    before = model.SerializeToString()
    for dimension in dimensions(reproducer):
        smaller = dimension.keeping(reproducer, range(data.draw(st.integers(1, dimension.size - 1))))
        x, w = smaller.tensors["x"], smaller.tensors["w"]
        assert x.size + w.size < rows * inner + inner * columns
        assert smaller.is_valid == (x.shape[1] == w.shape[0])
    assert model.SerializeToString() == before
