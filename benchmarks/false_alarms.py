"""Compares a candidate with `ort-cpu` on random healthy graphs, and prints every answer that is not agreement.

Run `python benchmarks/false_alarms.py CANDIDATE [--seeds 500] [--inside if|loop]`.
A finding's wrong side is settled in float64.
"""

import argparse
import collections
import functools
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx
from onnx import helper

import onnx_debugger
from onnx_debugger.comparison.nesting import inside_an_if

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from random_graphs import make

INT64, BOOL = onnx.TensorProto.INT64, onnx.TensorProto.BOOL


def inside_a_loop(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make the graph the body of a Loop of three iterations, and its outputs scan outputs."""
    graph, value = model.graph, helper.make_tensor_value_info
    counter, going, going_on = value("i", INT64, []), value("going", BOOL, []), value("going_on", BOOL, [])
    nodes = [*graph.node, helper.make_node("Identity", ["going"], ["going_on"])]
    body = helper.make_graph(nodes, "body", [counter, going], [going_on, *graph.output])
    outputs = [value(f"all_{each.name}", each.type.tensor_type.elem_type, None) for each in graph.output]
    loop = helper.make_node("Loop", ["trips", "go"], [each.name for each in outputs], body=body)
    weights = [*graph.initializer, helper.make_tensor("trips", INT64, [], [3]), helper.make_tensor("go", BOOL, [], [1])]
    graph.CopyFrom(helper.make_graph([loop], "looped", graph.input, outputs, weights))
    return model


BODIES = {"if": inside_an_if, "loop": inside_a_loop}


def verdict_of(candidate: str, inside: str | None, seed: int) -> str:
    model, inputs = make(seed)
    model = BODIES[inside](model) if inside else model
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
    parser.add_argument("--inside", choices=BODIES, help="make each graph a body")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.seeds)
    with ProcessPoolExecutor() as pool:
        print(
            dict(
                collections.Counter(
                    pool.map(functools.partial(verdict_of, arguments.candidate, arguments.inside), seeds)
                )
            )
        )


if __name__ == "__main__":
    main()
