"""Write the run and the bundle of today's formats: `python tests/bundle/make_fixtures.py`.

Fixtures of a released format are never written again: they prove that later releases still read it.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from onnx_debugger import compare, write_bundle
from onnx_debugger.bundle import archive
from onnx_debugger.runs import store

FIXTURES = Path(__file__).parent / "fixtures"
# A real bug: ONNX Runtime reads the pixel next door.
MODEL = """
    <ir_version: 8, opset_import: ["" : 18]>
    upsampler (float[2,26] x) => (float[2,64] y) <int64[2] size = {2, 64}> {
        [negate] negated = Neg(x)
        [upsample] y = Resize<mode = "nearest", nearest_mode = "floor",
            coordinate_transformation_mode = "asymmetric">(negated, , , size)
    }
"""

if __name__ == "__main__":
    run = FIXTURES / f"run-{store.FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(MODEL), model := Path(folder, "upsampler.onnx"))
        inputs = {"x": np.arange(52, dtype=np.float32).reshape(2, 26)}
        compare(model, baseline="reference", candidate="ort-cpu", inputs=inputs, out=run)
    write_bundle(run, FIXTURES / f"bundle-{archive.FORMAT_VERSION}.zip")
