"""The sentences for what differs between two models. The first is called the original, and the second the copy."""

from collections.abc import Callable, Sequence
from itertools import groupby

from ..store.summary import cost_in_words
from ..tensors.elements import are_labels
from ..text import counted, listed, percent
from . import causes
from .diagnosis import Diagnosis

_MOST_LISTED = 6
# The first model is trusted, so it is only news if expected values show that one to be wrong.
_OPENINGS = {"baseline": "The models differ, and the first is wrong", "both": "The models differ, and both are wrong"}


def of_change(diagnosis: Diagnosis, cause: causes.Change, clause: Callable[[causes.Cause], str]) -> str:
    """`clause` words what a region acts as."""
    symptom = diagnosis.judgement.symptom
    if symptom and symptom.failure:
        twins = listed([node.label for node in diagnosis.blocks[0].other_core], _MOST_LISTED)
        verb = {"crash": "crashes", "hang": "hangs"}.get(symptom.kind, "does not load or run")
        said = symptom.failure.brief.removeprefix("Load model from the model failed:")
        more = f" and {counted(diagnosis.repeats, 'more place')}" * bool(diagnosis.repeats)
        return f"The copy {verb} at {twins or 'this place'}{more}, where the original runs; the runtime says: {said}"
    text = f"{_OPENINGS.get(diagnosis.wrong_side, 'The models differ')}: {_what_changed(cause, clause)}"
    if diagnosis.is_harmless:
        return f"{text}. That is at {diagnosis.nodes[-1].label}, and moves no output beyond rounding, for these inputs"
    is_quantised = any(block.is_quantised for block in diagnosis.blocks) and isinstance(cause, causes.ChangedRegion)
    return text + ", by more than quantising explains" * is_quantised


def _what_changed(cause: causes.Change, clause: Callable[[causes.Cause], str]) -> str:
    match cause:
        case causes.ChangedWeight():
            return _changed_weight(cause)
        case causes.DroppedNode(node, op_type):
            return f'the copy lacks {op_type} "{node}", and the original gives the same result without it'
        case causes.AddedNode(node, op_type):
            return f'the copy has a further node, {op_type} "{node}", and without it the models agree'
        case causes.ChangedInput(tensor, other):
            return f"the copy reads '{other}' where the original reads '{tensor}'"
        case causes.ChangedNode():
            return _changed_node(cause)
        case causes.ChangedRegion(ours, theirs, acts_as, factor):
            what = f"the copy has {_operators(theirs)} in place of {_operators(ours)}, and"
            what = f"the copy's {_operators(ours)}" if ours == theirs else what
            if acts_as:
                return f"{what} {clause(acts_as).removeprefix('it ')}"
            return f"{what} gives " + (f"the original's result times {factor:.6g}" if factor else "another result")
    raise NotImplementedError(f"The cause '{cause.id}' has no wording.")


def _changed_weight(cause: causes.ChangedWeight) -> str:
    renamed = f' ("{cause.other_weight}" in the copy)' * (cause.other_weight != cause.weight)
    elements = f"{cause.changed or 0:,} of {counted(cause.size, 'element')}"
    how = "has another shape or type" if cause.changed is None else f"has other values in {elements}"
    if cause.values:
        how = f"is {cause.values[1]:.8g} in the copy and {cause.values[0]:.8g} in the original"
    if cause.clamped_at is not None:
        how = f"was clamped to {cause.clamped_at:g} in {elements}"
    elif cause.factor is not None:
        how = f"was multiplied by {cause.factor:.4g}"
    others = "".join(f', "{name}" differs too' for name in cause.others)
    return f'the weight "{cause.weight}"{renamed} {how}{others}, and with the same weights the models agree'


def _changed_node(cause: causes.ChangedNode) -> str:
    if cause.op_type != cause.other_op_type:
        return f"the copy has {cause.other_op_type} in place of {cause.op_type}"
    pairs = zip(cause.attributes, cause.values, strict=True)
    changes = [f"{name} is {after} in the copy and {before} in the original" for name, (before, after) in pairs]
    if cause.opsets:
        changes.append(f"{cause.op_type} is defined anew between opsets {cause.opsets[0]} and {cause.opsets[1]}")
    text = "; ".join(changes) or f"the copy's {cause.op_type} gives another result"
    if cause.cure is None:
        return text
    name, value = cause.cure
    setting = f"no {name}" if value is None else f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
    return f"{text}, and with {setting} in the copy the models agree"


def _operators(op_types: Sequence[str]) -> str:
    names = [name + f" x{count}" * (count > 1) for name, alike in groupby(op_types) for count in [len(list(alike))]]
    return listed(names, _MOST_LISTED, " + ") or "no node"


def of_lossy_copy(diagnosis: Diagnosis, cause: causes.LossyCopy) -> str:
    if not cause.saturating:
        return _of_cost(diagnosis, cause)
    nodes = listed([f'"{name}"' for name in cause.saturating], 2)
    return (
        f"{_of_cost(diagnosis, cause)}. On this CPU the integer kernel saturates at {nodes}; quantise with reduce_range"
    )


def _of_cost(diagnosis: Diagnosis, cause: causes.LossyCopy) -> str:
    types = " and ".join(cause.types) or "its narrower types"
    if diagnosis.is_harmless:
        text = f"The models differ in precision ({types}), which costs the outputs at most {percent(cause.error)}"
        if cause.true_error is None:
            return text
        return f"{text}, or {percent(cause.true_error)} with each result rounded as on a GPU (simulated)"
    text = f"In {types}, the output '{cause.output}' has an error of {percent(cause.error)}"
    if are_labels(diagnosis.judgement.outcomes["baseline"].values[cause.output].load()):
        text = f"In {types}, {percent(cause.error)} of the elements of the output '{cause.output}' change"
    if cause.channels:
        which = listed(list(map(str, cause.channels)), _MOST_LISTED)
        verb = (
            f"channels {which} of its axis {cause.axis} are"
            if cause.channels[1:]
            else f"channel {which} of its axis {cause.axis} is"
        )
        text += f", but {verb} ruined"
    text += ", apart from the other findings" * cause.is_apart_from_faults
    if cause.seen_error is not None:
        text += (
            f" when each result is rounded as on a GPU (simulated). The CPU hides that, and shows only "
            f"{percent(cause.seen_error)}, since it keeps float32 between nodes"
        )
    if cause.accounted is not None:
        return (
            f"{text}. The regions' own differences account for only {percent(cause.accounted)}, so the backend may go "
            "wrong where it runs them together. Compare the copy alone on two backends"
        )
    if diagnosis.ranking:
        text += f". It loses most at {diagnosis.nodes[0].label}: {cost_in_words(diagnosis.ranking[0])}"
    return text
