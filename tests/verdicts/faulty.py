"""A `python` backend with one simulated fault, at the node named `bad`, in a body too. The variable FAULT chooses it.

scale=K    the node's output times K             previous   the outputs of the run before
small=K    its elements under K become 0         run=N      wrong from a session's Nth run on
op=NAME    another operator runs in its place    batch1     wrong at a batch of 1
"""

import os

from onnx_debugger.sample_models.simulated.cpu import CpuModel, graphs_in, label, spoil

FAULT, _, AMOUNT = os.environ["FAULT"].partition("=")
GIVEN = "given = Constant<value = float {%s}>() amount = CastLike(given, right) "
STEPS = {
    "scale": "wrong = Mul(right, amount)",
    "small": "size = Abs(right) low = Less(size, amount) zero = Sub(amount, amount) wrong = Where(low, zero, right)",
}


class FaultySession(CpuModel):
    runs, earlier = 0, None

    def run(self, inputs):
        outputs = super().run(inputs)
        self.runs += 1
        if FAULT == "previous":  # As when the host reads a buffer before the kernel has finished.
            outputs, self.earlier = self.earlier or outputs, outputs
        is_wrong = (FAULT == "run" and self.runs >= int(AMOUNT)) or (FAULT == "batch1" and len(inputs[0]) == 1)
        return [output + 1 for output in outputs] if is_wrong else outputs


def describe():
    return label("a fault at the node 'bad'")


def prepare(model):
    bad = [node for graph in graphs_in(model.graph) for node in graph.node if node.name == "bad"]
    for node in bad:
        if FAULT == "op":
            node.op_type = AMOUNT
        elif FAULT in STEPS:
            spoil(model, node, GIVEN % AMOUNT + STEPS[FAULT])
    return FaultySession(model) if bad else CpuModel(model)
