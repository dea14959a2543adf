"""The benchmark's own logic. Nothing here is a measurement."""

import runpy
from pathlib import Path

import numpy as np
import onnx

from onnx_debugger.kernels.prepared_model import PreparedModel

from .nodes import noise

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "kernels.py"))


def test_onnx_runtime_is_given_the_node_that_our_kernels_run(xp):
    for case in BENCHMARK["CASES"]:
        small = case.small()
        x = noise(small.shape, small.dtype)
        compute = BENCHMARK["find_operator"](small.op_type, BENCHMARK["OPSET"]).bind(xp, small.attributes, 1, 1)
        model = onnx.load_from_string(BENCHMARK["model_bytes"](small))
        np.testing.assert_array_equal(compute([xp.asarray(x)])[0].get(), PreparedModel(model, xp).run([x])[0])


def test_without_the_gpu_it_prints_no_figure(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["kernels.py", "--device", "99"])
    assert BENCHMARK["main"]() == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert "needs an NVIDIA GPU" in output.err


def test_emulation_runs_every_case_and_prints_no_figure(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["kernels.py", "--device", "emulated"])
    assert BENCHMARK["main"]() == 0
    description, _, _, _, *rows = capsys.readouterr().out.splitlines()
    assert description.startswith("emulated on the CPU")
    assert len(rows) == len(BENCHMARK["CASES"])
    assert {cell.strip() for row in rows for cell in row.split("|")[3:-1]} == {"ran", "-"}
