"""Rank what a narrower model loses, and widen the costliest parts until its outputs hold."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from ...comparison.alignment import Ports
from ...comparison.minimise import without_spares
from ...comparison.noise import neutral
from ...comparison.side import ModelSide
from ...comparison.trace import Trace
from ...graph.graph import Graph
from ...graph.shapes import symbols_in
from ...progress import Progress, no_progress
from ...store.fixes import TradeOff, Widening
from ...text import counted, percent
from .converters import converter_lines
from .costs import OVERFLOWS, costs_of
from .float32_form import float32_form
from .meter import Inputs, Meter, Reading
from .mixing import Mixer
from .mixtures import Mixtures
from .search import errors_left, fewest, first_within
from .units import Unit, names_of, units_of

_MOST_RANKINGS = 3
_UNLIKE = 2  # A sample whose error is so many times that of the ranked ones loses elsewhere.
_NEAR_ENOUGH = 200  # One in so many units is not worth another model.
_WORK = 2e9  # For dropping spare units: the bytes of weights to load in all, where a node counts as `_NODE_BYTES`.
_NODE_BYTES = 1e6
_SIMULATED = (
    "Each error is the larger of the backend's own, and of a run on the CPU with every result rounded to float16. "
    "That run simulates a GPU, since a CPU may keep float32 between nodes and so hide overflow."
)
_NO_ORIGINAL = (
    "There is no float32 original, so the widened nodes keep their 16-bit weights' values. "
    "To get the exact weights back, compare the original with this model."
)


@dataclass(frozen=True, kw_only=True)
class Widened:
    graph: Graph
    """It has the narrow model's inputs and outputs. Its large weights lie in the files of both models."""
    widening: Widening
    description: str
    nodes: tuple[str, ...]
    """The original's nodes that it has back."""
    error_before: float | None
    """As the `Meter` reads it. None if the narrow model did not run."""
    error: float
    notes: tuple[str, ...]


class Widener:
    """It remembers its ranking and its readings, so to ask again with more samples is cheap."""

    def __init__(
        self,
        right: ModelSide,
        narrow: ModelSide,
        ports: Ports | None,
        tolerance: float,
        progress: Progress = no_progress,
    ) -> None:
        """`right` has the original. With no `ports` there is none, and the narrow model's float32 form stands in.

        The two sides need workers of their own.
        """
        self.meter = Meter(right, narrow, ports, tolerance)
        self._narrow, self._tolerance, self._progress, self._has_original = narrow, tolerance, progress, bool(ports)
        original, ports = (right.graph, ports) if ports else float32_form(narrow.graph)
        self._wide = right if self._has_original else neutral(right).on(original)
        self._mixer = Mixer(original, narrow.graph, ports)
        self._mixtures = Mixtures(self._mixer, self.meter, progress)
        self._costs = dict.fromkeys(units_of(self._mixer), 0.0)
        self._rankings: set[tuple[int, bool]] = set()
        """The id of each one's sample, and whether it weighed ruined channels."""

    def widened(self, samples: Sequence[Inputs]) -> Widened | str:
        """Return a model that holds on all these samples, or why there is none."""
        if not self._costs:
            return "no node has a narrower type than in the original" if self._has_original else "no node is 16-bit"
        read = functools.partial(self._mixtures.read, samples=samples)
        before = read(())
        if before.holds:
            return f"the outputs are within {percent(self._tolerance)} as they are"
        order = self._order_for(samples)
        predicted, slack = errors_left([self._costs[unit] for unit in order]), 1 + len(order) // _NEAR_ENOUGH
        needed = [unit for unit in order if self._costs[unit] == OVERFLOWS]
        count = fewest(predicted, lambda at: read(order[:at]), self._tolerance, len(needed) or 1, slack)
        if count is None:
            return f"even with everything in float32, {_shortfall(read(order))}"
        for each in (count // 4, count // 2, min(2 * count, (count + len(order)) // 2)):  # More points for the trade.
            read(order[:each])
        rest: Sequence[Unit] = order[len(needed) : count][::-1]
        if (budget := self._affordable_models) >= len(rest):
            rest = without_spares(rest, lambda units: read([*needed, *units]).holds, budget)
        return self._result([*needed, *rest], before, samples)

    def _order_for(self, samples: Sequence[Inputs]) -> list[Unit]:
        """Rank on the worst sample. Rank again where that leaves another far worse, or leaves a ruined channel."""
        while True:
            order = sorted(self._costs, key=lambda unit: -(self._costs[unit] ** 2) / unit.count)
            count = first_within(errors_left([self._costs[unit] for unit in order]), self._tolerance)
            readings = dict(zip(map(id, samples), self._mixtures.read_each(order[:count], samples), strict=True))
            sample = max(samples, key=lambda each: readings[id(each)].badness)
            reading = readings[id(sample)]
            known = [readings[ranked].error or 0 for ranked, _ in self._rankings if ranked in readings]
            key = id(sample), bool(reading.ruined)
            if key in self._rankings or len(self._rankings) == _MOST_RANKINGS:
                return order
            if known and not reading.ruined and (reading.error or 0) <= _UNLIKE * max(*known, self._tolerance):
                return order
            self._rank(sample, reading)
            self._rankings.add(key)

    def _rank(self, sample: Inputs, reading: Reading) -> None:
        side, ports = self._wide, self._mixer.alignment.ports
        inputs = sample if self._has_original else {name: ports[name].outward(each) for name, each in sample.items()}
        start = Trace(side, symbols_in(side.graph, inputs), side.workspace.put(inputs))
        sides = self.meter.sides(self._narrow.graph)
        costs = costs_of(self._mixer, [*self._costs], start, sides, reading.ruined, self._tolerance, self._progress)
        for unit, cost in costs.items():
            self._costs[unit] = max(self._costs[unit], cost)

    @property
    def _affordable_models(self) -> int:
        """How many more may be built to find spare units."""
        graph = self._mixer.alignment.graph
        work = sum(each.length for each in graph.all_weights.values()) + _NODE_BYTES * len(graph.nodes)
        return 0 if self._narrow.traits.builds_engines else int(_WORK / work)

    def _result(self, units: Sequence[Unit], before: Reading, samples: Sequence[Inputs]) -> Widened:
        wide, listing, after = names_of(units), self._mixtures.listing, self._mixtures.read(units, samples)
        names = listing.names(wide, graph := self._mixtures.graph(units))
        nodes = dict.fromkeys(node for block in listing.blocks(wide) for node in block.core)
        lists = listing.blocked_nodes(wide), listing.excluded_nodes(wide)
        lines = converter_lines(self._narrow.graph, *lists, has_body=any(node.has_body for node in nodes))
        widening = Widening(
            unit=listing.unit,
            names=names,
            total=listing.total,
            converter_lines=lines,
            trade_offs=self._mixtures.trade_offs(TradeOff(widened=len(names), error=after.error or 0.0), samples),
        )
        share = f"{len(names)} of {counted(listing.total, listing.unit)}"
        notes = [_SIMULATED] * after.is_simulated + [_NO_ORIGINAL] * (not self._has_original)
        return Widened(
            graph=graph,
            widening=widening,
            description=f"Keep {share} in float32." if listing.unit == "node" else f"Leave {share} unquantised.",
            nodes=tuple(node.name for node in nodes),
            error_before=before.error,
            error=after.error or 0.0,
            notes=tuple(notes),
        )


def _shortfall(reading: Reading) -> str:
    if reading.error is None:
        return reading.failure
    return "a channel is ruined" if reading.ruined else f"an output is off by {percent(reading.error)}"
