"""The emulation stands in for a GPU, so it must refuse what a GPU or CuPy would."""

import ml_dtypes
import numpy as np
import pytest

from onnx_debugger.kernels.devices import Kernel, installed_cupy
from onnx_debugger.kernels.devices import emulated as emulated_module
from onnx_debugger.kernels.devices.emulated import Emulated
from onnx_debugger.kernels.devices.host_compiler import HostCompiler
from onnx_debugger.kernels.devices.kernel import read_source
from onnx_debugger.kernels.launchers.erf import ERF

from .nodes import assert_same, floats, run_node

HOST = floats(1, 2, 3, 4)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, x: x + HOST,
        lambda xp, x: HOST * x,
        lambda xp, x: x + [1, 2, 3, 4],  # noqa: RUF005
        lambda xp, x: xp.add(x, HOST),
        lambda xp, x: xp.concatenate([x, HOST]),
        lambda xp, x: xp.sum(HOST),
        lambda xp, x: np.asarray(x),
        lambda xp, x: np.exp(x),
        lambda xp, x: x.__setitem__(slice(None), HOST),
        lambda xp, x: xp.max(x, initial=0),
        lambda xp, x: x.max(initial=0),
        lambda xp, x: xp.add(x, x, where=True),
        lambda xp, x: xp.take(x, xp.arange(2), mode="clip"),
        lambda xp, x: x.astype("int32", casting="safe"),
        lambda xp, x: -(x > 0),
        lambda xp, x: xp.logical_and(x.astype("complex64"), x),
        lambda xp, x: xp.argsort(x.astype(ml_dtypes.bfloat16)),
        lambda xp, x: x.astype(ml_dtypes.bfloat16).reshape(1, 2, 2) @ x.astype(ml_dtypes.bfloat16).reshape(2, 2),
    ],
)
def test_what_cupy_refuses_is_refused(emulated, mistake):
    pytest.importorskip("cupy")
    with pytest.raises(TypeError):
        mistake(emulated, emulated.asarray(HOST))


def test_functions_and_methods_that_cupy_lacks_are_missing(emulated):
    pytest.importorskip("cupy")
    assert hasattr(np, "busday_count")
    assert not hasattr(emulated, "busday_count")
    assert hasattr(HOST, "setflags")
    assert not hasattr(emulated.asarray(HOST), "setflags")


def test_a_function_whose_types_are_not_known_is_missing(emulated):
    with pytest.raises(AttributeError, match="clip is not emulated"):
        emulated.clip(emulated.asarray(HOST), 0, 1)


@pytest.mark.parametrize(
    ("given", "compute", "result"),
    [
        (ml_dtypes.bfloat16, lambda xp, x: xp.where(x > 2, x, x), "float32"),
        (ml_dtypes.bfloat16, lambda xp, x: x + x, "bfloat16"),
        ("float16", lambda xp, x: xp.where(x > 2, x, 0), "float16"),
        ("float32", lambda xp, x: 1 / x, "float32"),
        ("uint8", lambda xp, x: x / -2, "float64"),
        ("uint8", lambda xp, x: x + 1, "uint8"),
        ("uint8", lambda xp, x: x < -1, "bool"),
        ("int8", lambda xp, x: xp.sqrt(x), "float16"),
        ("int8", lambda xp, x: xp.sum(x), "int64"),
        ("complex64", lambda xp, x: abs(x), "float32"),
    ],
)
def test_results_have_cupys_types(xp, given, compute, result):
    pytest.importorskip("cupy")
    with xp.activate():
        assert compute(xp, xp.upload(HOST, given)).dtype.name == result


def test_without_cupy_the_operators_still_run(emulated, monkeypatch):
    monkeypatch.setattr(installed_cupy, "_cupy", lambda: None)
    assert_same(run_node(emulated, "Relu", floats(-1, 1e-40, 2)), floats(0, 0, 2))


def test_a_reduction_stays_on_the_device(emulated):
    assert emulated.asarray(HOST).sum(axis=0, keepdims=False).get() == 10


def test_fresh_buffers_are_poisoned(emulated):
    assert np.isnan(emulated.empty((2, 3), "float32").get()).all()
    assert emulated.empty_like(emulated.arange(2)).tolist() == [-1, -1]


@pytest.mark.parametrize(("blocks", "threads"), [(0, 1), (2**31, 1), (1, 0), (1, 1025)])
def test_launch_limits_are_enforced(emulated, blocks, threads):
    x = emulated.asarray(HOST)
    with pytest.raises(RuntimeError, match="cudaErrorInvalidConfiguration"):
        emulated.start_grid(ERF, ERF.instances[0], blocks, threads, (np.int64(4), x, x))


@pytest.mark.parametrize(
    "arguments",
    [
        lambda x: (np.int64(2), x),
        lambda x: (np.int32(2), x, x),
        lambda x: (np.float64(2), x, x),
        lambda x: (np.int64(2), HOST, x),
        lambda x: (np.int64(2), x[::2], x),
        lambda x: (np.int64(2), x.astype("int32"), x),
    ],
)
def test_arguments_that_a_gpu_would_misread_are_refused(emulated, arguments):
    with pytest.raises(TypeError, match="error_function<float>"):
        emulated.start_grid(ERF, ERF.instances[0], 1, 1, arguments(emulated.asarray(HOST)))


@pytest.mark.parametrize(("backwards", "winner"), [(False, 999), (True, 0)])
def test_a_race_shows_as_a_difference_between_thread_orders(monkeypatch, backwards, winner):
    racing = read_source("common.cuh") + (
        "template <class T> __global__ void race(Index count, T* y) { FOR_EACH(item, count) *y = item; }"
    )
    monkeypatch.setattr(emulated_module, "read_source", lambda file: racing if file == "race" else read_source(file))
    xp = Emulated(backwards=backwards)
    y = xp.empty(1, "int32")
    xp.launch(Kernel("race", "race", (("int32",),)), ("int32",), 1000, y)
    assert y.item() == winner


def test_a_library_is_built_once_for_each_source(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first, second = (read_source("emulation.h") + f"EXPORT int answer() {{ return {n}; }}" for n in (1, 2))
    assert [HostCompiler().load(source).answer() for source in (first, second)] == [1, 2]
    monkeypatch.delattr(HostCompiler, "_build")
    assert HostCompiler().load(first).answer() == 1


def test_a_missing_compiler_is_explained(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(RuntimeError, match=r"no-such-compiler.*Install g\+\+"):
        Emulated()
