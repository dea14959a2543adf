"""Measures how `compare` grows with the batch and with the number of nodes, and what a 2.3 GB model takes.

Run `python benchmarks/scale.py MODELS`, on the folder that get_models.py wrote. It needs 12 GB of temporary space.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measuring import DEBUGGER, Cost, measure
from onnx import helper

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import planted
from support import chain

WIDTH, LAYERS = 4096, 35


def write_large_model(folder: Path) -> Path:
    rng, nodes, weights = np.random.default_rng(0), [], []
    with (folder / "large.weights").open("wb") as file:
        for layer in range(LAYERS):
            weight = onnx.TensorProto(name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=(WIDTH, WIDTH))
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": "large.weights", "offset": file.tell(), "length": 4 * WIDTH**2}.items():
                weight.external_data.add(key=key, value=str(value))
            file.write((rng.standard_normal((WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)).data)
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"t{layer}", weight.name], [f"p{layer}"], f"product{layer}"))
            nodes.append(helper.make_node("Tanh", [f"p{layer}"], [f"t{layer + 1}"], f"tanh{layer}"))
    first, last = (
        helper.make_tensor_value_info(f"t{n}", onnx.TensorProto.FLOAT, ["batch", WIDTH]) for n in (0, LAYERS)
    )
    graph = helper.make_graph(nodes, "large", [first], [last], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    (folder / "large.onnx").write_bytes(model.SerializeToString())
    return folder / "large.onnx"


def report(label: str, cost: Cost) -> Cost:
    print(f"{label:46} {cost.seconds:6.1f} s {cost.megabytes:6.0f} MB", flush=True)
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=lambda text: Path(text).resolve())
    resnet = parser.parse_args().models / "resnet50.onnx"
    healthy = (*DEBUGGER, "compare", "--candidate", "ort-cpu:opt=all")
    for batch in (3, 30, 32):
        report(f"ResNet-50, batch {batch}", measure(*healthy, resnet, "--dim", f"batch={batch}"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for length in (2000, 20000):
            onnx.save(chain(length), folder / "chain.onnx")
            report(f"A chain of {length} nodes", measure(*healthy, folder / "chain.onnx"))
        large = write_large_model(folder)
        report("2.3 GB, inspect", measure(*DEBUGGER, "inspect", large))
        report("2.3 GB, compare", measure(*healthy, large))
        faulty = (*DEBUGGER, "compare", large, "--candidate", planted.SPEC, "--json", "--out", folder / "run")
        cost = measure(*faulty, expect=1, env=planted.environment({"product20": "scale"}))
        report(f"2.3 GB, compare names {[each['nodes'] for each in json.loads(cost.output)['findings']]}", cost)
        bundle = (*DEBUGGER, "bundle", folder / "run", "--output", folder / "bug.zip")
        report("2.3 GB, bundle", measure(*bundle, env=planted.environment({"product20": "scale"})))


if __name__ == "__main__":
    main()
