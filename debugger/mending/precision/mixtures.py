"""Build and measure mixed models, each once on each sample."""

import functools
from collections.abc import Iterable, Sequence

from ...graph.graph import Graph
from ...progress import Progress
from ...store.fixes import TradeOff
from ...text import counted
from .listing import Listing
from .meter import Inputs, Meter, Reading, worst
from .mixing import Mixer
from .units import Unit, names_of


class Mixtures:
    """A mixture goes by the units that it widens, and a sample by its identity."""

    def __init__(self, mixer: Mixer, meter: Meter, progress: Progress) -> None:
        self.listing = Listing(mixer)
        self._copy, self._meter, self._progress = mixer.alignment.other, meter, progress
        self._mixed = functools.lru_cache(maxsize=2)(mixer.mixed)
        self._readings: dict[frozenset[str], dict[int, Reading]] = {}
        self._counts: dict[frozenset[str], int] = {}

    def graph(self, units: Iterable[Unit]) -> Graph:
        return self._mixed(wide) if (wide := names_of(units)) else self._copy

    def read(self, units: Sequence[Unit], samples: Sequence[Inputs]) -> Reading:
        return worst(self.read_each(units, samples))

    def read_each(self, units: Sequence[Unit], samples: Sequence[Inputs]) -> list[Reading]:
        known = self._readings.setdefault(wide := names_of(units), {})
        if unread := [each for each in samples if id(each) not in known]:
            graph = self.graph(units)
            count = self._counts[wide] = len(self.listing.names(wide, graph))
            self._progress(f"Trying {counted(count, self.listing.unit)} in float32", 0, 0)
            known.update(zip(map(id, unread), self._meter.measure_each(graph, unread), strict=True))
        return [known[id(each)] for each in samples]

    def trade_offs(self, chosen: TradeOff, samples: Sequence[Inputs]) -> tuple[TradeOff, ...]:
        """Return the chosen one, and the best of each other count that ran on all the samples."""
        errors: dict[int, float] = {}
        for wide, known in self._readings.items():
            if all(id(each) in known for each in samples):
                count, error = self._counts[wide], worst(known[id(each)] for each in samples).error
                errors |= {} if error is None else {count: min(error, errors.get(count, error))}
        errors[chosen.widened] = chosen.error
        return tuple(TradeOff(widened=count, error=errors[count]) for count in sorted(errors))
