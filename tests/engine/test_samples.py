"""Each sample says what its bug thread needed to hear."""

import onnx
import pytest
from conversions import halved
from support import require, statuses

import onnx_debugger
from onnx_debugger.sample_models import SAMPLES

SAYS = {
    "nearest-resize": (("upsample",), "values", ["breaks a tie"]),
    "constant-resize": (("shift", "stretch"), "values", ["a constant 0.5 whatever the input", "needs Add"]),
    "align-corners": (("upsample",), "values", ["coordinate_transformation_mode=asymmetric", "says align_corners"]),
    "frozen-batch": (("upsample",), "shape", ["dimension 0 is frozen at 1"]),
    "trilinear": (("Resize#1",), "error", ["1x8x20x128x128", "is valid and runs on the baseline", "only support 2-D"]),
    "transpose-launch": (("channels_last",), "error", ["cudaErrorInvalidConfiguration"]),
    "transpose-race": (("channels_last",), "nondeterministic", ["from run to run"]),
    "float16-overflow": (("square",), "precision", ["The CPU hides that", "float16 ends at 65504"]),
    "folded-pad": (("mirror", "features"), "values", ["Conv in place of Pad + Conv"]),
}


@pytest.mark.parametrize("sample", [each for each in SAMPLES.values() if each.candidate], ids=lambda each: each.name)
def test_a_sample_diverges_as_its_thread_did(compare, tmp_path, sample):
    require(sample.candidate)
    model, inputs = sample.write(tmp_path)
    other = sample.write_other(tmp_path)
    result = compare(model, sample.candidate, baseline=sample.baseline, inputs=inputs, other_model=other)

    nodes, kind, phrases = SAYS[sample.name]
    (finding,) = result.findings
    assert (finding.nodes, finding.kind, finding.wrong_side) == (nodes, kind, "candidate")
    assert [phrase for phrase in phrases if phrase not in finding.cause] == []
    assert ("SIMULATED" in result.candidate.description) == ("simulated" in sample.title) == sample.simulated
    if kind == "nondeterministic":
        assert statuses(result)["suppress"] == "inherited"


def test_the_frozen_scales_are_blamed_and_not_the_concat_that_raises(tmp_path):
    model, _ = SAMPLES["frozen-scales"].write(tmp_path)
    (defect,) = onnx_debugger.inspect(model).defects
    assert defect.node == "up"
    assert "second input size" in defect.cause
    assert "constant scales" in defect.cause


def test_the_float16_sample_is_what_the_converter_writes():
    sample = SAMPLES["float16-overflow"]
    ours, theirs = sample.build_other().graph, halved(sample.build()[0]).graph
    assert list(map(onnx.printer.to_text, ours.node)) == list(map(onnx.printer.to_text, theirs.node))
    for one, other in zip(ours.initializer, theirs.initializer, strict=True):
        assert onnx.numpy_helper.to_array(one).tobytes() == onnx.numpy_helper.to_array(other).tobytes()
