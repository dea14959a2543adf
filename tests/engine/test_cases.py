"""Real runtime bugs, each rebuilt as a small model. tests/cases/README.md says where they come from."""

import pytest
from support import CASES, case, require, steady_cases

# The specification does not say what Relu makes of NaN, and the arbiter has no trees and no NonMaxSuppression.
NO_SIDE = {"ov-relu-nan", "ort-tree-shared-leaf-first", "ov-nms-iou-boundary"}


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
    assert (finding.kind, finding.needs_context) == (known["kind"], known["needs_context"])
    assert finding.wrong_side == ("unknown" if name in NO_SIDE else known["wrong_side"])
    assert set(finding.optimizers) <= set(known["optimizers"])
    assert bool(finding.optimizers) == bool(known["optimizers"])
