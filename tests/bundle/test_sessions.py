"""Bundles that replay a session's runs, or that need its settings."""

import numpy as np
import planted
import pytest
from bundle.bundles import Unpacked, stored_run
from support import CASES, build, case, require

from onnx_debugger import compare

MODEL = "m (float[n,24] x) => (float[n,24] y) { [sine] a = Sin(x) [bad] b = MatMul(a, w) [last] y = Tanh(b) }"


@pytest.fixture
def bundle_of(tmp_path, monkeypatch):
    def make(fault, **options):
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
        x = np.random.default_rng(1).standard_normal((5, 24)).astype(np.float32)
        candidate = planted.plant(monkeypatch, {"*MatMul": fault})
        run = stored_run(tmp_path, build(MODEL, w=(24, 24)), candidate=candidate, inputs={"x": x})
        return Unpacked(run, tmp_path, **options)

    return make


@pytest.mark.parametrize(
    ("fault", "run"),
    [
        ("from_run:3", 3),
        pytest.param("once_reshaped", 2, marks=pytest.mark.slow),
        *(pytest.param(fault, 2, marks=pytest.mark.slow) for fault in ("previous", "first", "raise_once_reshaped")),
    ],
)
def test_the_script_replays_the_runs_on_a_small_model(bundle_of, fault, run):
    bundle = bundle_of(fault)
    assert (bundle.operators, bundle.weights["w"].size <= 4) == (["MatMul"], True)
    assert f"in run {run} of a session" in bundle.manifest.finding.cause
    assert (bundle.repro().returncode, bundle.repro(PLANTED="{}").returncode) == (1, 0)


def test_an_anonymous_bundle_makes_the_earlier_runs_up_too(bundle_of, tmp_path):
    bundle = bundle_of("previous", anonymize=True, seconds=0)
    (earlier,), (last,) = np.load(bundle.folder / "earlier_inputs_1.npz").values(), bundle.inputs.values()
    assert earlier.shape == last.shape == (5, 24)
    assert min(np.abs(earlier).max(), np.abs(last).max()) > 1  # The real ones are sines.
    assert bundle.repro().returncode == 1


@pytest.mark.slow
def test_the_script_of_a_rare_race_runs_often_enough(bundle_of):
    bundle = bundle_of("by_chance:0.1", seconds=2)
    assert [bundle.repro().returncode for _ in range(5)] == [1] * 5


def test_the_script_has_the_settings_of_the_spec(tmp_path):
    known, folder = case("opt-pad-maxpool"), CASES / "opt-pad-maxpool"
    require(known["candidate"])
    candidate = known["candidate"] + ",disable=ConstantSharing,threads=1,mem_reuse=0,mem_pattern=0"
    compare(folder / "model.onnx", candidate=candidate, inputs=folder / "inputs.npz", out=tmp_path / "run")
    bundle = Unpacked(tmp_path / "run", tmp_path, seconds=0)  # It has run its own script.
    for line in ("intra_op_num_threads = 1", "enable_mem_reuse = False", "enable_mem_pattern = False"):
        assert line in bundle.text("repro.py")
    assert "disabled_optimizers=['ConstantSharing']" in bundle.text("repro.py")
    assert 'disabled_optimizers=["ConstantSharing", "Pad_Fusion"]' in bundle.text("report.md")
