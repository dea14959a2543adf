"""The options that a sweep shares with `compare`."""

import json

import numpy as np
import pytest
from support import save
from sweep import sweeps

from onnx_debugger import DebuggerError, open_run
from onnx_debugger.sweep.sweeping import sweep

X = np.linspace(0, 1, 6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def models(tmp_path):
    (folder := tmp_path / "models").mkdir()
    save(folder, "m (float[batch,3] x) => (float[batch,3] y) { y = Neg(x) }", "dynamic.onnx")
    save(folder, "m (float[2,3] x) => (float[2,3] y) { [neg] y = Neg(x) }", "fixed.onnx")
    np.savez(folder / "fixed.inputs.npz", x=X)
    np.savez(folder / "fixed.truth.npz", y=X)
    return folder


def test_each_model_gets_the_options_that_apply_to_it_and_the_rest_are_named(models, tmp_path):
    options = ["--candidate", "ort-cpu", "--dim", "batch=5", "--expected", "truth.npz", "--workers", "1", "--json"]
    done = sweeps.run(tmp_path, *options, "--seed", "3")

    assert sweeps.verdicts_of(done) == {"dynamic.onnx": "agree", "fixed.onnx": "diverges"}
    (fed,) = open_run(tmp_path / sweeps.models_of(done)["dynamic.onnx"]["run"]).result.inputs
    assert (fed.shape, fed.origin) == ((5, 3), "generated with seed 3: standard normal")
    assert json.loads(done.stdout)["notes"] == [
        "The file truth.npz (--expected) does not apply to 1 model: dynamic.onnx.",
        "The size of batch (--dim) does not apply to 1 model: fixed.onnx.",
    ]

    def reused(*more):
        return [model["reused"] for model in sweeps.models_of(sweeps.run(tmp_path, *options, *more)).values()]

    np.savez(models / "fixed.truth.npz", y=-X)
    assert reused("--seed", "3") == [True, False]
    assert reused("--seed", "4") == [False, False]


@pytest.mark.parametrize("option", [{"dims": {"bacth": 2}}, {"shapes": {"z": (1,)}}, {"expected": "truht.npz"}])
def test_an_option_that_applies_to_no_model_is_refused(models, tmp_path, option):
    with pytest.raises(DebuggerError, match="applies to no model"):
        sweep(models, tmp_path / "out", candidate="ort-cpu", **option)
    assert not (tmp_path / "out").exists()
