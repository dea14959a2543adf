"""A runtime may believe the shapes that a model declares. Where one is false, the fault is the model's."""

from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement
from ..graph.dataflow import outputs_of
from ..graph.declared import false_shapes
from ..graph.graph import clear_declared_shapes
from ..store.results import ROLES, Role, opposite
from .causes import FalseShape


def false_shape(comparator: Comparator, judgement: Judgement) -> tuple[FalseShape, Role] | None:
    """Return the cause and the side that believes it, if a declared shape is false and the fault needs it."""
    reference, trial, symptom = comparator.reference, judgement.trial, judgement.symptom
    assert symptom is not None
    if symptom.kind in ("hang", "nondeterministic"):
        return None
    real = {name: stored.shape for name, stored in reference.values.items()}
    touched = {*outputs_of(trial.region.blocks)}
    for role in symptom.sides or reversed(ROLES):
        side = comparator.model_side(role)
        if not (false := [name for name in false_shapes(side.graph, real, reference.symbols) if name in touched]):
            continue
        model = side.model_of(trial)
        clear_declared_shapes(model.graph)
        outcomes = {role: side.run(trial, model=model), opposite(role): judgement.outcomes[opposite(role)]}
        if not outcomes[role].failure and judgement.matches(*(outcomes[each].values for each in ROLES)):
            return FalseShape(false[0]), role
    return None
