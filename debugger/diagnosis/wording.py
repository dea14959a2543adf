"""The last step: turn a diagnosis into a `Finding`, with its sentence. Two more modules of wording help it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from ..comparison.judge import Judgement
from ..graph.node import Node
from ..inputs.recording import TOP
from ..runtimes.spec import Spec
from ..store.results import ROLES, CauseInfo, Finding, RemedyInfo, Role, opposite
from ..text import counted, format_shape, listed, percent
from . import causes
from .conversion_wording import of_change, of_lossy_copy
from .diagnosis import Diagnosis
from .remedies import Remedy
from .remedy_wording import of_remedies, passes_in, workaround_of

_FAILURES = {"error": "raises an error", "crash": "crashes", "hang": "hangs"}
_MOST_SUBMODULES = 3
_OPENINGS = {"both": "Both sides are wrong", "unknown": "The sides differ"}


def finding_of(
    diagnosis: Diagnosis, specs: Mapping[Role, Spec], sample: str = "", error: float | None = None
) -> Finding:
    """`specs` are the backends as the workaround is to name them, and `error` is the outputs' largest."""
    judgement, cause, remedies = diagnosis.judgement, diagnosis.cause, diagnosis.remedies
    failure = judgement.symptom.failure if judgement.symptom else None
    return Finding(
        kind=diagnosis.kind,
        nodes=tuple(node.name for node in diagnosis.nodes),
        needs_context=diagnosis.needs_context,
        needs_body=diagnosis.needs_body,
        wrong_side=diagnosis.wrong_side,
        optimizers=_optimizers(diagnosis),
        cause=sentence_of(diagnosis, error),
        pattern=cause.id if isinstance(cause, causes.Pattern) else "",
        message=failure.message if failure else "",
        workaround=workaround_of(remedies, specs),
        input_shapes=tuple(map(format_shape, diagnosis.input_shapes)),
        tensor=diagnosis.tensor,
        difference=judgement.differences.get(diagnosis.tensor or "") if diagnosis.evidence else None,
        reaches_outputs=diagnosis.reaches_outputs,
        other_nodes=tuple(dict.fromkeys(node.name for block in diagnosis.blocks for node in block.other_core)),
        submodules=cause.submodules if isinstance(cause, causes.Departure) else (),
        ranking=diagnosis.ranking,
        sample=sample,
        scope=diagnosis.nodes[0].scope if diagnosis.nodes else (),
        iterations=diagnosis.iterations,
        diagnosis=CauseInfo(id=cause.id, parameters=_parameters(cause)) if cause else None,
        remedies=tuple(map(_info, remedies)),
        cut_remedies=tuple(map(_info, diagnosis.cut_remedies)),
    )


def _info(remedy: Remedy) -> RemedyInfo:
    return RemedyInfo(id=remedy.id, side=remedy.side, parameters=_parameters(remedy))


def _optimizers(diagnosis: Diagnosis) -> tuple[str, ...]:
    """Prefer the passes that cure the model, unless those of other faults are among them."""
    of_model, of_cut = passes_in(diagnosis.remedies), passes_in(diagnosis.cut_remedies)
    return of_cut if diagnosis.shares_remedies else of_model or of_cut


def _parameters(data: causes.Cause | Remedy) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode({key: value for key, value in vars(data).items() if key != "side"}))


def sentence_of(diagnosis: Diagnosis, error: float | None = None) -> str:
    return f"{_sentence(diagnosis, error)}."


def _sentence(diagnosis: Diagnosis, error: float | None) -> str:
    match diagnosis.cause:
        case causes.Float16Overflow():
            return (
                f"{diagnosis.nodes[0].label} is the first node to overflow float16, whose largest value is 65504; "
                "only a backend that keeps float32 between nodes gets past it"
            )
        case causes.Change() as cause:
            return of_change(diagnosis, cause, lambda inner: _clause(inner, diagnosis.judgement))
        case causes.LossyCopy() as cause:
            return of_lossy_copy(diagnosis, cause)
        case causes.LossySetting() as cause:
            return _of_setting(diagnosis, cause)
        case causes.LowerPrecision() as cause:
            return _of_narrow_float(diagnosis, cause, error) + of_remedies(diagnosis)
        case causes.NarrowModel(error):
            return (
                f"The sides agree with each other, but the model's narrow types give '{diagnosis.tensor}' "
                f"an error of {percent(error)} against the expected values"
            )
        case causes.AnotherOrder():
            return f"{diagnosis.nodes[0].label} picks the same elements in another order, which sorted=0 allows"
        case causes.UndefinedValue(source, dtype):
            effect = "reaches an output" if diagnosis.reaches_outputs else "reaches no output"
            effect = "" if diagnosis.reaches_outputs is None else f", which {effect}"
            cast = f"{diagnosis.nodes[0].label} casts {source:g} to {dtype}"
            return f"{cast}. That is undefined, and each side gives another value{effect}"
        case causes.Departure() as cause:
            return _of_departure(diagnosis, cause)
        case causes.SharedMistake() as cause:
            return _of_shared_mistake(diagnosis, cause)
        case causes.WholeModelOnly():
            return _of_whole_model(diagnosis.judgement) + of_remedies(diagnosis)
    return _of_region(diagnosis)


def _of_region(diagnosis: Diagnosis) -> str:
    judgement = diagnosis.judgement
    symptom, nodes = judgement.symptom, judgement.region.nodes
    assert symptom is not None
    text = _what_happens(diagnosis)
    if not diagnosis.blocks:
        text += "; no part of the model shows that when cut out"
    elif judgement.region.is_group:
        text += f"; it needs {_listed(nodes)} together"
    text += "; it happens only inside a body" * diagnosis.needs_body
    text += of_remedies(diagnosis)
    if fallbacks := [place for outcome in judgement.outcomes.values() for place in outcome.fallbacks.values()]:
        text += f" (note that {'it' if len(nodes) == 1 else 'a part'} fell back to {fallbacks[0]})"
    if symptom.failure and symptom.kind == "error":
        text += f"; the runtime says: {symptom.failure.brief}"
    if diagnosis.repeats:
        text += f", at {nodes[0].label}; {diagnosis.repeats} more lose precision"
    return text


def _what_happens(diagnosis: Diagnosis) -> str:
    judgement, blamed = diagnosis.judgement, diagnosis.wrong_side
    symptom, nodes = judgement.symptom, judgement.region.nodes
    assert symptom is not None
    if isinstance(diagnosis.cause, causes.LaterRun):
        return _of_later_run(diagnosis, diagnosis.cause)
    if isinstance(diagnosis.cause, causes.FalseShape):
        effect = _FAILURES.get(symptom.kind, "gives another result")
        return (
            f"The model is at fault, and not the runtime: it declares a false shape for '{diagnosis.cause.tensor}'. "
            f"The {diagnosis.suspect} believes that and {effect}, but agrees once no shape is declared"
        )
    if symptom.failure:
        role, shapes = symptom.sides[0], ", ".join(map(format_shape, diagnosis.input_shapes))
        what = (nodes[0].label if len(nodes) == 1 else "these nodes") + f" with inputs {shapes}" * bool(shapes)
        valid = "is valid and " * (blamed == role and diagnosis.is_valid_model)
        return f"The {role} {_FAILURES[symptom.kind]} on {what}, although the model {valid}runs on the {opposite(role)}"
    if symptom.kind == "nondeterministic":
        who = "Both sides are" if len(symptom.sides) == 2 else f"The {symptom.sides[0]} is"
        return f"{who} nondeterministic here: the result changes from run to run on the same inputs"
    opening = _OPENINGS.get(blamed, f"The {blamed} is wrong")
    if diagnosis.cause is None:
        return f"{opening}: {_observation(judgement)}"
    clause = _clause(diagnosis.cause, judgement)
    return f"{opening}: {clause}" if blamed in ROLES else f"{opening}; on the {diagnosis.suspect}, {clause}"


def _of_later_run(diagnosis: Diagnosis, cause: causes.LaterRun) -> str:
    symptom = diagnosis.judgement.symptom
    assert symptom is not None
    who = "Each side" if diagnosis.wrong_side == "both" else f"The {diagnosis.suspect}"
    when = f"in run {cause.run} of a session, after {counted(cause.run - 1, 'run')} with {cause.after}"
    text = f"{who} {_FAILURES.get(symptom.kind, 'is wrong')} {when}, although a fresh session is right"
    if cause.returns:
        return f"{text}: it returns the result of {'its first run' if cause.returns == 'first' else 'the run before'}"
    return text if symptom.failure else f"{text}: {_observation(diagnosis.judgement)}"


def _clause(cause: causes.Cause, judgement: Judgement) -> str:
    """Say what the suspect side does."""
    match cause:
        case causes.InnerOverflow("result"):
            return "it overflows float16, whose largest value is 65504"
        case causes.InnerOverflow():
            return "it overflows inside, as float16 would: for smaller values the sides agree"
        case causes.FrozenDimension(axis, size):
            return f"its dynamic dimension {axis} is frozen at {size}, and no longer follows the input"
        case causes.ConstantOutput(True, value):
            return f"its output is a constant {value:g} whatever the input"
        case causes.ConstantOutput():
            return "its output is constant: the same values whatever the input"
        case causes.BrokenTie(attribute):
            return "it breaks a tie the other way" + (f" ({_clause(attribute, judgement)})" if attribute else "")
        case causes.AnotherAttribute(node, op_type, name, stated, acts_as):
            owner = "the node" if len(judgement.region.nodes) == 1 else f'{op_type} "{node}"'
            acts = f"ignores {name}" if acts_as is None else f"behaves as {name}={_value(acts_as)}"
            return f"it {acts}, but {owner} {'leaves it unset' if stated is None else f'says {_value(stated)}'}"
        case causes.IgnoredInput(node, op_type, name):
            return f"it ignores the input {name}" + f' of {op_type} "{node}"' * (len(judgement.region.nodes) > 1)
        case causes.PermutedAxes(order):
            return f"its output has the right values with the axes permuted as {list(order)}"
        case causes.WrappedInteger(dtype, "wraps"):
            return f"an integer wrapped around, as in {dtype}"
        case causes.WrappedInteger(dtype, how):
            other = "" if how == "saturates" else ", where the other side's wrapped around"
            return f"an integer saturated at the limits of {dtype}{other}"
        case causes.LostNan(replacement):
            return f"it gives {replacement:g} where the other side gives NaN"
        case causes.LostInfinity(replacement):
            return f"it gives a value of size {replacement:g} where the other side gives an infinity"
        case causes.ScaledOutput(factor):
            return f"its output is the other side's times {factor:.6g}"
        case causes.OneRegion():
            return f"only {_region(cause, _size(judgement))}"
    raise NotImplementedError(f"The cause '{cause.id}' has no wording.")


def _region(region: causes.OneRegion, size: int) -> str:
    match region.part:
        case "element":
            return f"the element {list(region.index)} is wrong"
        case "channel" | "index":
            return f"{region.part} {region.index[0]} of axis {region.axis} is wrong"
        case "tail" | "last row":
            row = ", a border row" * (region.part == "last row")
            return f"the tail is wrong: the last {region.length} of {size} elements{row}"
        case "border" | "row ends":
            ends = ", at the tail of each row" * (region.part == "row ends")
            return f"a border {counted(region.length or 0, 'element')} wide is wrong{ends}"
        case "axis tail":
            return f"the tail of axis {region.axis} is wrong, from index {region.index[0]} on"


def _of_setting(diagnosis: Diagnosis, cause: causes.LossySetting) -> str:
    effect = f"gives the output '{cause.output}' an error of {percent(cause.error)}"
    most = f", most of all at {diagnosis.nodes[0].label}" if diagnosis.nodes else ""
    return f"The {diagnosis.suspect} computes at lower precision{most}, which {effect}{of_remedies(diagnosis, 'that')}"


def _of_narrow_float(diagnosis: Diagnosis, cause: causes.LowerPrecision, error: float | None) -> str:
    more = f" and {counted(diagnosis.repeats, 'more node')}" * bool(diagnosis.repeats)
    cost = "" if error is None else f"; the outputs' error is at most {percent(error)}"
    return f"The {diagnosis.suspect} {_narrowing(cause)}, at {diagnosis.nodes[0].label}{more}{cost}"


def _narrowing(cause: causes.LowerPrecision) -> str:
    match cause.narrowed:
        case "result":
            return f"computes in {cause.narrow_type}, not in {cause.declared_type}"
        case "inputs":
            return f"rounds its inputs to {cause.narrow_type}"
        case "accuracy_level":
            return f"computes in {cause.narrow_type}, as the attribute accuracy_level allows"


def _of_shared_mistake(diagnosis: Diagnosis, cause: causes.SharedMistake) -> str:
    judgement, nodes = diagnosis.judgement, diagnosis.nodes
    truth = f"the expected '{judgement.worst}'"
    if cause.truth == "arbiter":
        truth = "the operator's definition, computed in float64"
    opening = f"Both sides are wrong: they agree with each other, but not with {truth}"
    if cause.overflows:
        return f"{opening}, after {nodes[0].label} overflows float16"
    text = f"{opening} ({_observation(judgement)})"
    if cause.is_located:
        return text
    return (
        f"{text}. Any of the {len(nodes)} nodes that lead to it may be why: "
        "add some of their outputs to the expected values (--expected) to narrow this down"
    )


def _of_departure(diagnosis: Diagnosis, cause: causes.Departure) -> str:
    judgement, nodes = diagnosis.judgement, diagnosis.nodes
    separator = " and " if len(cause.submodules) == 2 else ", "
    names = listed([f"'{name}'" for name in cause.submodules], _MOST_SUBMODULES, separator)
    where = f"the submodule{'s' * (len(cause.submodules) > 1)} {names}"
    where = "the module's own forward" if cause.submodules == (TOP,) else where
    who, s = (nodes[0].label, "s") if len(nodes) == 1 else (_listed(nodes), "")
    if failure := judgement.failures.get("baseline"):
        effect = f"fail{s} ({failure.brief})"
    elif diagnosis.kind == "shape":
        effect = f"give{s} another shape ({judgement.differences[diagnosis.tensor or ''].detail})"
    else:
        effect = f"{'is' if s else 'are'} off by {percent(cause.error or 0)}"
    text = f"The model departs from the recording in {where}: fed the recorded values, {who} {effect}"
    if cause.size:
        text += f". This shows only with inputs of {cause.size}, so the export has probably frozen a size or a branch"
    if cause.is_guess:
        text += f". That holds if '{cause.recorded}' is the output '{diagnosis.tensor}', as only its shape suggests"
    return text + ". Or the recording was made with other inputs than these" * cause.has_unknown_inputs


def _of_whole_model(judgement: Judgement) -> str:
    symptom = judgement.symptom
    assert symptom is not None
    if symptom.failure:
        seen = f"the {symptom.sides[0]} fails ({symptom.failure.brief})"
    elif symptom.kind == "nondeterministic":
        seen = f"on the {' and the '.join(symptom.sides)}, '{judgement.worst}' changes from run to run"
    else:
        seen = f"in '{judgement.worst}', {_observation(judgement)}"
    return f"The untouched model diverges, but no part of it does when cut out: {seen}"


def _observation(judgement: Judgement) -> str:
    assert judgement.worst is not None
    difference = judgement.differences[judgement.worst]
    if difference.kind == "shape":
        return f"the output has another shape or type: {difference.detail}"
    return f"{difference.count:,} of {max(_size(judgement), difference.count):,} elements differ beyond rounding"


def _size(judgement: Judgement) -> int:
    return math.prod(judgement.outcomes["baseline"].values[judgement.worst or ""].shape or ())


def _listed(nodes: Sequence[Node]) -> str:
    if len(nodes) > 5:
        return f"the {len(nodes)} nodes from {nodes[0].label} to {nodes[-1].label}"
    return f"{', '.join(node.label for node in nodes[:-1])} and {nodes[-1].label}"


def _value(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
