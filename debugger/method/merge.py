"""Make one result of what all the samples showed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..comparison.side import ModelSide
from ..diagnosis.causes import LossyCopy
from ..diagnosis.wording import sentence_of
from ..options import Options
from ..store.results import Comparison, NodeResult, Role, SampleResult
from ..store.run import SampleTensors
from ..text import counted, listed
from .examiner import Examined
from .hunt import hunt_in_words
from .ledger import Ledger
from .report import counts_of, summed_up, tensors_to_store

_MOST_LISTED = 5


def merged(ledger: Ledger, options: Options, run: str, notes: Sequence[str], *, is_complete: bool) -> Comparison:
    """The first finding's sample leads: it speaks wherever the result has room for only one."""
    valid = (each for each in ledger.kept if not each.invalid)
    lead = ledger.faults[0].examined if ledger.faults else next(valid, ledger.kept[0])
    samples, nodes = tuple(ledger.samples.values()), tuple(_nodes(ledger, lead))
    defects = {(each.scope, each.node): each for kept in reversed(ledger.kept) for each in kept.result.defects}
    found = replace(lead.found, is_complete=is_complete)
    doubt = _doubt(samples, lead)
    verdict, summary = summed_up(found, nodes, len(ledger.faults), list(defects.values()), options, doubt)
    hunted = [hunt_in_words(ledger, options.hunt)] if options.hunt and is_complete else []
    checked, unchecked = counts_of(nodes)
    return replace(
        lead.result,
        verdict=verdict,
        summary=summary,
        run=run,
        hunt=options.hunt,
        findings=tuple(each.finding for each in ledger.faults),
        defects=tuple(defects.values()),
        checked=checked,
        unchecked=unchecked,
        incomplete=not is_complete,
        notes=(
            *notes,
            *_remarks(ledger),
            *_notes_of_the_examined(ledger.kept),
            *_notes_on_the_others(samples),
            *ledger.notes,
            *hunted,
        ),
        samples=samples,
        nodes=nodes,
    )


def tensors_by_sample(ledger: Ledger, sides: Mapping[Role, ModelSide]) -> dict[str, SampleTensors]:
    """A finding's tensors go by its index in the merged result."""
    put = sides["baseline"].workspace.put
    stored: dict[str, SampleTensors] = {
        name: {("fed", "baseline"): put(sample.values)} for name, sample in ledger.fed.items()
    }
    for examined in ledger.kept:
        indices = {each.index: index for index, each in enumerate(ledger.faults) if each.examined is examined}
        stored[examined.sample.name] = {
            (indices[view] if isinstance(view, int) else view, source): values
            for (view, source), values in tensors_to_store(examined.found).items()
            if isinstance(view, str) or view in indices
        }
    first = ledger.kept[0].sample.name
    for role, side in sides.items():
        if defaults := {name: value for name, value in side.graph.defaults.items() if value is not None}:
            stored[first] = {**stored[first], ("default", role): put(defaults)}
    return stored


def _nodes(ledger: Ledger, lead: Examined) -> Iterator[NodeResult]:
    """Take each node from the sample that says most of it. Among equals the lead wins, so that its trace is whole."""
    blamed = {
        (each.sample, each.scope, name) for each in (fault.finding for fault in ledger.faults) for name in each.nodes
    }

    def says(node: NodeResult) -> int:
        if node.status == "culprit":
            return 3 if (node.sample, node.scope, node.name) in blamed else 1
        return 0 if node.status == "unchecked" else 2

    for versions in zip(*(each.result.nodes for each in dict.fromkeys([lead, *ledger.kept])), strict=True):
        yield max(versions, key=says)


def _doubt(samples: Sequence[SampleResult], lead: Examined) -> str:
    """Return why the samples keep the verdict from `agree`, unless the lead's own summary says so."""
    if lead.invalid:
        return f"the made-up inputs are not valid: {lead.invalid}. Give real ones (--inputs)."
    doubtful = [each for each in samples if each.verdict == "inconclusive" and not each.set_aside]
    if not doubtful or lead.result.verdict == "inconclusive":
        return ""
    first, are = doubtful[0], "is" if len(doubtful) == 1 else "are"
    return f"{len(doubtful):,} of {counted(len(samples), 'sample')} {are} inconclusive. '{first.name}': {first.reason}"


def _remarks(ledger: Ledger) -> Iterator[str]:
    for note, names in ledger.remarks.values():
        which = f" This concerns {counted(len(names), 'sample')}: {listed(names, _MOST_LISTED)}."
        yield note + which * (sum(each.origin == "given" for each in ledger.samples.values()) > 1)


def _notes_of_the_examined(kept: Sequence[Examined]) -> Iterator[str]:
    # That narrower types cost one sample little is misleading beside a finding that they cost another much.
    costs = [each for examined in kept for each in examined.found.diagnoses if isinstance(each.cause, LossyCopy)]
    told = set() if all(each.is_harmless for each in costs) else {sentence_of(each) for each in costs}
    for examined in kept:
        for note in examined.result.notes:
            if note not in told:
                yield f"With the sample '{examined.sample.name}': " * (examined is not kept[0]) + note
        told.update(examined.result.notes)


def _notes_on_the_others(samples: Sequence[SampleResult]) -> Iterator[str]:
    for each in samples:
        if each.set_aside and each.origin != "hunted" and len(samples) > 1:
            yield f"The sample '{each.name}' was set aside, and has no part in the verdict. {each.reason}"
    if unexplained := [each.name for each in samples if each.verdict == "diverges" and not each.findings]:
        yield (
            f"Not compared node by node, since samples that fail alike showed only the known faults: "
            f"{listed(unexplained, _MOST_LISTED)}. To rule out another fault, compare one of them alone (--sample)."
        )
