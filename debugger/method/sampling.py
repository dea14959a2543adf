"""The samples of one comparison, in the order in which they are tried."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ..inputs.given import Example, GivenSamples, Unreadable
from ..inputs.sample import Sample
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
    origin: Origin = (
        "generated" if options.inputs is None and (first.is_made_up or not given.first.recording) else "given"
    )
    ledger.take_notes(first)
    ledger.enter_examined(examiner.examine(given.first, origin, options.disk_budget))
    resized = _other_sizes(given, ledger)
    if given.count == 1 and not (first.is_made_up or options.hunt or resized):
        return
    # The first sample may have shown some matches between two models to be wrong.
    examiner = replace(examiner, alignment=ledger.kept[0].found.examination.comparator.alignment)
    survey = Survey(examiner, ledger)

    # 2. Run a recording's other sizes, and the user's other samples. If there are none, vary what was generated.
    survey.run(resized, "given")
    if resized and survey.is_lossy:
        with survey.at_full_precision():
            survey.run(resized, "given")
    if given.count > 1:
        survey.run(_readable(examiner, given, ledger), "given")
        if survey.is_lossy:
            with survey.at_full_precision():
                survey.run(_read_again(examiner, given), "given")
    elif first.is_made_up:
        examiner.progress("Trying other generated inputs", 0, 0)
        varied = (Example(each, {}) for each in _apart(varied_samples(graph, options, first), ledger))
        _try_variants(examiner, survey, ledger, list(survey.explore(varied, "generated")))

    # 3. Search for an input that breaks the model, unless there is one by now.
    if options.hunt:
        from ..inputs.hunting import hunted_samples  # It brings numpy.random, which given inputs never need.

        def hunted() -> Iterator[Sample]:
            return _apart(hunted_samples(graph, options, first), ledger)

        hunt(survey, ledger, hunted, options.hunt, examiner.progress)


def builds_for(examiner: Examiner, given: GivenSamples) -> int:
    """Return how many engines a healthy model needs. Other samples share one at each precision, if shapes allow."""
    sides, alignment, first = examiner.sides, examiner.alignment, given.first.sample
    if not (planned := planned_builds(sides, alignment, first)):
        return 0
    building = [side for side in sides.values() if side.traits.builds_engines]
    if given.count > 1 or examiner.options.hunt:
        return planned + sum(1 + bool(side.spec.precision_settings()) for side in building)
    return planned + len(building) * any(varied_samples(alignment.graph, examiner.options, first))


def _other_sizes(given: GivenSamples, ledger: Ledger) -> list[Example]:
    """Return the other sizes of a recording that the model takes. A fault of the first would only show again."""
    replayed = ledger.kept[0].found.replayed
    if not (replayed and replayed.recording.manifest and replayed.outputs):
        return []
    if any(each.finding.wrong_side == "both" for each in ledger.faults):
        if replayed.recording.at_other_sizes:
            ledger.notes.append("The recording's other sizes were not tried, as the first shows a fault.")
        return []
    taken = [each for each in given.at_other_sizes(replayed.places) if isinstance(each, Example)]
    if not taken:
        ledger.notes.append(
            "Only one input size was compared, as there is no other that both the module and the export take."
        )
    return taken


def _apart(made_up: Iterable[Sample], ledger: Ledger) -> Iterator[Sample]:
    """A file of the user's may have the name of a sample that we make up, above all if it was saved from one."""
    given = {name for name, each in ledger.samples.items() if each.origin == "given"}
    return (each.renamed(f"{each.name} (made up)", each.tried) if each.name in given else each for each in made_up)


def _try_variants(examiner: Examiner, survey: Survey, ledger: Ledger, variants: Sequence[Example]) -> None:
    """Each shape and each precision may cost an engine, and samples that nobody asked for are worth only one."""
    if not any(side.traits.builds_engines for side in examiner.sides.values()):
        survey.run(variants, "generated")
        if survey.is_lossy:
            with survey.at_full_precision():
                survey.run(variants, "generated")
    elif variants:
        survey.run(variants[:1], "generated")
        first, *others = (each.sample for each in variants)
        spared = [f"{first.tried} at full precision"] * (survey.is_lossy and not ledger.samples[first.name].examined)
        if spared := spared + [each.tried for each in others]:
            note = f"Not tried, since each may cost an engine: {'; '.join(spared)}."
            ledger.notes.append(f"{note} To check such inputs, choose them (--shape or --inputs).")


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


def _read_again(examiner: Examiner, given: GivenSamples) -> Iterator[Example]:
    for done, each in enumerate(given.read()):
        examiner.progress("Running each sample at full precision", done, given.count)
        if isinstance(each, Example):
            yield each
