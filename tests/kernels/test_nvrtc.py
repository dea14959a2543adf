"""Every kernel compiles for real GPUs, and takes what its launcher passes. NVRTC needs no GPU."""

import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

from onnx_debugger.kernels import launchers
from onnx_debugger.kernels.devices import Kernel
from onnx_debugger.kernels.devices.emulated import Emulated
from onnx_debugger.kernels.devices.emulated_arrays import EmulatedArray
from onnx_debugger.kernels.devices.gpu import NVRTC_OPTIONS
from onnx_debugger.kernels.devices.kernel import read_source
from onnx_debugger.kernels.devices.probe import COUNT_UP, probe

from .nodes import floats, noise, run_node

nvrtc = pytest.importorskip("cupy").cuda.nvrtc
KERNELS = [COUNT_UP] + [
    value
    for module in pkgutil.iter_modules(launchers.__path__)
    for value in vars(importlib.import_module(f"{launchers.__name__}.{module.name}")).values()
    if isinstance(value, Kernel)
]
OPTIONS_THAT_CUPY_ADDS = ("-ftz=true", "--device-as-default-execution-space")


class Recording(Emulated):
    def __init__(self):
        super().__init__()
        self.launches = {}

    def start_grid(self, kernel, instance, blocks, threads, arguments):
        self.launches[instance] = arguments
        super().start_grid(kernel, instance, blocks, threads, arguments)


@pytest.fixture(scope="module")
def launches():
    """The arguments of a real launch of each instance."""
    xp = Recording()
    probe(xp)

    def image(dtype):
        return noise((1, 2, 2, 2), dtype)

    for dtype in (np.uint8, np.float16, np.float32, np.float64, np.complex128):
        run_node(xp, "Transpose", image(dtype))
        run_node(xp, "Resize", image(dtype), None, floats(1, 1, 2, 2))
    for dtype in (np.float32, np.float64, np.uint8, np.int8, np.int32):
        for scales in (floats(1, 1, 2, 2), floats(1, 2, 2, 2)):
            run_node(xp, "Resize", image(dtype), None, scales, mode="linear")
    for dtype in (np.float32, np.float64, np.uint8, np.int8):
        run_node(xp, "MaxPool", image(dtype), kernel_shape=[2, 2])
    for dtype in (np.float32, np.float64):
        run_node(xp, "AveragePool", image(dtype), kernel_shape=[2, 2])
        run_node(xp, "Conv", image(dtype), image(dtype))
        run_node(xp, "ConvTranspose", image(dtype), noise((2, 1, 2, 2), dtype))
        run_node(xp, "Erf", image(dtype))
    return xp.launches


def compile_for(architecture, kernel):
    """The PTX, and each instance's name in it."""
    program = nvrtc.createProgram(read_source(kernel.file), kernel.file, [], [])
    try:
        for instance in kernel.instances:
            nvrtc.addNameExpression(program, instance)
        try:
            nvrtc.compileProgram(program, [*NVRTC_OPTIONS, *OPTIONS_THAT_CUPY_ADDS, f"-arch={architecture}"])
        finally:
            assert nvrtc.getProgramLog(program).strip("\0 \n") == ""
        assert nvrtc.getCUBIN(program)
        names = {instance: nvrtc.getLoweredName(program, instance) for instance in kernel.instances}
        return nvrtc.getPTX(program).decode(), names
    finally:
        nvrtc.destroyProgram(program)


def declared_parameters(ptx, name):
    declarations = re.search(rf"\.entry {name}\((.*?)\)", ptx, re.DOTALL)[1].split(",")
    parameters = []
    for declaration in declarations:
        letter, bits = re.search(r"\.([usfb])(\d+) ", declaration).groups()
        if length := re.search(r"\[(\d+)\]", declaration):
            parameters.append(("struct", int(length[1])))
        else:
            parameters.append(("float" if letter == "f" else "integer", int(bits) // 8))
    return parameters


def as_parameter(argument):
    if isinstance(argument, EmulatedArray):
        return "integer", 8  # an address
    return {"V": "struct", "f": "float"}.get(argument.dtype.kind, "integer"), argument.itemsize


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_each_instance_compiles_and_takes_its_launchers_arguments(kernel, architecture, launches):
    ptx, names = compile_for(architecture, kernel)

    assert not re.search(r"^\s*(atom|red|bar|shfl)\.|\.shared\b", ptx, re.MULTILINE)
    for instance, name in names.items():
        assert [as_parameter(argument) for argument in launches[instance]] == declared_parameters(ptx, name), instance


def test_every_kernel_in_the_sources_has_a_launcher():
    files = (Path(launchers.__path__[0]).parent / "cuda").glob("*.cu")
    defined = [name for file in files for name in re.findall(r"__global__ void (\w+)", file.read_text("utf-8"))]
    assert sorted(defined) == sorted(kernel.name for kernel in KERNELS)
