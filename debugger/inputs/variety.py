"""The few further samples that are tried when inputs are generated."""

from collections.abc import Iterator

from ..graph.graph import Graph
from ..options import InputOptions
from .domains import Lengths, Mask
from .generate import Generator, Variation
from .sample import Sample, filled
from .sizes import Kind, Sizes
from .steering import combinations, described


def varied_samples(graph: Graph, options: InputOptions, first: Sample) -> Iterator[Sample]:
    """Yield samples that differ from the first in what was generated. None is larger than it needs to be."""
    if not first.is_made_up:
        return
    generator = Generator(graph, first.given, options.shapes, options.dims)
    plans = [generator.plan(Variation())]
    for name, tried, variation in variations(generator):
        if (plan := generator.plan(variation)) not in plans:
            plans.append(plan)
            yield filled(first, generator, plan, options.seed).renamed(name, tried)


def variations(generator: Generator) -> Iterator[tuple[str, str, Variation]]:
    """Yield a name, its meaning and a variation. One that does not apply to the model changes nothing."""
    for settings in combinations(generator.switches):
        yield *described(settings), Variation(settings=settings)

    def at(size: int, *kinds: Kind) -> Sizes:
        return dict.fromkeys(generator.free_axes(*kinds), size)

    yield "batch-of-1", "a batch of 1", Variation(at(1, Kind.BATCH))
    yield "sizes-of-1", "a batch and lengths of 1", Variation(at(1, Kind.BATCH, Kind.LENGTH))
    if (new := generator.axes.new_tokens) in generator.free_axes(Kind.LENGTH):
        yield "one-token", "a batch of 1 and one new token", Variation({**at(1, Kind.BATCH), new: 1})
    plan = generator.plan(Variation())
    # A branch that reads no past has been tried with none, and the other one never meets an empty past.
    if all(generator.plan(Variation(settings=each)).sizes == plan.sizes for each in combinations(generator.switches)):
        yield "empty-past", "a past of length 0", Variation(at(0, Kind.PAST))
    padded = [name for name in generator.missing if isinstance(plan.domains[name], Lengths | Mask)]
    if any(plan.shapes[name][:1] in ((), (1,)) for name in padded):
        yield "padded", "lengths that are not full", Variation(pads_lone_row=True)
