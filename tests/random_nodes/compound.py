"""Operators that do a whole layer's work."""

import numpy as np

from .draw import I64, NEW, F, Fixed, node_for


@node_for("strict_overlap", NEW)
def suppression(d):
    corners = d.whole([1, 12, 2], I64, 0, 2)
    boxes = np.concatenate([corners, corners + d.whole([1, 12, 2], I64, 1, 2)], -1).astype(F)
    return d.node(
        "NonMaxSuppression",
        boxes,
        d.floats([1, 2, 12]),
        Fixed(np.array([9])),
        Fixed(np.array([d.pick(0, 0.25, 0.5)], F)),
    )


@node_for("binary_forest", (13,))
def forest(d):
    trees = {"nodeids": [0, 1, 2] * 2, "treeids": [0, 0, 0, 1, 1, 1], "featureids": [0, 0, 0, 1, 0, 0]}
    trees |= {"modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * 2, "values": [0.0] * 6}
    trees |= {"truenodeids": [1, 0, 0] * 2, "falsenodeids": [2, 0, 0] * 2}
    leaves = {
        "ids": [0] * 4,
        "nodeids": [1, 2] * 2,
        "treeids": [0, 0, 1, 1],
        "weights": [each / 8 for each in d.ints(0, 4, 4)],
    }
    attributes = {f"nodes_{name}": each for name, each in trees.items()} | {
        f"class_{name}": each for name, each in leaves.items()
    }
    labels = d.pick(
        {"classlabels_int64s": [0, 1]}, {"classlabels_int64s": [3, 7]}, {"classlabels_strings": ["no", "yes"]}
    )
    return d.node(
        "TreeEnsembleClassifier", d.floats([9, 2], [np.nan, 0]), outputs=2, domain="ai.onnx.ml", **attributes, **labels
    )


@node_for("as_loop")
def recurrent(d):
    (op_type, gates), direction = (
        d.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4)),
        d.pick("forward", "reverse", "bidirectional"),
    )
    ways, more = 1 + (direction == "bidirectional"), {"linear_before_reset": d.flip()} if op_type == "GRU" else {}
    weights = [Fixed(d.floats([ways, gates * 2, size]) / 4) for size in (5, 2)]
    optional = [d.floats([ways, gates * 4]), d.whole([3], np.int32, 0, 4), d.floats([ways, 3, 2])]
    optional += [d.floats([ways, 3, 2]), d.floats([ways, 6])] * (op_type == "LSTM")
    inputs = (d.floats([4, 3, 5]), *weights, *(d.pick(None, each) for each in optional))
    return d.node(
        op_type,
        *inputs,
        outputs=2 + (op_type == "LSTM"),
        hidden_size=2,
        direction=direction,
        clip=d.pick(None, 1.0),
        **more,
    )


@node_for("function_body", (23,))
def attention(d):
    heads, length = d.ints(1, 2), d.ints(1, 3)
    mask = d.pick(None, d.floats([length, 4]))
    return d.node("Attention", d.floats([2, 2, length, 8]), *d.floats([2, 2, heads, 4, 8]), mask, is_causal=d.flip())


@node_for("multi_head", (13, 18))
def multi_head(d):
    past = d.pick(0, 2)
    padding = d.whole([2, 3 + past], np.int32, 0, 1) | (np.arange(3 + past, dtype=np.int32) == 0)
    optional = (d.pick(None, each) for each in (d.floats([24]) * (not past), padding, d.floats([2, 2, 3, 3 + past])))
    inputs = (*d.floats([3, 2, 3, 8]), *optional, *(d.floats([2, 2, 2, past, 4]) if past else ()))
    more = {"num_heads": 2, "unidirectional": d.flip(), "scale": d.pick(None, 0.2), "outputs": 3 if past else 1}
    return d.node("MultiHeadAttention", *inputs, domain="com.microsoft", **more)


@node_for("grouped_query", (13, 18))
def grouped_query(d):
    """A first prompt, a token after caches of unequal lengths, or a later prompt."""
    count, held = d.pick((4, [0, 0]), (1, [d.ints(1, 4), 4]), (3, [2]))
    batch, room = len(held), max(held) + d.pick(0, count + 1)
    past = d.floats([2, batch, 2, room, 8]) * (np.arange(room) < np.array(held)[:, None])[:, None, :, None]
    lengths = np.array(held, np.int32) + count - 1
    inputs = (d.floats([batch, count, 32]), *d.floats([2, batch, count, 16]), *(past if any(held) else (None, None)))
    more = {"num_heads": 4, "kv_num_heads": 2, "local_window_size": d.pick(-1, 2), "scale": d.pick(None, 0.2)}
    return d.node("GroupQueryAttention", *inputs, lengths, lengths.max() + 1, outputs=3, domain="com.microsoft", **more)
