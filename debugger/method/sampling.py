"""The samples of one comparison, in the order in which they are tried."""

from collections.abc import Iterator
from functools import partial

from ..inputs.given import Example, GivenSamples, Unreadable
from ..inputs.variety import varied_samples
from ..store.results import Origin, SampleResult
from .examiner import Examiner
from .hunt import hunt
from .ledger import Ledger
from .pipeline import planned_builds
from .survey import Survey


def try_samples(examiner: Examiner, given: GivenSamples, ledger: Ledger) -> None:
    """Enter what each sample shows in the ledger, which so holds all that is known if the user stops the run."""
    options, graph, first = examiner.options, examiner.alignment.graph, given.first.sample

    # 1. Go through the first node by node. That also shows how far apart the sides usually lie.
    origin: Origin = "generated" if options.inputs is None else "given"
    ledger.take_notes(first)
    ledger.enter_examined(examiner.examine(given.first, origin, options.disk_budget))
    if given.count == 1 and not (first.is_made_up or options.hunt):
        return
    survey = Survey(examiner, ledger)

    # 2. Run the user's other samples. If there are none, vary what was generated.
    if given.count > 1:
        survey.run(_readable(examiner, given, ledger), "given")
    elif first.is_made_up:
        examiner.progress("Trying other generated inputs", 0, 0)
        varied = (Example(each, {}) for each in varied_samples(graph, options, first))
        survey.run(list(survey.explore(varied, "generated")), "generated")

    # 3. Search for an input that breaks the model, unless there is one by now.
    if options.hunt:
        from ..inputs.hunting import hunted_samples  # It brings numpy.random, which given inputs never need.

        hunt(survey, ledger, partial(hunted_samples, graph, options, first), options.hunt, examiner.progress)


def builds_for(examiner: Examiner, given: GivenSamples) -> int:
    """Return how many engines a healthy model needs. The samples after the first share one at each precision."""
    sides, alignment, first = examiner.sides, examiner.alignment, given.first.sample
    if not (planned := planned_builds(sides, alignment, first)):
        return 0
    has_more = given.count > 1 or examiner.options.hunt or any(varied_samples(alignment.graph, examiner.options, first))
    sessions = (1 + bool(side.spec.precision_settings()) for side in sides.values() if side.traits.builds_engines)
    return planned + sum(sessions) * bool(has_more)


def _readable(examiner: Examiner, given: GivenSamples, ledger: Ledger) -> Iterator[Example]:
    """One damaged file does not cost the work on the others, but it keeps the verdict from `agree`."""
    for done, each in enumerate(given.others, start=1):
        examiner.progress("Running each sample", done, given.count)
        if isinstance(each, Unreadable):
            ledger.samples[each.name] = SampleResult(
                name=each.name, verdict="inconclusive", examined=False, stored=False, reason=each.reason
            )
        else:
            ledger.take_notes(each.sample)
            yield each
