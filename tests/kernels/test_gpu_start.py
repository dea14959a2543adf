"""A GPU that cannot compute is unavailable, with the cause and a fix that fits the installed CuPy."""

import sys
import types

import pytest

from onnx_debugger.kernels.devices import advice
from onnx_debugger.kernels.devices.emulated_arrays import EmulatedArray
from onnx_debugger.kernels.devices.gpu import Gpu
from onnx_debugger.kernels.devices.probe import COUNT_UP, probe

NO_HEADERS = "Failed to find CUDA headers. Please install CUDA toolkit headers (e.g., pip install cupy-cuda12x[ctk])"
NO_CUBLAS = 'Failure finding "libcublas.so.13": No such file'
NO_IMAGE = "cudaErrorNoKernelImageForDevice: no kernel image is available for execution on the device"
BUSY = "cudaErrorDevicesUnavailable: CUDA-capable device(s) is/are busy or unavailable"
OLD_DRIVER = "cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version"


@pytest.fixture
def cupy(emulated, monkeypatch):
    """A working CuPy, played by the emulation."""
    probe(emulated)  # so that the emulation has met the real CuPy before it is replaced

    def get_function(instance):
        return lambda grid, block, arguments: emulated.start_grid(COUNT_UP, instance, *grid, *block, arguments)

    mock = types.SimpleNamespace(
        __version__="14.2.0",
        RawModule=lambda **_: types.SimpleNamespace(get_function=get_function),
        cuda=types.SimpleNamespace(
            Device=lambda _: emulated.activate(),
            runtime=types.SimpleNamespace(getDeviceProperties=lambda _: {"name": b"Mock"}),
        ),
        **{name: getattr(emulated, name) for name in ("asarray", "empty", "argsort")},
    )
    monkeypatch.setitem(sys.modules, "cupy", mock)
    return mock


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes the named distribution the only one that is installed."""

    def only(wheel):
        if wheel:
            (tmp_path / f"{wheel.replace('-', '_')}-14.2.0.dist-info").mkdir()
        find = advice.metadata.distributions
        monkeypatch.setattr(advice.metadata, "distributions", lambda name: find(name=name, path=[str(tmp_path)]))

    return only


def failing(message):
    def fail(*_, **__):
        raise RuntimeError(message)

    return fail


def test_a_gpu_that_computes_starts(cupy):
    assert Gpu(0).description == "Mock (GPU 0) with CuPy 14.2.0"


@pytest.mark.parametrize(
    ("call", "replacement", "told"),
    [
        ("asarray", failing(BUSY), "busy or unavailable.*exclusive mode"),
        ("asarray", failing("Out of memory allocating 512 bytes"), "memory is full"),
        ("RawModule", failing(NO_HEADERS), r"NVRTC failed.*CUDA headers.*cupy-cuda13x\[ctk\]"),
        ("__add__", failing(NO_HEADERS), "elementwise kernel failed"),
        ("__matmul__", failing(NO_CUBLAS), r"cuBLAS.*libcublas.*cupy-cuda13x\[ctk\]"),
        ("__matmul__", lambda a, b: a * b, "cuBLAS matrix product gave wrong values"),
        ("argsort", failing(NO_IMAGE), "no kernel image.*no code for this GPU.*Turing"),
    ],
)
def test_each_failure_has_its_cause_and_fix(cupy, install, monkeypatch, call, replacement, told):
    install("cupy-cuda13x")
    monkeypatch.setattr(EmulatedArray if call.startswith("__") else cupy, call, replacement)
    with pytest.raises(RuntimeError, match=f"cannot compute on Mock.*{told}"):
        Gpu(0)


@pytest.mark.parametrize("cause", [NO_HEADERS, NO_IMAGE])
@pytest.mark.parametrize(
    ("wheel", "advised", "never"),
    [("cupy-cuda12x", '"cupy-cuda12x[ctk]"', "13"), ("cupy", "the way it was installed", "pip install")],
)
def test_advice_fits_the_installed_build(cupy, install, cause, wheel, advised, never):
    install(wheel)
    cupy.RawModule = failing(cause)
    with pytest.raises(RuntimeError) as raised:
        Gpu(0)
    assert advised in str(raised.value)
    assert never not in str(raised.value)


@pytest.mark.parametrize(("wheel", "driver"), [("cupy-cuda12x", 525), ("cupy-cuda13x", 580)])
def test_an_old_driver_is_told_the_version_that_the_build_needs(cupy, install, wheel, driver):
    install(wheel)
    cupy.cuda.runtime.getDeviceProperties = failing(OLD_DRIVER)
    with pytest.raises(RuntimeError, match=f"driver is {driver} or later"):
        Gpu(0)


def test_an_old_cupy_is_refused(cupy, install):
    install("cupy-cuda12x")
    cupy.__version__ = "13.6.0"
    with pytest.raises(RuntimeError, match=r'13\.6\.0 is too old.*pip install --upgrade "cupy-cuda12x'):
        Gpu(0)


def test_a_missing_cupy_is_explained(install, monkeypatch):
    install(None)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r'cannot be imported.*pip install "cupy-cuda13x\[ctk\]"'):
        Gpu(0)
