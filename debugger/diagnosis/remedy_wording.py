"""Remedies in words, which say only what was seen, and as lines of Python."""

from collections.abc import Mapping, Sequence

from ..runtimes.spec import NO_TF32, Setting, Spec
from ..store.results import Role
from .diagnosis import Diagnosis
from .remedies import ChangeSession, DisableOptimizers, RaisePrecision, Remedy


def of_remedies(diagnosis: Diagnosis, fault: str = "it") -> str:
    """Return the clause that ends a finding's sentence, if it has a remedy. `fault` is the word for the finding."""
    of_model, of_cut = diagnosis.remedies, diagnosis.cut_remedies
    if of_model:
        return f"; {_cure(of_model)} cures {'the whole model' if of_cut else fault}"
    if not of_cut:
        return ""
    where = " when cut out" * (diagnosis.judgement.trial.form != "untouched")
    return f"; {_cure(of_cut)} cures {fault}{where}, but was not seen to cure the whole model"


def passes_in(remedies: Sequence[Remedy]) -> tuple[str, ...]:
    return tuple(name for each in remedies if isinstance(each, DisableOptimizers) for name in each.optimizers)


def workaround_of(remedies: Sequence[Remedy], specs: Mapping[Role, Spec]) -> str:
    """Return one session for each side that has remedies."""
    roles = dict.fromkeys(each.side for each in remedies)
    lines = []
    for role in roles:
        own = [each for each in remedies if each.side == role]
        lines += [f"# On the {role}:"] * (len(roles) > 1)
        lines += [
            f"# Set {_setting(one)}." for each in own if isinstance(each, RaisePrecision) for one in each.settings
        ]
        if not all(isinstance(each, RaisePrecision) for each in own):
            settings = [
                one for each in own if isinstance(each, RaisePrecision | ChangeSession) for one in each.settings
            ]
            lines.append(specs[role].with_settings(settings).workaround(passes_in(own)))
    return "\n".join(lines)


def _cure(remedies: Sequence[Remedy]) -> str:
    return " and ".join(map(_change, remedies))


def _change(remedy: Remedy) -> str:
    match remedy:
        case DisableOptimizers(_, optimizers):
            return f"turning off {' and '.join(optimizers)}"
        case RaisePrecision(_, settings) | ChangeSession(_, settings):
            return f"setting {' and '.join(map(_setting, settings))}"
    raise NotImplementedError(f"The remedy '{remedy.id}' has no wording.")


def _setting(setting: Setting) -> str:
    return f"{setting.name}={setting.value}" + " (no TF32)" * (setting == NO_TF32)
