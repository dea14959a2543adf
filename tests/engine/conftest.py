import onnx
import planted
import pytest
from support import network, save

import onnx_debugger


@pytest.fixture
def compare(tmp_path):
    """Compare a model that is given as text, as a proto or as a path."""

    def run(model, candidate="ort-cpu:opt=all", **options):
        path = save(tmp_path, model) if isinstance(model, (str, onnx.ModelProto)) else model
        return onnx_debugger.compare(path, candidate=candidate, out=tmp_path / "run", **options)

    return run


@pytest.fixture
def compare_two(tmp_path):
    def run(model, other, **options):
        paths = save(tmp_path, model, "a.onnx"), save(tmp_path, other, "b.onnx")
        return onnx_debugger.compare(*paths, out=tmp_path / "run", **options)

    return run


@pytest.fixture
def with_faults(compare, monkeypatch):
    """Compare a model, by default the small network, with a backend that has these faults planted."""

    def run(faults, model=None, tf32=False, **options):
        if not tf32:  # Spares each test a second worker.
            monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
        return compare(network() if model is None else model, planted.plant(monkeypatch, faults), **options)

    return run
