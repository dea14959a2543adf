from pathlib import Path

import onnx
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

from onnx_debugger.graph.graph import Graph
from onnx_debugger.ui import drawing


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.data(), st.integers(1, 25), st.integers(1, 12))
def test_a_neighbourhood_is_a_closed_graph_around_its_centre(data, count, size):
    tensors, nodes = ["x"], []
    for number in range(count):
        inputs = data.draw(st.lists(st.sampled_from(tensors), max_size=3))
        nodes.append(helper.make_node("Sum" if inputs else "Constant", inputs, [f"t{number}"], f"n{number}"))
        tensors.append(f"t{number}")
    ends = [[onnx.ValueInfoProto(name=name)] for name in ("x", tensors[-1])]
    whole = Graph(Path(), helper.make_model(helper.make_graph(nodes, "g", *ends)), {}, needs_repair=False)
    centre = data.draw(st.sampled_from(whole.nodes))

    part = drawing.neighbourhood(whole, centre, size)
    graph = drawing.model_of(whole, part).graph

    assert centre in part and len(part) <= size
    assert len(part) == size or all(part.issuperset(drawing.neighbours(whole, node)) for node in part)
    known = {value.name for value in graph.input}
    for node in graph.node:
        assert known.issuperset(node.input) and known.isdisjoint(node.output)
        known.update(node.output)
    assert known.issuperset(node.outputs[0] for node in part)
