"""Counts the real bugs of tests/cases that `compare` finds with no inputs given, without `--hunt` and with it.

Run `python benchmarks/hunt.py [--seconds 20] [CASE_FOLDER ...]`. A bug is found if a finding names at least half of its
culprits, and blames no side that is right. The hunt is run only where the default samples miss.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import onnx_debugger

CASES = Path(__file__).resolve().parents[1] / "tests" / "cases"


def sample_that_finds(folder: Path, seconds: float | None) -> str | None:
    case = json.loads((folder / "case.json").read_text())
    sides, culprits = {role: case[role] for role in ("baseline", "candidate")}, set(case["culprit_nodes"])
    with tempfile.TemporaryDirectory() as scratch:
        result = onnx_debugger.compare(folder / "model.onnx", hunt=seconds, out=Path(scratch, "run"), **sides)
    found = None
    for finding in result.findings:
        is_named = 2 * len(culprits & set(finding.nodes)) >= len(culprits)
        if is_named and finding.wrong_side in ("unknown", case["wrong_side"]):
            found = found or finding.sample
        else:
            print(f"    {folder.name} has another finding, on {finding.sample}: {finding.nodes} {finding.cause}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=20)
    arguments = parser.parse_args()
    folders = arguments.folders or sorted(path.parent for path in CASES.glob("*/case.json"))
    by_default = by_hunt = 0
    for folder in folders:
        started = time.perf_counter()
        plain = sample_that_finds(folder, None)
        hunted = plain or sample_that_finds(folder, arguments.seconds)
        by_default, by_hunt = by_default + bool(plain), by_hunt + bool(hunted)
        print(f"{folder.name:34}{hunted or 'MISSED':32}{time.perf_counter() - started:5.1f} s", flush=True)
    print(f"Of {len(folders)}: {by_default} found by default, and {by_hunt} with --hunt {arguments.seconds:g}.")


if __name__ == "__main__":
    main()
