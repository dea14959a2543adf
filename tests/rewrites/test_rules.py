"""Each rule changes nothing on a right backend."""

from pathlib import Path

import hypothesis
import hypothesis.strategies as st
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from random_nodes import NODES, Draw
from support import run_in_process

from onnx_debugger.graph.graph import Graph
from onnx_debugger.rewrites.catalog import RULES
from onnx_debugger.rewrites.site import Site
from onnx_debugger.runtimes.worker import exact_pool, exact_resize

EACH_RULE = pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.write.__name__)


def truth(graph, feeds):
    """ONNX Runtime's outputs, except for the operators that it is known to get wrong."""
    node = graph.nodes[0]
    attributes = {each.name: node.attribute(each.name) for each in node.proto.attribute}
    if node.op_type == "Resize" and graph.opsets[""] >= 11:
        if (
            attributes["mode"] != "nearest"
            and attributes.get("coordinate_transformation_mode") != "half_pixel_symmetric"
        ):
            return ReferenceEvaluator(graph.proto).run(None, feeds)
        sizes = feeds["x3"] if "x3" in feeds else graph.weight("x3")
        return [exact_resize.resize(feeds["x0"], graph.weight("x2"), sizes, attributes).astype(np.float32)]
    if node.op_type == "MaxPool" and attributes.get("ceil_mode"):
        return [exact_pool.pool(feeds["x0"], attributes, average=False)]
    return run_in_process(graph.proto, feeds)


def assert_same(ours, theirs):
    if isinstance(theirs, list):
        for each, other in zip(ours, theirs, strict=True):
            assert_same(each, other)
    elif theirs.dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, 2e-3 if theirs.itemsize == 2 else 1e-4, 3e-5, strict=True)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def check(rule, examples):
    """Hypothesis fails the test if the rule hardly ever applies."""
    generators = NODES[rule.write.__name__]

    @hypothesis.settings(max_examples=examples, derandomize=True, deadline=None, database=None, phases=["generate"])
    @hypothesis.given(st.integers(0, 2**32))
    def changes_nothing(seed):
        generate, opsets = generators[seed % len(generators)]
        model, feeds = generate(Draw(seed, opsets))
        graph = Graph(Path("model.onnx"), model, {}, needs_repair=False)
        rewrite = rule.applied(Site(graph, ()), graph.nodes)
        hypothesis.assume(rewrite)
        hypothesis.note(onnx.printer.to_text(model))
        onnx.shape_inference.infer_shapes(rewrite.graph.proto, check_type=True, strict_mode=True)
        assert_same(run_in_process(rewrite.graph.proto, feeds), truth(graph, feeds))

    changes_nothing()


@EACH_RULE
def test_it_changes_nothing(rule):
    check(rule, 8)


@pytest.mark.slow
@EACH_RULE
def test_it_changes_nothing_on_many_nodes(rule):
    check(rule, 150)
