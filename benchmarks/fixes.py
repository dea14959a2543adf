"""Fix each real bug of tests/cases, and hold its run.py against the case's expected values.

    python benchmarks/fixes.py [CASE ...]

It exits 1 unless each case whose wrong side is ONNX Runtime or OpenVINO is cured.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

import onnx_debugger

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from deployed import mismatches, outputs_of_script
from support import CASES, case

ROUNDING, FLOAT16_ROUNDING = 2e-5, 1e-3


def outcome_of(name: str, scratch: Path) -> tuple[bool, list[str], str]:
    """Return whether run.py gives the expected values, the kinds of its remedies, and words on them."""
    known, folder = case(name), CASES / name
    sides = {role: known[role] for role in ("baseline", "candidate")}
    run = onnx_debugger.compare(folder / "model.onnx", inputs=folder / "inputs.npz", out=scratch / "run", **sides).run
    fix = onnx_debugger.fix(run, scratch / "fixed")
    if not fix.cured:
        return False, [], fix.summary
    kinds = [each.kind for each in fix.remedies]
    try:
        outputs = outputs_of_script(fix.folder, fix.spec, np.load(folder / "inputs.npz"))
    except RuntimeError as error:
        return False, kinds, str(error)
    is_half = any(
        each.data_type == onnx.TensorProto.FLOAT16 for each in onnx.load(folder / "model.onnx").graph.initializer
    )
    if wrong := mismatches(outputs, np.load(folder / "expected.npz"), FLOAT16_ROUNDING if is_half else ROUNDING):
        return False, kinds, f"Reported as cured, but {', '.join(wrong)} is not as expected."
    return True, kinds, "; ".join(each.description for each in fix.remedies)


def main() -> None:
    names = sys.argv[1:] or sorted(path.parent.name for path in CASES.glob("*/case.json"))
    names = [name for name in names if case(name)[case(name)["wrong_side"]] != "reference"]
    cured = cheap = 0
    for name in names:
        started = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            is_right, kinds, words = outcome_of(name, Path(scratch))
        cured += is_right
        cheap += is_right and not {"fallback", "release"}.intersection(kinds)
        verdict = "+".join(kinds) if is_right else "NOT CURED"
        print(f"{name:32} {verdict:16} {time.monotonic() - started:5.1f} s  {words}", flush=True)
    print(f"{cured} of {len(names)} cured; {cheap} ({cheap / len(names):.0%}) with no fallback and no other release.")
    sys.exit(cured < len(names))


if __name__ == "__main__":
    main()
