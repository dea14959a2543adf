"""Compares a candidate with `ort-cpu` on random healthy graphs, and prints every answer that is not agreement.

Run `python benchmarks/false_alarms.py CANDIDATE [--seeds 500]`. A finding's wrong side is settled in float64.
"""

import argparse
import collections
import functools
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx

import onnx_debugger

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from random_graphs import make


def verdict_of(candidate: str, seed: int) -> str:
    model, inputs = make(seed)
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, path := Path(scratch, "model.onnx"))
        result = onnx_debugger.compare(path, inputs=inputs, candidate=candidate, out=Path(scratch, "run"))
    if result.verdict != "agree":
        findings = (f"{each.cause} {each.nodes} {each.difference or ''}" for each in result.findings)
        print(f"{seed}, {inputs['x'].dtype}: {result.summary}", *findings, sep="\n    ", flush=True)
    return result.verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("candidate")
    parser.add_argument("--seeds", type=int, default=500)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    with ProcessPoolExecutor() as pool:
        print(dict(collections.Counter(pool.map(functools.partial(verdict_of, arguments.candidate), seeds))))


if __name__ == "__main__":
    main()
