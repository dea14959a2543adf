"""What kind a stored finding of two models is."""

from ..store.results import Finding
from . import causes


def is_of_conversion(finding: Finding) -> bool:
    """Whether the two models differ there, whatever runs them."""
    kinds: list[type[causes.Cause]] = [*causes.Change.__subclasses__(), causes.LossyCopy, causes.LostRange]
    return finding.diagnosis is not None and finding.diagnosis.id in {each.id for each in kinds}


def is_a_cost(finding: Finding) -> bool:
    """Whether it is what the copy's narrower types cost the outputs, and no fault of one region."""
    return finding.diagnosis is not None and finding.diagnosis.id == causes.LossyCopy.id


def is_hidden_on_cpu(finding: Finding) -> bool:
    return finding.diagnosis is not None and finding.diagnosis.parameters.get("seen_error") is not None
