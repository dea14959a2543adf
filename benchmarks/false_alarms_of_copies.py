"""Compares random healthy graphs with their converted and renamed copies, and prints each that is called broken.

Run `python benchmarks/false_alarms_of_copies.py [CONVERSION ...] [--seeds 60]`.
A `precision` finding is no false alarm: many of these graphs are badly conditioned on purpose.
"""

import argparse
import collections
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

import onnx_debugger

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from conversions import halved, optimised, quantised, renamed
from random_graphs import make

CONVERSIONS = {
    "optimised": lambda model, inputs: optimised(model),
    "float16": lambda model, inputs: halved(model),
    "optimised-float16": lambda model, inputs: halved(optimised(model, "BASIC")),
    "qdq": quantised,
    "qoperator": lambda model, inputs: quantised(model, inputs, "QOperator"),
    "dynamic": lambda model, inputs: quantised(model),
}


def outcome_of(conversion: str, seed: int) -> str:
    model, inputs = make(seed)
    if inputs["x"].dtype != np.float32:
        return "float16 already"
    try:
        copy = renamed(CONVERSIONS[conversion](model, inputs))
    except Exception:  # Each converter has its own errors.
        return "not converted"
    with tempfile.TemporaryDirectory() as scratch:
        paths = Path(scratch, "original.onnx"), Path(scratch, "copy.onnx")
        for each, path in zip((model, copy), paths, strict=True):
            onnx.save(each, path)
        result = onnx_debugger.compare(*paths, inputs=inputs, out=Path(scratch, "run"))
    if broken := [each for each in result.findings if each.kind != "precision"]:
        print(f"{conversion} {seed}:", *(f"{each.nodes} {each.cause}" for each in broken), sep="\n    ", flush=True)
        return "broken"
    return "precision" if result.findings else result.verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conversions", nargs="*", metavar="CONVERSION", help=", ".join(CONVERSIONS))
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for conversion in arguments.conversions or CONVERSIONS:
        seeds = range(arguments.first, arguments.first + arguments.seeds)
        print(conversion, dict(collections.Counter(outcome_of(conversion, seed) for seed in seeds)), flush=True)


if __name__ == "__main__":
    main()
