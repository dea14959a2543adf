"""The model that a provider must run before it counts as started."""

from pathlib import Path

_PROBE = """
    <ir_version: 6, opset_import: ["" : 11]>
    probe (float[1,1,4,4] x) => (float[1,1,3,3] y) <float[1,1,2,2] w = {1, 2, 3, 4}> { y = Conv(x, w) }
"""


def write_probe(path: Path) -> None:
    from onnx.parser import parse_model

    path.write_bytes(parse_model(_PROBE).SerializeToString())
