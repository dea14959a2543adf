"""Run the untouched model on the backends as the user named them, and at full precision only if that may differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..runs.results import SIDES, Side
from .bench import Bench
from .judge import Judgement, is_repeated
from .settings import Setting
from .trace import Trace
from .untouched import Untouched, begin_untouched, run_untouched, runs_as_it_is


class UntouchedRuns:
    def __init__(self, bench: Bench, settings: Mapping[Side, Sequence[Setting]]) -> None:
        """A side with settings has a worker for them, so on a CPU it can go on running beside the trace."""
        bench.progress("Running the untouched model", 0, 0)
        self._bench = bench
        self._lossy = {side: settings[side][0].backend for side in SIDES if settings[side]}
        self._runs: list[Untouched] = []
        """As given, then perhaps at full precision."""
        given = replace(bench, backends={**bench.backends, **self._lossy})
        on_gpu = [backend for backend in self._lossy.values() if backend.traits.is_gpu]
        if self._lossy and not on_gpu and runs_as_it_is(bench.graph):
            self._wait = begin_untouched(given, late=self._lossy)
            return
        untouched = run_untouched(given)
        for backend in on_gpu:  # It may have no room for a second copy of the model.
            backend.restart()
        self._take(untouched)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for each in self._runs for note in each.notes))

    def at_full_precision(self, traces: Trace) -> Untouched:
        """Run a side again, unless its trace, which is at full precision, shows that its settings change no bit."""
        if not self._runs:
            self._take(self._wait())
            self._retry_a_crowded_run()
        given = self._runs[0]
        if len(self._runs) == 1 and not given.failures:
            changed = [side for side in self._lossy if not given.is_reproduced_by(traces, [side])]
            if changed:
                self._bench.progress("Running the untouched model at full precision", 0, 0)
                self._runs.append(given.again(self._bench, changed))
        return self._runs[-1]

    def judged_as_given(self, precise: Judgement) -> Judgement:
        given = self._runs[0]
        if len(self._runs) == 1 or precise.failures or all(is_repeated(precise, run) for run in given.runs):
            return precise
        return given.judged(measure_noise=True)

    def _take(self, given: Untouched) -> None:
        self._runs.append(given)
        if given.failures.keys() & self._lossy:  # A setting may be why.
            self._runs.append(run_untouched(self._bench))

    def _retry_a_crowded_run(self) -> None:
        """A run that shared the CPU with the trace may have timed out for that alone."""
        given, precise = self._runs[0], self._runs[-1]
        if any(failure.kind == "hang" for failure in given.failures.values()) and not precise.failures:
            self._runs[0] = run_untouched(given.bench)
