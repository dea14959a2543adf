"""Diagnose one region that fails: the wrong side, the cause and the remedy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import onnx

from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement
from ..comparison.side import ModelSide, Side
from ..comparison.trial import Trial
from ..store.results import ROLES, Role, WrongSide, opposite
from . import causes, patterns, precision, unspecified
from .attributes import another_attribute, ignored_input
from .diagnosis import Diagnosis
from .false_shapes import false_shape
from .later_runs import later_run
from .mismatch import Mismatch
from .regions import one_region
from .remedies import fewest_session_settings, remedy_for
from .ties import broken_tie
from .wrong_side import as_wrong_side, wrong_side

EXPERIMENTS: Mapping[type[causes.Pattern], Callable[[Mismatch], causes.Pattern | None]] = {
    causes.AnotherOrder: unspecified.another_order,
    causes.UndefinedValue: unspecified.undefined_value,
    causes.InnerOverflow: precision.inner_overflow,
    causes.LowerPrecision: precision.lower_precision,
    causes.FrozenDimension: patterns.frozen_dimension,
    causes.ConstantOutput: patterns.constant_output,
    causes.BrokenTie: broken_tie,
    causes.AnotherAttribute: another_attribute,
    causes.IgnoredInput: ignored_input,
    causes.PermutedAxes: patterns.permuted_axes,
    causes.WrappedInteger: patterns.wrapped_integer,
    causes.LostNan: patterns.lost_nan,
    causes.LostInfinity: patterns.lost_infinity,
    causes.ScaledOutput: patterns.scaled_output,
    causes.OneRegion: one_region,
}
"""The experiment that confirms each cause. They are tried in this order, and the first to confirm is the answer."""


def explain(
    comparator: Comparator,
    arbiter: Side,
    judgement: Judgement,
    known_side: WrongSide = "unknown",
    *,
    tried: Iterable[type[causes.Pattern]] = EXPERIMENTS,
    seek_remedy: bool = True,
) -> Diagnosis:
    """`known_side` is what expected values have shown. Only the `tried` causes get their experiment."""
    seen = Diagnosis.of(judgement, comparator.reference)
    if judgement.trial.earlier:
        return _explain_later_run(comparator, seen, seek_remedy)
    if believed := false_shape(comparator, judgement):
        cause, believer = believed
        remedy = remedy_for(comparator, judgement, [believer]) if seek_remedy else None
        return replace(seen, cause=cause, suspect=believer, remedies=(remedy,) if remedy else ())
    if overflowing := precision.overflow_in_group(comparator, judgement):
        shapes = tuple(map(comparator.reference.shape, overflowing.nodes[0].inputs))
        # What the sides differ in is a later tensor, which would mislead beside this node's name.
        seen = replace(seen.at(overflowing), tensor=overflowing.outputs[0], evidence={}, input_shapes=shapes)
        return replace(seen, kind="precision", cause=causes.Float16Overflow(), wrong_side=known_side)
    blamed = wrong_side(comparator, arbiter, judgement) if known_side == "unknown" else known_side
    suspects = suspects_of(blamed)
    remedy = remedy_for(comparator, judgement, suspects) if seek_remedy else None
    pattern, suspect = confirmed_cause(comparator, judgement, suspects, tried)
    return replace(
        seen,
        kind="precision" if isinstance(pattern, causes.LostPrecision) else seen.kind,
        wrong_side="unknown" if isinstance(pattern, causes.Unspecified) else blamed,
        cause=pattern,
        suspect=suspect,
        remedies=(remedy,) if remedy else (),
        is_valid_model=any(_is_valid(comparator.model_side(role), judgement.trial) for role in judgement.failures),
    )


def explain_whole_model(comparator: Comparator, whole: Judgement) -> Diagnosis:
    """Diagnose an untouched model that fails although no part of it does."""
    assert whole.symptom is not None
    blamed = "unknown" if whole.symptom.kind == "error" else as_wrong_side(whole.symptom.sides)
    seen = replace(Diagnosis.of(whole, comparator.reference), blocks=(), needs_context=True, shows_at=None)
    if whole.trial.earlier:
        return _explain_later_run(comparator, seen, seek_remedy=True)
    remedy = fewest_session_settings(comparator, whole, suspects_of(blamed))
    return replace(seen, wrong_side=blamed, cause=causes.WholeModelOnly(), remedies=(remedy,) if remedy else ())


def suspects_of(blamed: WrongSide) -> list[Role]:
    """Return the sides that may be wrong, the likelier first."""
    return [role for role in reversed(ROLES) if blamed != opposite(role)]


def experiments_for(pattern: str) -> list[type[causes.Pattern]]:
    """Return the cause that a stored finding's `pattern` stands for, if it has an experiment."""
    return [cause for cause in EXPERIMENTS if cause.id == pattern]


def confirmed_cause(
    comparator: Comparator, judgement: Judgement, suspects: Sequence[Role], tried: Iterable[type[causes.Pattern]]
) -> tuple[causes.Pattern | None, Role]:
    """Return the first cause that its experiment confirms, and the side that it holds for."""
    mismatches = [Mismatch(comparator, judgement, role) for role in suspects]
    if mismatches[0].is_of_arrays:
        for cause in tried:
            # Some attribute often turns a wrong output into the right one, so only one side gets those experiments.
            for mismatch in mismatches if issubclass(cause, causes.LostPrecision) else mismatches[:1]:
                if pattern := EXPERIMENTS[cause](mismatch):
                    return pattern, mismatch.role
    return None, suspects[0]


def _explain_later_run(comparator: Comparator, seen: Diagnosis, seek_remedy: bool) -> Diagnosis:
    cause, wrong = later_run(comparator, seen.judgement)
    remedy = remedy_for(comparator, seen.judgement, wrong[:1]) if seek_remedy else None
    return replace(
        seen,
        cause=cause,
        wrong_side=as_wrong_side(wrong),
        suspect=wrong[0] if wrong else "candidate",
        remedies=(remedy,) if remedy else (),
    )


def _is_valid(side: ModelSide, trial: Trial) -> bool:
    model = side.model_of(trial)
    context = onnx.checker.C.CheckerContext()
    context.ir_version = model.ir_version
    context.opset_imports = {opset.domain: opset.version for opset in model.opset_import}
    try:
        for node in trial.region.cut(side.graph).nodes:
            if not node.has_body:
                onnx.checker.check_node(node.proto, context)
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True
