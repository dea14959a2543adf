"""`compare` names the model's own defects, and runs a model again for that only if it gives cause."""

import pytest
from support import save

from onnx_debugger.graph.load import load_graph
from onnx_debugger.inspection.defects import looks_frozen


@pytest.mark.parametrize(
    ("shape", "nodes", "is_frozen"),
    [
        ("n,3,16", "<int64[2] t = {1, -1}> { y = Reshape(x, t) }", True),
        ("n,3,h,w", "<int64[2] t = {-1, 48}> { y = Reshape(x, t) }", True),
        ("1,3,h,w", "<float[4] s = {1, 1, 2, 2}> { y = Resize(x, , s) }", True),
        ("n,3", "<float[3] c = {1, 2, 3}, int64[2] t = {1, 3}> { e = Expand(c, t) y = Concat<axis = 1>(x, e) }", True),
        ("n,3,16", "<int64[2] t = {-1, 48}> { y = Reshape(x, t) }", False),
        ("2,3,16", "<int64[2] t = {2, 48}> { y = Reshape(x, t) }", False),
        ("n,3,8,8", "<float[4] s = {1, 1, 2, 2}> { y = Resize(x, , s) }", False),
        ("n,m", "<int64[2] t = {1, 2}> { s = Shape(x) y = Reshape(s, t) }", False),
    ],
)
def test_only_a_size_that_cannot_follow_the_inputs_looks_frozen(tmp_path, shape, nodes, is_frozen):
    assert looks_frozen(load_graph(save(tmp_path, f"m (float[{shape}] x) => (y) {nodes}"))) == is_frozen
