"""Seeded healthy graphs in float32 and float16, well and badly conditioned, to look for false alarms."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Builder:
    """Every tensor in `pool` has the shape rows x width."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.dtype = np.dtype(np.float16 if seed % 3 == 2 else np.float32)
        self.to = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.shape = (int(rng.choice([2, 4, 8])), int(rng.choice([16, 36, 64, 1024])))
        self.nodes, self.weights, self.pool, self.extra = [], [], ["x"], []

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}" + "i" * each for each in range(outputs)]
        inputs = [each if isinstance(each, str) else self.weight(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, inputs, names, f"{kind}{len(self.nodes)}", **attributes))
        return names[0] if outputs == 1 else names

    def weight(self, value):
        value = np.asarray(value)
        value = value.astype(self.dtype) if value.dtype.kind == "f" else value
        self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape, scale=1.0):
        return self.rng.standard_normal(shape) * scale

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def block(self):
        op, pick, normal, (rows, width) = self.op, self.pick, self.normal, self.shape
        x, y = pick(*self.pool[-2:]), pick(*self.pool)
        big = 100.0 if self.dtype == np.float16 else pick(1e2, 1e4)
        inner, side = (8 if width > 64 else pick(8, 4096)), int(width**0.5)
        ones, zeros = np.ones(width), np.zeros(width)

        def by_hand_norm(x):
            centred = op("Sub", x, op("ReduceMean", x, [-1]))
            spread = op("Sqrt", op("Add", op("ReduceMean", op("Pow", centred, 2.0), [-1]), 1e-5))
            return op("Add", op("Mul", op("Div", centred, spread), 1 + normal(width, scale=0.1)), normal(width))

        def conv(x):
            picture = op(
                "Conv", op("Reshape", x, [1, rows, side, side]), normal(rows, rows, 3, 3, scale=0.2), pads=[1] * 4
            )
            normed = op(
                "BatchNormalization", picture, normal(rows), normal(rows), normal(rows), normal(rows) ** 2 + 1e-3
            )
            return op("Reshape", op("Relu", normed), [rows, width])

        def picked(x):
            tied = pick(x, op("Relu", x), op("Tanh", op("Mul", x, 20.0)))
            self.extra += op("TopK", tied, [3], outputs=2) if pick(0, 1) else [op("ArgMax", tied, axis=1)]
            return tied

        return pick(
            lambda: op(
                pick("Relu", "Tanh", "Sigmoid", "Erf", "Softplus", "Sin", "Elu", "HardSwish", "Gelu", "Mish"), x
            ),
            lambda: op(pick("Add", "Sub", "Mul", "Max"), x, y),
            lambda: op("Sub", op("Add", x, big), big),
            lambda: op("Sub", op("Mul", op("Add", x, y), 3.3), op("Mul", x, 3.3)),
            lambda: op(pick("Softmax", "LogSoftmax"), op("Mul", x, pick(1.0, 30.0, big))),
            lambda: op(pick("Log", "Sqrt", "Reciprocal"), op("Add", op("Abs", x), pick(1e-3, 1e-4))),
            lambda: op("Tanh", op("Div", y, op("Add", op("Abs", x), 1e-3))),
            lambda: op(pick("Floor", "Round", "Ceil", "Sign"), op("Div", op("Mul", x, 7.0), pick(0.7, 3.0, 7.0))),
            lambda: op("Cast", op("Cast", op("Mul", op("Tanh", x), 10.0), to=TensorProto.INT32), to=self.to),
            lambda: op("Where", op("Greater", x, op("ReduceMean", x, [-1])), x, y),
            lambda: op("LayerNormalization", op("Add", x, pick(0.0, big)), ones, zeros),
            lambda: op("LayerNormalization", op("Expand", op("ReduceMax", x, [-1]), [rows, width]), ones, zeros),
            lambda: op("Sub", x, op(pick("ReduceMean", "ReduceSum", "ReduceL2", "ReduceLogSumExp"), y, [0, 1])),
            lambda: op("Div", op("CumSum", x, np.int64(1)), float(width)),
            lambda: op(
                "MatMul",
                op("MatMul", x, normal(width, inner, scale=width**-0.5)),
                normal(inner, width, scale=inner**-0.5),
            ),
            lambda: op("MatMul", op("Softmax", op("Div", op("MatMul", x, op("Transpose", y)), width**0.5)), y),
            lambda: op("Mul", op("Mul", x, 0.5), op("Add", op("Erf", op("Div", x, 2**0.5)), 1.0)),
            lambda: op("Mul", x, op("Sigmoid", x)),
            lambda: by_hand_norm(x),
            lambda: conv(x),
            lambda: picked(x),
        )()


def make(seed):
    """Return a model of 5 to 30 nodes, and its inputs."""
    built = Builder(seed)
    size = built.rng.integers(5, 23)
    while len(built.nodes) < size:
        built.pool.append(built.block())
    read = {name for node in built.nodes for name in node.input}
    ends = dict.fromkeys(name for name in built.pool + built.extra if name not in read and name != "x")
    x = helper.make_tensor_value_info("x", built.to, built.shape)
    graph = helper.make_graph(
        built.nodes, "random", [x], [onnx.ValueInfoProto(name=name) for name in ends], built.weights
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    model = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    return model, {"x": built.normal(*built.shape).astype(built.dtype)}
