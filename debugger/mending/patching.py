"""The right side may be wrong somewhere too. There another side runs the block in its place."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..comparison.alignment import Block, Region
from ..comparison.side import ModelSide, Side
from ..comparison.trial import Trial
from ..graph.graph import Graph
from ..graph.shapes import TensorType, plain_types
from ..runtimes.outcome import Outcome
from ..runtimes.reference import ARBITER
from ..store.results import Finding, opposite
from ..tensors.dtypes import is_float
from ..tensors.workspace import Values
from .sides import Sides, is_only_expected, is_too_narrow


def right_side(sides: Sides, findings: Sequence[Finding], doubted: Sequence[Block] | None = None) -> Side:
    """If any blocks are `doubted`, even none, the arbiter runs those, and the culprits of the mended side too."""
    arbiter = replace(sides.right, spec=ARBITER, is_truth=True)
    other = sides.wrong.on(sides.right.graph).at_full_precision()
    stand_ins: dict[str, ModelSide] = {opposite(sides.role): other, "both": arbiter}
    if doubted is not None:
        stand_ins |= {sides.role: arbiter, "unknown": arbiter}
    patches = dict.fromkeys(doubted or (), arbiter) | {
        block: stand_ins[finding.wrong_side]
        for finding in findings
        if finding.wrong_side in stand_ins and not (is_only_expected(finding) or is_too_narrow(finding))
        for block in sides.blocks_of(finding)
    }
    return _PatchedSide(sides.right, patches) if patches else sides.right


@dataclass(frozen=True)
class _PatchedSide(Side):
    side: ModelSide
    patches: Mapping[Block, ModelSide]

    def run(self, trial: Trial, known: Values | None = None) -> Outcome:
        values, region = dict(trial.feeds), trial.region
        for side, run in itertools.groupby(region.blocks, lambda block: self.patches.get(block, self.side)):
            blocks = set(run)
            needed = {*region.outputs, *(name for each in region.blocks if each not in blocks for name in each.inputs)}
            part = Region.of(blocks, (name for block in blocks for name in block.outputs if name in needed))
            if part.outputs:
                outcome = side.run(Trial(part, {name: values[name] for name in part.inputs}, trial.symbols))
                if outcome.failure:
                    return outcome
                values |= self._narrowed(outcome.values) if side.is_truth else outcome.values
        return Outcome({name: values[name] for name in region.outputs})

    def on(self, graph: Graph) -> Side:
        return self.side.on(graph)

    def _narrowed(self, values: Values) -> Values:
        """The arbiter computes in float64."""
        dtypes = {name: plain_types(self.side.graph).get(name, TensorType()).dtype for name in values}
        with np.errstate(all="ignore"):
            floats = {
                name: values[name].load().astype(each) for name, each in dtypes.items() if each and is_float(each)
            }
        return {**values, **self.side.workspace.put(floats)}
