"""A `python` backend with one simulated fault, at the node named `bad`. The variable FAULT chooses it.

`scale=K` multiplies the node's output, `small=K` zeroes its elements under K, and `op=NAME` runs another operator.
"""

import os

from onnx_debugger.sample_models.simulated.cpu import CpuModel, label, spoil

AMOUNT = "given = Constant<value = float {%s}>() amount = CastLike(given, right) "
STEPS = {
    "scale": "wrong = Mul(right, amount)",
    "small": "size = Abs(right) low = Less(size, amount) zero = Sub(amount, amount) wrong = Where(low, zero, right)",
}


def describe():
    return label("a fault at the node 'bad'")


def prepare(model):
    fault, _, amount = os.environ["FAULT"].partition("=")
    for node in [node for node in model.graph.node if node.name == "bad"]:
        if fault == "op":
            node.op_type = amount
        else:
            spoil(model, node, AMOUNT % amount + STEPS[fault])
    return CpuModel(model)
