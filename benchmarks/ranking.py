"""Holds the ranking of DINOv2's int8 copy against the exhaustive experiment, beside ONNX Runtime's `qdq_loss_debug`.

Run `python benchmarks/ranking.py MODELS`, on the folder that get_more_models.py wrote.
The experiment uses nothing of the debugger. It quantises each tensor alone, in one session with an If on each.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from measuring import DEBUGGER, measure
from onnx import helper
from onnxruntime.quantization import CalibrationDataReader, qdq_loss_debug

TOP, COSTLIEST = 5, 8
Arrays = dict[str, np.ndarray]


def switchable(original: onnx.ModelProto, copy: onnx.ModelProto) -> list[str]:
    """Put each of the copy's quantised tensors behind a switch, and return their names in the original."""
    graph, floats = copy.graph, {each.name: each for each in original.graph.initializer}
    quantisers = {node.output[0]: node for node in graph.node if node.op_type == "QuantizeLinear"}
    nodes, names = [], []

    def branch(*steps: onnx.NodeProto) -> onnx.GraphProto:
        steps[-1].output[0] = result = f"branch {len(names)} {len(steps)} {steps[-1].op_type}"
        return helper.make_graph(
            steps, "branch", [], [helper.make_tensor_value_info(result, onnx.TensorProto.FLOAT, None)]
        )

    for node in (node for node in graph.node if node.op_type != "QuantizeLinear"):
        if node.op_type != "DequantizeLinear":
            nodes.append(node)
            continue
        quantiser, result, switch = quantisers.get(node.input[0]), node.output[0], f"switch {len(names)}"
        name = exact = quantiser.input[0] if quantiser else node.input[0].removesuffix("_quantized")
        if not quantiser:
            graph.initializer.append(floats[name])
            graph.initializer[-1].name = exact = f"exact {len(names)}"
        on, off = branch(*filter(None, (quantiser, node))), branch(helper.make_node("Identity", [exact], [""]))
        nodes.append(helper.make_node("If", [switch], [result], then_branch=on, else_branch=off))
        graph.input.append(helper.make_tensor_value_info(switch, onnx.TensorProto.BOOL, []))
        names.append(name.removesuffix("_QuantizeLinear_Input"))
    graph.CopyFrom(helper.make_graph(nodes, "switchable", graph.input, graph.output, graph.initializer))
    return names


def exhaustive(original: Path, copy: Path, inputs: Arrays) -> dict[str, float]:
    names = switchable(onnx.load(original), model := onnx.load(copy))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def run(on: int) -> np.ndarray:
        return session.run(None, {**inputs, **{f"switch {at}": np.array(at == on) for at in range(len(names))}})[0]

    right = run(-1)
    return {name: float(np.linalg.norm(run(at) - right) / np.linalg.norm(right)) for at, name in enumerate(names)}


def by_local_noise(original: Path, copy: Path, inputs: Arrays) -> list[str]:
    """Return the tensors and weights as `qdq_loss_debug` ranks them: by the signal to noise of their own quantiser."""

    class Reader(CalibrationDataReader):
        def __init__(self) -> None:
            self._rest = iter([inputs])

        def get_next(self) -> Arrays | None:
            return next(self._rest, None)

    with tempfile.TemporaryDirectory() as scratch:
        activations = []
        for path in (copy, original):
            qdq_loss_debug.modify_model_output_intermediate_tensors(path, exposed := Path(scratch, path.name))
            activations.append(qdq_loss_debug.collect_activations(str(exposed), Reader()))
    matched = qdq_loss_debug.create_activation_matching(*activations)
    ratios = {name: each["qdq_err"] for name, each in qdq_loss_debug.compute_activation_error(matched).items()}
    weights = qdq_loss_debug.create_weight_matching(str(original), str(copy))
    # It raises on a scalar.
    ratios |= qdq_loss_debug.compute_weight_error({name: each for name, each in weights.items() if each["float"].ndim})
    return sorted(ratios, key=ratios.__getitem__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=lambda text: Path(text).resolve())
    models = parser.parse_args().models
    original, copy, path = models / "dinov2_op18.onnx", models / "dinov2_qdq.onnx", models / "dinov2_op18.inputs.npz"
    inputs, started = dict(np.load(path)), time.perf_counter()
    costs = exhaustive(original, copy, inputs)
    seconds, costliest = time.perf_counter() - started, sorted(costs, key=lambda name: -costs[name])[:COSTLIEST]
    print(f"Exhaustive, {len(costs)} tensors: {seconds:.1f} s", {name: round(costs[name], 3) for name in costliest})

    def show(tool: str, ranked: list[str], own_seconds: float) -> None:
        hits = len(set(ranked[:TOP]) & set(costliest))
        print(
            f"{tool}: {own_seconds:.1f} s ({own_seconds / seconds:.2f} of that), {hits} of its top {TOP} among those",
            ranked[:TOP],
        )

    ours = measure(*DEBUGGER, "compare", original, copy, "--inputs", path, "--json", expect=1)
    show("compare", [each["tensor"] for each in json.loads(ours.output)["findings"][-1]["ranking"]], ours.seconds)
    started = time.perf_counter()
    show("qdq_loss_debug", by_local_noise(original, copy, inputs), time.perf_counter() - started)


if __name__ == "__main__":
    main()
