"""A `python` backend with simulated faults, for the tests and the benchmarks.

It runs ONNX Runtime's CPU provider. The environment variable PLANTED holds a JSON object that maps a node's name to a
fault in FAULTS, AT_RUN or IN_LIFE, written `fault` or `fault:argument`. The name `*Conv` means every Conv.
Use `plant(...)` to set it.
After `tf32?` or `no_tf32?`, a fault shows only with TF32 switched on, or off.
PLANTED_LOG may name a file that is made once a model is prepared.
"""

import json
import os
import random
import time
from pathlib import Path

import onnx
from onnx import helper

from onnx_debugger.sample_models.simulated.cpu import CpuModel, graphs_in, label, spoil

SPEC = "python:module=planted"
FLAT = "size = Shape(right) any = Constant<value = int64[1] {-1}>() flat = Reshape(right, any) "


def environment(faults):
    """Return the environment variables that make workers find this module and plant these faults."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "PLANTED": json.dumps(faults)}


def plant(monkeypatch, faults):
    for name, value in environment(faults).items():
        monkeypatch.setenv(name, value)
    return SPEC


def scale(model, node, factor="1.0001"):
    spoil(model, node, f"factor = Constant<value = float {{{factor}}}>() wrong = Mul(right, factor)")


def scale16(model, node, factor):
    steps = f"wide = Constant<value = float {{{factor}}}>() factor = Cast<to = 10>(wide) wrong = Mul(right, factor)"
    spoil(model, node, steps)


def next_channel(model, node, axis):
    """Give each channel along this axis the values of the next."""
    steps = f"""
        axis = Constant<value = int64[1] {{{axis}}}>() zero = Constant<value = int64[1] {{0}}>()
        one = Constant<value = int64[1] {{1}}>() end = Constant<value = int64[1] {{{2**62}}}>()
        first = Slice(right, zero, one, axis) rest = Slice(right, one, end, axis)
        wrong = Concat<axis = {axis}>(rest, first)
    """
    spoil(model, node, steps)


def element(model, node, index="0"):
    """Move one element by a hundredth of its size, and by 0.01."""
    steps = f"""
        at = Constant<value = int64[1] {{{index}}}>() old = Gather(flat, at) share = Constant<value = float {{0.01}}>()
        big = Abs(old) part = Mul(big, share) more = Add(part, share) new = Add(old, more)
        changed = ScatterElements(flat, at, new) wrong = Reshape(changed, size)
    """
    spoil(model, node, FLAT + steps)


def unless_exposed(model, node, factor="1.25"):
    if node.output[0] not in {value.name for value in model.graph.output}:
        scale(model, node, factor)


def with_producer(model, node, factor="1.25"):
    if any(node.input[0] in other.output for other in model.graph.node):
        scale(model, node, factor)


def in_body(model, node, factor="1.25"):
    if not any(each is node for each in model.graph.node):
        scale(model, node, factor)


def by_shape(model, node, kind):
    """Go wrong only where the last axis of the node's input is known to be `static`, or only where it is not."""
    import onnx_ir as ir
    from onnx_shape_inference import infer_symbolic_shapes

    graph = ir.to_proto(infer_symbolic_shapes(ir.from_proto(model))).graph
    (fed,) = (value for value in (*graph.input, *graph.value_info) if value.name == node.input[0])
    if any(dim.dim_value for dim in fed.type.tensor_type.shape.dim[-1:]) == (kind == "static"):
        scale(model, node, "1.25")


def spoiling(model, node):
    """Go wrong, and leave the process in a state that the fault `if_spoilt` shows."""
    os.environ["SPOILT"] = "1"
    scale(model, node, "1.25")


def if_spoilt(model, node):
    if "SPOILT" in os.environ:
        scale(model, node, "1.25")


def noise(model, node):
    spoil(model, node, "luck = RandomUniformLike<low = 0.95, high = 1.05>(right) wrong = Mul(right, luck)")


def steps(model, node, text):
    spoil(model, node, text)


def attribute(model, node, setting):
    name, value = setting.split("=")
    kept = [each for each in node.attribute if each.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, int(value) if value.isdigit() else value)])


def half(model, node):
    spoil(model, node, "narrow = Cast<to = 10>(right) kept = Identity(narrow) wrong = Cast<to = 1>(kept)")


def tf32(model, node):
    """Round both inputs to 11 significant bits, by Veltkamp's splitting, unless TF32 is switched off."""
    if os.environ.get("NVIDIA_TF32_OVERRIDE") == "0":
        return
    for position, name in enumerate(node.input[:2]):
        at = next(index for index, each in enumerate(model.graph.node) if each.output[0] == node.output[0])
        local = f"{node.output[0]}/tf32/{position}/"
        splitter = helper.make_tensor("", onnx.TensorProto.FLOAT, [], [2**13 + 1])
        rounding = [
            helper.make_node("Constant", [], [local + "splitter"], value=splitter),
            helper.make_node("Mul", [name, local + "splitter"], [local + "big"]),
            helper.make_node("Sub", [local + "big", name], [local + "rest"]),
            helper.make_node("Sub", [local + "big", local + "rest"], [local + "rounded"]),
        ]
        for offset, step in enumerate(rounding):
            model.graph.node.insert(at + offset, step)
        node.input[position] = local + "rounded"


def only_in(model, node, doc_string):
    """Only the user's own file has its doc string: no cut does."""
    if model.doc_string == doc_string:
        scale(model, node, "1.25")


def stall_in_isolation(model, node):
    """Never load the node alone in a fresh worker, which is where a suspect is confirmed."""
    if "HAS_LOADED" not in os.environ and len(model.graph.node) == 1:
        _stall_once()


def unsupported(model, node):
    raise NotImplementedError(f"no {node.op_type} here")


def _raise():
    raise ValueError("the planted exception")


def _stall_once():
    """Be too slow in one run only, as on a busy machine."""
    if not (marker := Path(os.environ["PLANTED_LOG"]).with_suffix(".stalled")).exists():
        marker.touch()
        time.sleep(3600)


FAULTS = {
    each.__name__: each
    for each in (
        scale,
        scale16,
        next_channel,
        element,
        unless_exposed,
        with_producer,
        in_body,
        by_shape,
        spoiling,
        if_spoilt,
        noise,
        steps,
        attribute,
        half,
        tf32,
        only_in,
        stall_in_isolation,
        unsupported,
    )
}
AT_RUN = {
    "raise": _raise,
    "abort": os.abort,
    "hang": lambda: time.sleep(3600),
    "stall_once": _stall_once,
    "oom": lambda: bytes(2**60),
    "killed": lambda: os.kill(os.getpid(), 9),
}


def from_run(session, outputs, number):
    return [each + 1 for each in outputs] if session.runs >= int(number) else outputs


def crash_in_run(session, outputs, number):
    return os.abort() if session.runs >= int(number) else outputs


def by_chance(session, outputs, share):
    return [each + 1 for each in outputs] if random.random() < float(share) else outputs


def once_reshaped(session, outputs):
    return [each + 1 for each in outputs] if len(session.shapes) > 1 else outputs


def raise_once_reshaped(session, outputs):
    return _raise() if len(session.shapes) > 1 else outputs


# Each takes a session that holds the node, and the right outputs of its run.
IN_LIFE = {
    "previous": lambda session, outputs: session.previous or outputs,
    "first": lambda session, outputs: session.first or outputs,
    **{each.__name__: each for each in (from_run, crash_in_run, by_chance, once_reshaped, raise_once_reshaped)},
}


class Planted(CpuModel):
    def __init__(self, model, at_run, in_life, dtypes, base_dir):
        super().__init__(model, base_dir)
        self._at_run, self._in_life = at_run, in_life
        self.runs, self.shapes, self.first, self.previous = 0, set(), None, None
        self._dtypes = [dtypes.get(value.name) for value in model.graph.output]

    def run(self, inputs):
        for fault in self._at_run:
            fault()
        outputs = right = super().run(inputs)
        self.runs += 1
        self.shapes.add(tuple(getattr(each, "shape", None) for each in inputs))
        for fault, argument in self._in_life:
            outputs = fault(self, outputs, *argument)
        self.first, self.previous = self.first or right, right
        outputs = zip(outputs, self._dtypes, strict=True)
        return [value.astype(dtype) if dtype else value for value, dtype in outputs]


def describe():
    return label("planted faults")


def prepare(model, base_dir=None):
    if log := os.environ.get("PLANTED_LOG"):
        Path(log).touch()
    faults, at_run, in_life, dtypes = json.loads(os.environ.get("PLANTED", "{}")), [], [], {}
    for node in [node for graph in graphs_in(model.graph) for node in graph.node]:
        for fault in filter(None, (faults.get(f"*{node.op_type}"), faults.get(node.name))):
            condition, _, fault = fault.partition("?") if "tf32?" in fault else ("", "", fault)
            if condition and (condition == "no_tf32") != (os.environ.get("NVIDIA_TF32_OVERRIDE") == "0"):
                continue
            name, *argument = fault.split(":", 1)
            if name in AT_RUN:
                at_run.append(AT_RUN[name])
            elif name in IN_LIFE:
                in_life.append((IN_LIFE[name], argument))
            elif name == "returned_as":
                dtypes[node.output[0]] = argument[0]
            else:
                FAULTS[name](model, node, *argument)
    os.environ["HAS_LOADED"] = "1"
    return Planted(model, at_run, in_life, dtypes, base_dir)
