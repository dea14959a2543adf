"""The model that a provider must run before it counts as started. `prove` in `worker/ort.py` runs it."""

from pathlib import Path

# On CUDA, Conv needs cuDNN, MatMul needs cuBLAS, and the other two need ONNX Runtime's own kernels for this very GPU.
# No node reads another, so that none is fused into a library's call.
_PROBE = """
    <ir_version: 6, opset_import: ["" : 11]>
    probe (float[1,1,2,2] probe)
    => (float[1,1,1,1] conv, float[1,1,2,2] product, float[1,1,2,2] rectified, float[1,1,2,2] doubled)
    <float[1,1,2,2] kernel = {1, 2, 3, 4}, float[2,2] matrix = {1, 2, 3, 4}> {
        conv = Conv(probe, kernel)
        product = MatMul(probe, matrix)
        rectified = Relu(probe)
        doubled = Add(probe, probe)
    }
"""


def write_probe(path: Path) -> None:
    from onnx.parser import parse_model

    path.write_bytes(parse_model(_PROBE).SerializeToString())
