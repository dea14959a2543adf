"""Real runtime bugs, each rebuilt as a small model. tests/cases/README.md says where they come from."""

import json
import subprocess

import numpy as np
import pytest
from support import CASES, case, require, steady_cases

from onnx_debugger.runtimes.registry import parse_spec

# The specification does not say what Relu and Min make of NaN, and the arbiter lacks the other operators.
NO_SIDE = {
    *("ov-relu-nan", "ort-min-scalar-nan", "ort-tree-shared-leaf-first", "ort-forest-binary-zipmap"),
    *("ov-nms-iou-boundary", "ort-gqa-window", "ort-split-strings", "ort-nbits-lut-bias"),
}


RUN = """
import json, numpy, onnxruntime
{workaround}
(result,) = session.run(["y"], dict(numpy.load("inputs.npz")))
print(json.dumps([result.tolist(), numpy.load("expected.npz")["y"].tolist()]))
"""


def with_workaround(folder, spec, workaround):
    """Paste the lines into a script, as a user does. Return the whole model's output, and the right one."""
    command = [*parse_spec(spec).interpreter(), "-c", RUN.format(workaround=workaround)]
    return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)


@pytest.mark.parametrize("name", steady_cases())
def test_the_bug_is_one_finding_at_its_culprits(compare, name):
    known = case(name)
    require(known["baseline"], known["candidate"])
    folder = CASES / name
    result = compare(
        folder / "model.onnx", known["candidate"], baseline=known["baseline"], inputs=folder / "inputs.npz"
    )

    (finding,) = result.findings
    culprits = set(known["culprit_nodes"])
    assert set(finding.nodes) <= culprits
    assert 2 * len(finding.nodes) >= len(culprits)
    assert finding.kind in (known["kind"], known.get("also_kind"))
    assert known["needs_context"] in (finding.needs_context, None)
    assert finding.wrong_side == ("unknown" if name in NO_SIDE else known["wrong_side"])
    assert set(finding.optimizers) <= set(known["optimizers"])
    assert bool(finding.optimizers) == bool(known["optimizers"])
    if finding.optimizers:
        np.testing.assert_allclose(*with_workaround(folder, known["candidate"], finding.workaround), 1e-3, 1e-4)
