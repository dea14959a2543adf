"""RNN, GRU and LSTM as a Loop over their equations, with a mask for the sequence lengths."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph.shapes import TensorType
from .builder import Builder
from .idioms import along, arange, clamped, vector
from .rule import rule
from .tensor import Tensor, require

_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
Cell = Callable[..., list[Tensor]]


@rule("RNN GRU LSTM", "Write {} as a Loop over its equations")
def as_loop(b: Builder, x: Tensor, w: Tensor, r: Tensor, *others: Any, direction: str, **attributes: Any) -> Any:
    require(b.opset >= 9 and not attributes.get("input_forget"))
    bias, lengths, *initial, peepholes = (*others, *[None] * 5)[:5]
    initial, is_batch_first = initial[: 1 + (b.node.op_type == "LSTM")], attributes.get("layout")
    if is_batch_first:
        x, initial = _swapped(x), [each and _swapped(each) for each in initial]
    steps = along(arange(x.size(0)), 0, 3)
    is_live = steps < (along(lengths, 0, 2).cast(np.int64) if lengths else x.size(0))
    zeros = b.Expand(b.constant(0, x.dtype), vector([x.size(1), r.size(2)]))
    results = []
    for index, is_reversed in enumerate({"forward": [0], "reverse": [1], "bidirectional": [0, 1]}[direction]):
        fed, fed_back = x @ b.Transpose(w[index]), b.constant(0, x.dtype)
        if bias:
            outer, fed_back = b.ops(2, "Split", bias[index], **_equal_parts(b, 2))
            fed = fed + outer
        cell = _cell(b, b.Transpose(r[index]), fed_back, peepholes and peepholes[index], index, attributes)
        results.append(
            _looped(b, cell, [each[index] if each else zeros for each in initial], fed, is_live, is_reversed)
        )
    outputs, *states = zip(*results, strict=True)
    y = b.Concat(*(b.Unsqueeze(each, axes=[1]) for each in outputs), axis=1)
    last = [b.Concat(*(b.Unsqueeze(each, axes=[0]) for each in state), axis=0) for state in states]
    if lengths:  # Runtimes give zeros, and not the initial state, for a sequence of length 0.
        last = [b.Where(along(lengths, 0, 2) > 0, each, 0) for each in last]
    if is_batch_first:
        return [b.Transpose(y, perm=[2, 0, 1, 3]), *map(_swapped, last)]
    return [y, *last]


def _looped(
    b: Builder, cell: Cell, states: list[Tensor], fed: Tensor, is_live: Tensor, is_reversed: int
) -> list[Tensor]:
    """Return every step's output, and the last states. Beyond a sequence's end its states stand still."""

    def step(turn: Tensor, goes_on: Tensor, *old: Tensor) -> Sequence[Tensor]:
        new, live = cell(fed[order[turn]], *old), is_live[order[turn]]
        kept = (b.Where(live, ours, theirs) for ours, theirs in zip(new, old, strict=True))
        return [goes_on, *kept, b.Where(live, new[0], 0)]

    # A Scan would be plainer, but OpenVINO's cannot read the weights from outside its body.
    count = fed.size(0)
    order = count - 1 - arange(count) if is_reversed else arange(count)
    counters = [TensorType(np.dtype(each), ()) for each in (np.int64, bool)]
    body = b.body([*counters, *[TensorType(fed.dtype, (None, None))] * len(states)], step)
    *last, outputs = b.ops(len(states) + 1, "Loop", count, np.array(True), *states, body=body)
    return [outputs[order] if is_reversed else outputs, *last]


def _cell(
    b: Builder, weights: Tensor, bias: Tensor, peepholes: Any, direction: int, attributes: dict[str, Any]
) -> Cell:
    usual = _ACTIVATIONS[b.node.op_type]
    chosen = attributes.get("activations", usual * 2)[direction * len(usual) :][: len(usual)]
    require({"Relu", "Sigmoid", "Tanh", "Softsign"}.issuperset(chosen))  # The others take parameters.

    def activated(name: str, x: Tensor) -> Tensor:
        return b.op(name, clamped(x, -attributes["clip"], attributes["clip"]) if "clip" in attributes else x)

    f, g = (functools.partial(activated, name) for name in (chosen * 2)[:2])

    def parts(x: Tensor, count: int) -> list[Tensor]:
        return b.ops(count, "Split", x, axis=x.rank - 1, **_equal_parts(b, count))

    def rnn(fed: Tensor, h: Tensor) -> list[Tensor]:
        return [f(fed + h @ weights + bias)]

    def gru(fed: Tensor, h: Tensor) -> list[Tensor]:
        ours, theirs = parts(fed, 3), parts(h @ weights + bias, 3)
        update, reset = f(ours[0] + theirs[0]), f(ours[1] + theirs[1])
        kept = reset * theirs[2] if attributes["linear_before_reset"] else parts((reset * h) @ weights + bias, 3)[2]
        return [(1 - update) * g(ours[2] + kept) + update * h]

    def lstm(fed: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        enter, leave, forget, news = parts(fed + h @ weights + bias, 4)
        peeks = parts(peepholes, 3) if peepholes else None
        if peeks:
            enter, forget = enter + peeks[0] * c, forget + peeks[2] * c
        c = f(forget) * c + f(enter) * g(news)
        return [f(leave + peeks[1] * c if peeks else leave) * b.op(chosen[2], c), c]

    cells: dict[str, Cell] = {"RNN": rnn, "GRU": gru, "LSTM": lstm}
    return cells[b.node.op_type]


def _swapped(x: Tensor) -> Tensor:
    return x.builder.Transpose(x, perm=[1, 0, 2])


def _equal_parts(b: Builder, count: int) -> dict[str, int]:
    return {"num_outputs": count} if b.opset >= 18 else {}
