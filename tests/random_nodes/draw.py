"""Draw values, and make a model of one node from them."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

F, I64 = np.float32, np.int64
ODD = [np.nan, np.inf, -np.inf, 0, 0.5, -0.5, 1.5, 2.5, -2.5, 100, -100]


@dataclass
class Fixed:
    """An input that is a weight."""

    value: np.ndarray


@dataclass
class Static:
    """An input whose sizes are never dynamic."""

    value: np.ndarray


class Draw:
    def __init__(self, seed, opsets):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick(*opsets)
        self.is_dynamic = self.opset >= 9 and self.flip()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flip(self):
        return self.pick(0, 1)

    def ints(self, low, high, count=None):
        return self.rng.integers(low, high + 1, count).tolist()

    def shape(self, low=1, high=4, least=1):
        return self.ints(least, 5, self.ints(low, high))

    def axis(self, rank):
        return self.ints(-rank * (self.opset >= 11), rank - 1)

    def floats(self, shape, odd=(), dtype=F):
        values = np.array(self.rng.standard_normal(shape) * 2)
        if len(odd):
            values = np.where(self.rng.random(shape) < 0.3, self.rng.choice(odd, shape), values)
        return values.astype(dtype)

    def whole(self, shape, dtype, low=None, high=None):
        limits = np.iinfo(dtype)
        low, high = limits.min if low is None else low, limits.max if high is None else high
        return np.array(self.rng.integers(low, high, shape, dtype, endpoint=True))

    def maybe(self, value, dtype=None):
        """Give it as a weight, or as an input of a known size."""
        return self.pick(Fixed, Static)(np.asarray(value, dtype))

    def since(self, opset, **attributes):
        return attributes if self.opset >= opset else {}

    def node(self, op_type, *inputs, outputs=1, domain="", **attributes):
        """Return a model and its feeds. An output given as False is left out."""
        names = [f"x{at}" if each is not None else "" for at, each in enumerate(inputs)]
        while not names[-1]:
            names.pop()
        results = [
            f"y{at}" if is_kept else ""
            for at, is_kept in enumerate([1] * outputs if isinstance(outputs, int) else outputs)
        ]
        graph = helper.make_graph(
            [helper.make_node(op_type, names, results, "n", domain=domain, **attributes)], "g", [], []
        )
        feeds = {}
        for name, each in zip(names, inputs, strict=False):
            if isinstance(each, Fixed):
                graph.initializer.append(numpy_helper.from_array(np.asarray(each.value), name))
            elif name:
                value = feeds[name] = np.asarray(each.value if isinstance(each, Static) else each)
                is_open = self.is_dynamic and not isinstance(each, Static)
                shape = [f"{name}_{axis}" if is_open else size for axis, size in enumerate(value.shape)]
                graph.input.append(
                    helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)
                )
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in results if name)
        opsets = [helper.make_opsetid("", self.opset), *[helper.make_opsetid(domain, 1)] * bool(domain)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


NODES = {}
"""For the name of each rule's function, its generators, each with the opsets that it suits."""


def node_for(rules, opsets=(9, 11, 13, 18, 22)):
    def register(function):
        for name in rules.split():
            NODES.setdefault(name, []).append((function, opsets))
        return function

    return register


NEW = (11, 13, 18, 22)
