"""Run a model on ONNX Runtime's CPU provider, after a defect has been written into its graph."""

from typing import Any

import onnx
import onnx.parser
import onnxruntime


class CpuModel:
    def __init__(self, model: onnx.ModelProto, base_dir: str | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if base_dir:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", base_dir)
        self._session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def run(self, inputs: list[Any]) -> list[Any]:
        names = [value.name for value in self._session.get_inputs()]
        return list(self._session.run(None, dict(zip(names, inputs, strict=True))))


def spoil(model: onnx.ModelProto, node: onnx.NodeProto, steps: str) -> None:
    """Pass the node's first output through `steps`: nodes in ONNX's text form that make `wrong` out of `right`."""
    output = node.output[0]
    node.output[0] = f"{output}/right"
    graph, position = next(
        (graph, index) for graph in graphs_in(model.graph) for index, each in enumerate(graph.node) if each is node
    )
    for offset, step in enumerate(onnx.parser.parse_graph(f"steps () => () {{ {steps} }}").node, start=1):
        for names in (step.input, step.output):
            names[:] = [output if name == "wrong" else f"{output}/{name}" for name in names]
        graph.node.insert(position + offset, step)


def graphs_in(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    """Return the graph, and its bodies at any depth."""
    bodies = (each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    return [graph, *(inner for body in bodies for inner in graphs_in(body))]


def nodes_of(model: onnx.ModelProto, op_type: str) -> list[onnx.NodeProto]:
    return [node for node in model.graph.node if node.op_type == op_type]


def transposes_of_rank_5(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in nodes_of(model, "Transpose") if any(len(each.ints) == 5 for each in node.attribute)]


def label(defect: str) -> str:
    return f"SIMULATED on the CPU: {defect}"
