"""A fresh sample may show a fault that the run never met, such as a tie at another size. It is mended like the rest."""

import bisect
from collections.abc import Sequence

from ..comparison.alignment import Block
from .checks import Check, Checker
from .deployment import Deployment
from .faults import Fault
from .samples import Example

_MOST = 16


def unreported_faults(known: Sequence[Fault], whole: Check, checker: Checker, deployment: Deployment) -> list[Fault]:
    """Return the blocks that go wrong, only on samples that the run did not examine, with the `known` culprits cut out.

    The arbiter is asked about each, as it may be the right side that errs there. Such a fault needs no remedy.
    """
    alignment = checker.sides.alignment
    culprits = {block for fault in known for block in fault.blocks}
    blocks = [block for block in alignment.steady if block not in culprits]
    old, new = ([each for each in whole.examples if each.was_examined is seen] for seen in (True, False))

    def fails(some: Sequence[Block], examples: Sequence[Example]) -> bool:
        check = Check(alignment.exposing_crossing(some), tuple(examples))
        return bool(some and checker.objection(deployment, checker.runnable(check)))

    faults: list[Fault] = []
    if alignment.is_lossy or whole.repeats or fails(blocks, old):
        return faults
    while len(faults) < _MOST and fails(blocks, new):
        at = bisect.bisect_left(range(1, len(blocks)), True, key=lambda count: fails(blocks[:count], new))
        checker.doubt(block := blocks.pop(at))
        faults.append(Fault({}, (block,), tuple(node.name for node in block.core)))
    return faults
