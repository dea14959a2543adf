"""Compares `reference` with `ort-cpu` on ONNX's own node tests, whose expected values say who is right.

Run `python benchmarks/conformance.py [PART_OF_A_NAME ...]`.
It exits 1 if the debugger fails, or blames a side that gives the expected values.
"""

import collections
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx_debugger

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from node_tests import node_tests, outcome_of


def _outcome(name: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if (outcome := outcome_of(node_tests()[name], Path(scratch))) == "diverges":
                print(f"{name}: {onnx_debugger.open_run(Path(scratch, 'run')).result.findings[0].cause}", flush=True)
            return outcome
        except Exception as error:
            print(f"{name}: {type(error).__name__}: {str(error)[:300]}", flush=True)
            return "wrong"


def main() -> int:
    names = [name for name in node_tests() if any(part in name for part in sys.argv[1:] or [""])]
    with ProcessPoolExecutor() as pool:
        counts = collections.Counter(pool.map(_outcome, names))
    print(dict(counts))
    return int("wrong" in counts)


if __name__ == "__main__":
    sys.exit(main())
