"""Shrink a region that fails to the fewest blocks that fail in the same way."""

from collections.abc import Callable, Sequence

from .alignment import Block, Exposure, Region, exposing_ends
from .judge import Judgement
from .minimise import shortest_span, without_spares


def smallest_failing(failing: Judgement, exposure: Exposure, judged: Callable[[Region], Judgement | None]) -> Judgement:
    """Trim the end, then the front, then drop single blocks.

    `failing` is of a region with this `exposure`. `judged` may decline a region with None, which counts as a pass.
    """
    symptom, smallest = failing.symptom, failing
    assert symptom is not None
    passed: set[Region] = set()

    def fails(blocks: Sequence[Block], *exposures: Exposure) -> bool:
        nonlocal smallest
        for region in (expose(blocks) for expose in exposures):
            if region == smallest.region:
                return True
            if region not in passed and (judgement := judged(region)) and symptom.resembles(judgement.symptom):
                smallest = judgement  # The search only ever goes on from a part that fails.
                return True
            passed.add(region)
        return False

    span = shortest_span(failing.region.blocks, lambda blocks: fails(blocks, exposure))
    # Dropping one reader of a tensor would expose that tensor, and may hide the fault.
    without_spares(span, lambda blocks: fails(blocks, exposing_ends, exposure))
    return smallest
