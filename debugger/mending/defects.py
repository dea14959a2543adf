"""Mend the model's own defects, before any backend is blamed: the right side then runs the mended model too."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..graph.graph import Graph
from ..inspection.probing import Probe, probe
from ..rewrites.defects import mends_of
from ..rewrites.rule import Rewrite
from ..store.fixes import Attempt
from ..store.results import Defect
from ..tensors.allowance import share_of
from ..tensors.elements import error_between
from ..text import percent
from .deployment import Remedy, exchanging
from .samples import Example
from .sides import run_whole

_MOST_MENDS = 32
_UNCONFIRMED = (
    "The model as it was runs on none of the samples, so nothing confirms that the mend gives the outputs that were "
    "meant. Compare it at the size that it was exported at, and fix that run."
)


@dataclass
class Mends:
    graph: Graph
    remedies: list[Remedy] = field(default_factory=list)
    tried: list[Attempt] = field(default_factory=list)
    left: list[Defect] = field(default_factory=list)
    """The defects that have no mend."""

    def mend(self, defects: Sequence[Defect], examples: Sequence[Example]) -> None:
        """One mend may cure several defects, and may uncover the next."""
        waiting = list(defects)
        while waiting and len(self.remedies) < _MOST_MENDS:
            defect = waiting.pop(0)
            if (probed := self._mend(defect, examples)) is None:
                self.left.append(defect)
            else:
                of_values = [each for each in waiting if each.kind == "not finite"]
                waiting = [each for each in probed.defects if not _is_among(each, self.left)] + of_values
        self.left += waiting

    def _mend(self, defect: Defect, examples: Sequence[Example]) -> Probe | None:
        for mend in mends_of(self.graph, [defect]):
            probed = probe(mend.graph, examples[0].sample, 0, (), checks_values=False)
            error = self._change(mend, examples)
            if _is_among(defect, probed.defects) or error:
                why = (
                    f"It changes an output by {percent(error)}, at a size that worked."
                    if error
                    else "The defect stays."
                )
                self.tried.append(Attempt(kind="rewrite", description=mend.description, outcome=why))
                continue
            notes = (*probed.notes, *[_UNCONFIRMED] * (error is None))
            apply = exchanging(self.graph, mend.graph)
            self.remedies.append(Remedy("rewrite", mend.description, apply, mend.nodes, notes=notes))
            self.graph = mend.graph
            return probed
        return None

    def _change(self, mend: Rewrite, examples: Sequence[Example]) -> float | None:
        """Return how far beyond rounding the mend moves an output, on the first sample where the model worked."""
        bare = self.graph.without_declared_shapes()
        for example in examples:
            before, after = (run_whole(example.side.on(each), example.start.values) for each in (bare, mend.graph))
            if before.failure:
                continue
            if after.failure:
                return 1.0
            if all(before.values[name].shape == each.shape for name, each in after.values.items()):
                if example.alignment.steady != example.alignment.blocks:  # Each run draws other numbers.
                    return 0.0
                errors = {
                    each: error_between(before.values[each].load(), after.values[each].load()) for each in after.values
                }
                return max((e for name, e in errors.items() if e > share_of(after.values[name].dtype)), default=0.0)
            if all(each.shape[:1] in ((), (1,)) for each in example.start.values.values() if each.shape):
                return 1.0  # Only at another batch may a frozen one give the wrong shape.
        return None


def _is_among(defect: Defect, others: Sequence[Defect]) -> bool:
    return any((each.scope, each.node) == (defect.scope, defect.node) for each in others)
