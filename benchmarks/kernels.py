"""Times Resize and Transpose on an NVIDIA GPU, as a share of a device-to-device copy's bandwidth.

Run `python benchmarks/kernels.py`. With no GPU it exits 2. `--device emulated` runs the same code on small shapes, and
prints no figure, since the emulation's timings say nothing about a GPU.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    import source_tree

    source_tree.make_importable()

from onnx_debugger.kernels.devices import Device, Tensor, open_device
from onnx_debugger.kernels.operators import find_operator

OPSET = 19
CALLS_PER_SAMPLE = 10
SAMPLES = 7
EMULATED = "emulated"
LONGEST_EMULATED_AXIS = 4


class Case(NamedTuple):
    label: str
    op_type: str
    shape: tuple[int, ...]
    dtype: str
    attributes: dict[str, Any]

    def small(self) -> "Case":
        return self._replace(shape=tuple(min(length, LONGEST_EMULATED_AXIS) for length in self.shape))


# Each moves hundreds of megabytes, so that neither the GPU's cache nor the launch overhead sets the time.
CASES = [
    Case("nearest x2", "Resize", (8, 64, 256, 256), "float32", {"mode": "nearest", "scales": [1, 1, 2, 2]}),
    Case("linear x2", "Resize", (8, 64, 256, 256), "float32", {"mode": "linear", "scales": [1, 1, 2, 2]}),
    Case("linear x2", "Resize", (32, 64, 256, 256), "uint8", {"mode": "linear", "scales": [1, 1, 2, 2]}),
    Case("linear x0.5", "Resize", (8, 64, 512, 512), "float32", {"mode": "linear", "scales": [1, 1, 0.5, 0.5]}),
    Case("cubic x2", "Resize", (8, 64, 256, 256), "float32", {"mode": "cubic", "scales": [1, 1, 2, 2]}),
    Case("trilinear x4", "Resize", (1, 8, 20, 128, 128), "float32", {"mode": "linear", "scales": [1, 1, 4, 4, 4]}),
    Case("matrix", "Transpose", (8192, 8192), "float32", {"perm": [1, 0]}),
    Case("channels last", "Transpose", (16, 64, 256, 256), "float32", {"perm": [0, 2, 3, 1]}),
    Case("attention heads", "Transpose", (64, 2048, 16, 64), "float16", {"perm": [0, 2, 1, 3]}),
    Case("5-D, long axis", "Transpose", (2, 9, 10, 4, 70_001), "float32", {"perm": [0, 3, 4, 1, 2]}),
]


def seconds_per_call(xp: Device, call: Callable[[], object]) -> float:
    def sample() -> float:
        start = time.perf_counter()
        for _ in range(CALLS_PER_SAMPLE):
            call()
        xp.zeros(1).get()  # waits for all that was launched before it
        return (time.perf_counter() - start) / CALLS_PER_SAMPLE

    sample()  # compiles, and fills the memory pool
    return statistics.median(sample() for _ in range(SAMPLES))


def model_bytes(case: Case) -> bytes:
    attributes = dict(case.attributes)
    scales = attributes.pop("scales", None)
    weights = [numpy_helper.from_array(np.array(scales, np.float32), "scales")] if scales else []
    node = helper.make_node(case.op_type, ["x", "", "scales"] if scales else ["x"], ["y"], **attributes)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(case.dtype))
    x, y = helper.make_tensor_value_info("x", element, case.shape), helper.make_tensor_value_info("y", element, None)
    graph = helper.make_graph([node], case.label, [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9).SerializeToString()


def onnx_runtime_call(case: Case, x: Tensor, y: Tensor, gpu: int) -> Callable[[], object]:
    """Runs the case from `x` into `y` on ONNX Runtime's CUDA provider. Raises if the CPU would take the node."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    provider = "CUDAExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        raise RuntimeError("this build has no CUDA provider")
    onnxruntime.preload_dlls()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    session = onnxruntime.InferenceSession(model_bytes(case), options, providers=[(provider, {"device_id": gpu})])
    if provider not in session.get_providers():
        raise RuntimeError("its CUDA provider did not start")
    binding = session.io_binding()
    binding.bind_input("x", "cuda", gpu, x.dtype.type, x.shape, x.data.ptr)
    binding.bind_output("y", "cuda", gpu, y.dtype.type, y.shape, y.data.ptr)
    return lambda: session.run_with_iobinding(binding)


def measure(xp: Device, case: Case, device: str) -> list[str]:
    """One row of the table. A share counts the bytes of the input and the output once each."""
    x = xp.asarray(np.random.default_rng(0).integers(0, 256, case.shape, np.uint8)).astype(case.dtype)
    compute = find_operator(case.op_type, OPSET).bind(xp, case.attributes, input_count=1, output_count=1)
    (y,) = compute([x])
    source = xp.zeros((x.nbytes + y.nbytes) // 2, dtype="uint8")  # its copy moves as many bytes as the node
    copy_seconds = seconds_per_call(xp, source.copy)

    def share(call: Callable[[], object]) -> str:
        return f"{copy_seconds / seconds_per_call(xp, call):.0%}"

    ours = share(lambda: compute([x]))
    cupy = share(lambda: x.transpose(case.attributes["perm"]).copy()) if case.op_type == "Transpose" else "-"
    bandwidth, onnx_runtime = f"{2 * source.nbytes / copy_seconds / 1e9:.0f} GB/s", "-"
    if device == EMULATED:
        bandwidth, ours, cupy = ("-" if figure == "-" else "ran" for figure in (bandwidth, ours, cupy))
    else:
        try:
            onnx_runtime = share(onnx_runtime_call(case, x, y, int(device)))
        except Exception as error:
            print(f"ONNX Runtime did not run {case.label}: {error}", file=sys.stderr)
    return [f"{case.op_type}, {case.label}", f"{case.dtype} {case.shape}", bandwidth, ours, cupy, onnx_runtime]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="0", help=f"the GPU's number, or `{EMULATED}`")
    device = parser.parse_args().device
    try:
        xp = open_device(device)
    except RuntimeError as error:
        cause = (
            f"This benchmark needs an NVIDIA GPU: {error.__cause__}. To run it with no figures, add --device emulated."
        )
        print(cause if error.__cause__ and device != EMULATED else error, file=sys.stderr)
        return 2
    print(f"{xp.description}\n\n| Case | Input | Copy | Ours | CuPy | ONNX Runtime |\n|{' --- |' * 6}")
    with xp.activate():
        for case in CASES:
            print(f"| {' | '.join(measure(xp, case.small() if device == EMULATED else case, device))} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
