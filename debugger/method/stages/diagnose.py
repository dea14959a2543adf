"""Turn every region that fails into a diagnosis."""

from collections.abc import Sequence
from dataclasses import replace

from ...comparison.comparator import Comparator
from ...comparison.judge import Judgement
from ...comparison.side import Side
from ...diagnosis.causes import ChangedNode, ChangedWeight, InnerOverflow, LowerPrecision
from ...diagnosis.diagnosis import Diagnosis
from ...diagnosis.expectation import Expectation, shared_mistakes
from ...diagnosis.explain import EXPERIMENTS, explain, explain_whole_model
from ...progress import Progress

MOST_EXPLAINED = 12
# Later findings get only the experiments that say what kind of finding they are.
_ALWAYS_TRIED = (ChangedWeight, ChangedNode, InnerOverflow, LowerPrecision)


def diagnose(
    comparator: Comparator,
    arbiter: Side,
    failing: Sequence[Judgement],
    unlocated: Judgement | None,
    expectation: Expectation,
    progress: Progress,
) -> list[Diagnosis]:
    """Return the diagnoses in the order of the graph, and last the one that has no place in it."""
    failing = sorted(failing, key=lambda judgement: judgement.region.blocks[0].index)
    culprits = [block for judgement in failing for block in judgement.region.blocks]
    diagnoses = []
    for done, judgement in enumerate(failing):
        progress("Explaining the findings", done, len(failing))
        own = judgement.region.blocks
        known_side = expectation.wrong_side(own, [block for block in culprits if block not in own])
        in_full = done < MOST_EXPLAINED
        tried = EXPERIMENTS if in_full else _ALWAYS_TRIED
        diagnoses.append(explain(comparator, arbiter, judgement, known_side, tried=tried, seek_remedy=in_full))
    diagnoses = _with_precision_merged(diagnoses) + shared_mistakes(
        comparator, arbiter, expectation, culprits, progress
    )
    diagnoses.sort(key=_position)
    return diagnoses + ([explain_whole_model(comparator, unlocated)] if unlocated else [])


def _with_precision_merged(diagnoses: Sequence[Diagnosis]) -> list[Diagnosis]:
    """A backend that computes in a narrower float does so in node after node, but that is one fault."""
    lossy = [each for each in diagnoses if isinstance(each.cause, (InnerOverflow, LowerPrecision))]
    if len(lossy) < 2:
        return list(diagnoses)
    first = next((each for each in lossy if isinstance(each.cause, InnerOverflow)), lossy[0])
    blocks = tuple(dict.fromkeys(block for each in (first, *lossy) for block in each.blocks))
    merged = replace(first, blocks=blocks, shows_at=lossy[0].shows_at, repeats=len(lossy) - 1)
    return [merged, *(each for each in diagnoses if not any(each is one for one in lossy))]


def _position(diagnosis: Diagnosis) -> int:
    block = diagnosis.culprits[0] if diagnosis.culprits else diagnosis.shows_at
    return block.index if block else 0
