"""These tests need only pytest, NumPy, onnx and CuPy, and run on a checkout that is not installed."""

import functools

import pytest

from onnx_debugger.kernels.devices import open_device
from onnx_debugger.kernels.devices.emulated import Emulated


@functools.cache
def why_no_emulation():
    try:
        open_device("emulated")
    except RuntimeError as error:
        return str(error)
    return ""


def pytest_runtest_setup(item):
    if not item.get_closest_marker("nvidia") and why_no_emulation():
        pytest.skip(why_no_emulation())


@pytest.fixture(scope="session")
def emulated():
    return open_device("emulated")


@pytest.fixture(scope="session")
def emulated_backwards():
    """Last thread first, on a grid so small that every thread goes round its grid-stride loop."""
    device = Emulated(backwards=True)
    device.max_blocks, device.threads_per_block = 3, 5
    return device


@pytest.fixture(scope="session")
def gpu():
    cupy = pytest.importorskip("cupy")
    if not gpu_count(cupy):
        pytest.skip("no NVIDIA GPU")
    return open_device("0")


def gpu_count(cupy):
    try:
        return cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError:
        return 0


@pytest.fixture(
    scope="session", params=["emulated", "emulated_backwards", pytest.param("gpu", marks=pytest.mark.nvidia)]
)
def xp(request):
    return request.getfixturevalue(request.param)
