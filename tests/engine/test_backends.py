import sys

import numpy as np
import pytest
import users
from support import build, chain, command, named, require, save, statuses

from onnx_debugger import BackendUnavailableError, DebuggerError, list_backends
from onnx_debugger.runtimes.catalog import probe
from onnx_debugger.runtimes.interpreter import python_in


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("ort-cdua", "Did you mean 'ort-cuda'"),
        ("ort-cpu:otp=all", "Did you mean 'opt'"),
        ("ort-cuda:optt=all", "Did you mean 'opt'"),
        ("ort-cpu:opt=most", "none, basic, extended, all"),
        ("ort-cpu:opt", "key=value"),
        ("ort-webgpu:version=1.16.3", "python=PATH"),
        ("openvino:version=2022.3.0", "2023.1.0 or later"),
        ("openvino:version=2024.6,python=python3", "Keep `python` or `version`"),
        ("python", "python:module=NAME"),
        ("python:module=no_such_backend", "working folder or on PYTHONPATH"),
        ("python:module=json", "has no `prepare`"),
        ("ort:provider=Imaginary", "has no ImaginaryExecutionProvider"),
        ("ort-cpu:python=no-such-python", "no Python interpreter"),
        ("ort-cpu:python=~nobody9/python", "no Python interpreter"),
        ("ort-cpu:version=1.0.0", "1.2.0 or later"),
        ("ort-cpu:version=--help", "no release"),
    ],
)
def test_a_bad_spec_is_refused_with_the_fix(compare, spec, message):
    with pytest.raises(DebuggerError, match=message):
        compare(chain(1), spec)


def test_every_backend_passes_its_self_test_or_says_why_it_does_not_start():
    infos = {info.spec: info for info in list_backends(self_test=True)}
    assert infos["ort-cpu"].self_test == "passed"
    for info in infos.values():
        assert info.self_test == "passed" if info.available else info.reason.count(". ") >= 1, info


def test_a_spec_that_cannot_be_read_is_only_listed_as_unavailable():
    assert "no key 'lr'" in probe("ort-cpu:python=/experiments/first,lr=3/python").reason


def test_a_missing_python_is_named(compare, monkeypatch, tmp_path):
    for name in ("PATH", "HOME", "USERPROFILE", "PYENV_ROOT", "XDG_CACHE_HOME", "MAMBA_ROOT_PREFIX", "CONDA_PREFIX"):
        monkeypatch.setenv(name, str(tmp_path))
    with pytest.raises(BackendUnavailableError, match=r"needs Python 3\.7"):
        compare(chain(1), "ort-cpu:version=1.2.0")


def test_another_interpreter_can_be_named(compare):
    assert compare(chain(2), f"ort:provider=CPU,python={sys.executable}").verdict == "agree"


def test_a_provider_that_falls_back_to_the_cpu_is_unavailable(compare, monkeypatch, tmp_path):
    # With the driver's check out of the way, ONNX Runtime itself hands back a CPU session for CUDA.
    users.add_driver(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(BackendUnavailableError, match="onnxruntime-gpu"):
        compare(chain(1), "ort-cuda")


class TestWebGpu:
    """A real GPU provider, which runs on a software adapter where there is no GPU."""

    @pytest.fixture(autouse=True)
    def available(self):
        require("ort-webgpu")

    def test_its_real_resize_divergence_is_found(self, compare):
        model = """
            m (float[1,2,7,9] x) => (float[1,2,10,15] y) <float[4] scales = {1, 1, 1.5, 1.7}> {
                s = Sin(x)
                [resize] r = Resize<mode = "nearest", nearest_mode = "floor",
                    coordinate_transformation_mode = "half_pixel_symmetric">(s, , scales)
                y = Neg(r)
            }
        """
        assert named(compare(build(model, opset=19, ir_version=9), "ort-webgpu")) == [("resize",)]

    def test_a_node_that_falls_back_is_unchecked(self, compare):
        result = compare("m (float[3,3] x) => (float y) { [tanh] t = Tanh(x) [det] y = Det(t) }", "ort-webgpu")
        assert (result.verdict, statuses(result)["det"], result.checked) == ("agree", "unchecked", 1)
        assert "CPUExecutionProvider" in result.nodes[1].reason
        assert "1 unchecked" in result.summary

    def test_shape_arithmetic_is_told_apart_from_a_real_fallback(self, tmp_path):
        model = """
            m (float[n,3,3] x) => (float[n,9] y, float[n] d) <int64[1] zero = {0}, int64[1] nine = {9}> {
                s = Shape(x) first = Gather(s, zero) size = Concat<axis = 0>(first, nine)
                t = Tanh(x) y = Reshape(t, size) d = Det(t)
            }
        """
        answer = command("compare", save(tmp_path, model), "--candidate", "ort-webgpu", cwd=tmp_path).stdout
        assert answer.splitlines()[0].endswith(
            "on the 3 nodes checked, 3 unchecked, 2 of them shape arithmetic that stays on the CPU by design, "
            "on 2 samples"
        )
        assert "2 (Gather, Concat): it is shape arithmetic" in answer
        assert "1 (Det): the candidate fell back to CPUExecutionProvider" in answer

    def test_a_release_that_records_only_the_fallbacks_is_profiled(self, compare, tmp_path):
        theirs = users.make_environment(tmp_path / "theirs", "onnxruntime==1.30.0", "onnxruntime-ep-webgpu==0.4.0")
        model = "m (float[3,3] x) => (float y) { [tanh] t = Tanh(x) [det] y = Det(t) }"
        result = compare(model, f"ort-webgpu:python={python_in(theirs)}")
        assert (result.verdict, result.checked, statuses(result)["det"]) == ("agree", 1, "unchecked")

    def test_a_model_that_falls_back_whole_is_inconclusive(self, compare):
        result = compare("m (float[3,3] x) => (float y) { y = Det(x) }", "ort-webgpu", inputs={"x": np.eye(3)})
        assert (result.verdict, result.checked) == ("inconclusive", 0)


def test_a_configuration_entry_reaches_the_session(compare):
    spec, model = "ort-cpu:config.session.set_denormal_as_zero=1", "m (float[2] x) => (float[2] y) { y = Mul(x, x) }"
    assert compare(model, spec, inputs={"x": [1e-20, 1]}).outputs["y"].kind == "rounding"
