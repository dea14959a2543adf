"""Shrink a region that fails to the fewest blocks that fail in the same way."""

from collections.abc import Callable, Sequence

from .alignment import Alignment, Block, Exposure, Region, exposing_ends
from .judge import Judgement
from .minimise import shortest_span, without_spares


def exposures_to_try(alignment: Alignment, blocks: Sequence[Block]) -> list[Exposure]:
    """Expose what crosses to the rest of the model; and then not a node's further results, where nothing reads them.

    A runtime may write such a result over an input, unless it is exposed.
    """
    wanted = {*alignment.consumers, *alignment.outputs}

    def exposing_read(blocks: Sequence[Block]) -> Region:
        spare = {name for block in blocks if wanted & {*block.outputs} for name in block.outputs} - wanted
        return Region.of(blocks, (name for name in alignment.exposing_crossing(blocks).outputs if name not in spare))

    crossing = alignment.exposing_crossing
    return [crossing] if crossing(blocks) == exposing_read(blocks) else [crossing, exposing_read]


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
