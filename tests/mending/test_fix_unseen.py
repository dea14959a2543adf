"""A fix holds beyond what the run examined: other branches, sizes and samples, and inputs that are left out."""

import numpy as np
import onnx
import pytest
from deployed import mismatches, outputs_of_script
from onnx.reference import ReferenceEvaluator
from support import build, require, save

import onnx_debugger

slow = pytest.mark.slow
# From 26 to 64, ONNX Runtime breaks a tie the wrong way.
RESIZE = 'Resize<mode = "nearest", nearest_mode = "floor", axes = [1], coordinate_transformation_mode = "asymmetric">'
SIZE = "<int64[1] size = {64}, float zero = {0}>"
BRANCHES = f"""If(c) <
    then_branch = t () => (float[b,64] p) {{ p = {RESIZE}(x,,, size) }},
    else_branch = e () => (float[b,64] q) {{ n = Neg(x) q = {RESIZE}(n,,, size) }}
>"""
TWO_RESIZES = f"""m (float[b,26] x, float[b,n] w) => (float[b,64] y, float[b,64] z) {SIZE} {{
    [one] y = {RESIZE}(x,,, size) s = Sin(w) u = Concat<axis = 1>(s, w) [two] z = {RESIZE}(u,,, size)
}}"""
WRAPPING = "m (uint8[b,4] x, uint8[4] k) => (uint8[b,4] y, uint8[b,4] y, uint8[b,4] z) { y = Add(x, k) z = Abs(x) }"


def ramp(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def fixed(folder, model, *other, **options):
    options = {"baseline": "reference", "candidate": "ort-cpu", **options}
    run = onnx_debugger.compare(save(folder, model), *other, out=folder / "run", **options).run
    fix = onnx_debugger.fix(run, folder / "fixed", installs=False)
    assert fix.cured, (fix.summary, fix.tried)
    return fix


def is_right(fix, model, **inputs):
    evaluator = ReferenceEvaluator(model)
    expected = dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))
    outputs = outputs_of_script(fix.folder, fix.spec, inputs, without=())
    return outputs.keys() == expected.keys() and not mismatches(outputs, expected)


def is_right_alone(path, model, **inputs):
    onnx.checker.check_model(mended := onnx.load(path), full_check=True)
    assert (mended.graph.input, mended.graph.output) == (model.graph.input, model.graph.output)
    ours, right = (ReferenceEvaluator(each).run(None, inputs) for each in (mended, model))
    return all(map(np.allclose, ours, right))


def test_the_other_branch_is_cured_and_an_overridden_default_is_kept(tmp_path):
    graph = f"m (float[b,26] x, bool c) => (float[b,64] y) {SIZE} {{ y = {BRANCHES} }}"
    model = build(graph, 18, c=np.array(False))
    fix = fixed(tmp_path, model, inputs={"x": ramp(2, 26), "c": np.array(True)})
    assert [each.kind for each in fix.remedies] == ["rewrite"]
    assert "given with c=False" in fix.samples
    assert is_right(fix, model, x=ramp(3, 26))
    assert is_right_alone(tmp_path / "fixed" / "model.onnx", model, x=ramp(3, 26))


@slow
def test_a_branch_that_the_data_decides_gets_the_same_rewrite(tmp_path):
    decision = "t = ReduceSum<keepdims = 0>(x) c = Greater(t, zero)"
    model = build(f"m (float[b,26] x) => (float[b,64] y) {SIZE} {{ {decision} y = {BRANCHES} }}", 18)
    fix = fixed(tmp_path, model, inputs={"x": ramp(2, 26)})
    assert is_right(fix, model, x=-ramp(3, 26))
    assert any("else_branch" in note for note in fix.notes)


@slow
def test_a_fault_that_only_a_fresh_size_shows_is_mended_too(tmp_path):
    fix = fixed(tmp_path, model := build(TWO_RESIZES, 18), inputs={"x": ramp(2, 26), "w": ramp(2, 12)})
    assert [(each.kind, each.nodes) for each in fix.remedies] == [("rewrite", ("one",)), ("rewrite", ("two",))]
    assert is_right(fix, model, x=ramp(1, 26), w=ramp(1, 13))


@slow
def test_a_mistake_of_the_right_side_at_a_fresh_size_is_not_copied(tmp_path):
    """Before opset 13, LogSoftmax flattens its input. onnx.reference does not, but it does get the Resize right."""
    graph = f"""m (float[2,3,4] x, float[2,n] w) => (float[2,3,4] y, float[2,64] z)
        <int64[2] size = {{2, 64}}, float[0] none = {{}}> {{
            y = LogSoftmax(x) u = Concat<axis = 1>(w, w) z = {RESIZE.replace("axes = [1], ", "")}(u, none, none, size)
        }}"""
    model, inputs = build(graph, 11), {"x": ramp(2, 3, 4), "w": ramp(2, 12)}
    fix = fixed(tmp_path, model, inputs=inputs, baseline="ort-cpu", candidate="reference")
    assert [each.findings for each in fix.remedies] == [(0,)]
    inputs["w"] = ramp(2, 13)
    ours = outputs_of_script(fix.folder, fix.spec, inputs, without=())["z"]
    assert np.array_equal(ours, np.tile(inputs["w"], 2)[:, np.arange(64) * 26 // 64])


@slow
def test_a_node_like_the_culprit_is_named(tmp_path):
    model = build(TWO_RESIZES.replace("[b,n]", "[b,16]"), 18)
    fix = fixed(tmp_path, model, inputs={"x": ramp(2, 26), "w": ramp(2, 16)})
    assert any('Resize "two"' in note for note in fix.notes)


@slow
def test_each_given_sample_that_diverged_is_checked(tmp_path):
    (samples := tmp_path / "samples").mkdir()
    for name, size in {"a": 16, "b": 8, "c": 4}.items():
        np.savez(samples / name, x=ramp(2, 26) * size, w=ramp(2, size))
    assert fixed(tmp_path, build(TWO_RESIZES, 18), inputs=samples).samples[:3] == ("a", "b", "c")


@slow
def test_an_output_that_is_an_input_keeps_its_name(tmp_path):
    graph = "m (float[b,4] x) => (float[b,4] y, float[b,4] x) { y = LeakyRelu<alpha = 0.2>(x) }"
    copy = save(tmp_path, graph.replace("0.2", "0.5"), "copy.onnx")
    fix = fixed(tmp_path, model := build(graph), copy, baseline="ort-cpu")
    assert is_right(fix, model, x=-ramp(3, 4))
    assert is_right_alone(tmp_path / "fixed" / "model.onnx", model, x=-ramp(3, 4))


@slow
def test_openvino_never_ignores_an_override_and_takes_an_output_twice(tmp_path):
    require("openvino")
    model, x = build(WRAPPING, k=np.full(4, 200, "u1")), np.full((2, 4), 99, "u1")
    fix = fixed(tmp_path, model, inputs={"x": x}, baseline="ort-cpu", candidate="openvino")
    assert [each.kind for each in fix.remedies] == ["rewrite"]
    assert is_right(fix, model, x=x)
    with pytest.raises(RuntimeError, match="cannot be overridden"):
        is_right(fix, model, x=x, k=x[0])
