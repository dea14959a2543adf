"""Tell whether the faults that are known account for a failing sample, without going through it node by node.

They do if one of them shows in it, and the rest of the model passes once they are cut out. Each step takes all the
samples in turn, since a worker holds one session at a time.
"""

from collections.abc import Sequence

from ..comparison.alignment import Region
from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement, judge, within_noise
from ..comparison.trace import Trace
from ..diagnosis.causes import AnotherOrder
from ..diagnosis.diagnosis import Diagnosis
from ..parallel import at_once
from ..progress import Progress
from ..store.results import ROLES, Role
from .shared_session import Glance, SharedSession

_BEYOND_ANY_NOISE = 50


def _can_account(comparator: Comparator, fault: Diagnosis) -> bool:
    """To cut out a body, or the whole model, would hide any second fault in it."""
    region = fault.judgement.region
    is_own = set(region.blocks) <= set(comparator.alignment.steady) and not any(node.has_body for node in region.nodes)
    is_cut = bool(fault.blocks) and fault.judgement.trial.form != "untouched" and fault.wrong_side != "both"
    return is_own and is_cut and bool(isinstance(fault.cause, AnotherOrder) or fault.reaches_outputs)


def accounted_for(
    session: SharedSession, faults: Sequence[Diagnosis], glances: Sequence[Glance], progress: Progress
) -> dict[Glance, list[Diagnosis]]:
    """Return the samples that these faults account for, each with those that show in it."""
    comparator, alignment = session.precise, session.precise.alignment
    faults = [each for each in faults if _can_account(comparator, each)]
    glances = [each for each in glances if "expected" not in each.failing]
    if not (faults and glances):
        return {}
    session.hand_over()
    progress("Holding the failing samples against the known faults", 0, 0)
    blamed = {block for each in faults for block in (*each.blocks, *each.judgement.region.blocks)}
    rest = alignment.exposing_crossing([block for block in alignment.steady if block not in blamed])
    regions = (rest, *(each.judgement.region for each in faults))
    feeder = session.exposing([name for each in regions for name in each.inputs if name in alignment.producer])
    traces = {glance: trace for glance in glances if (trace := _traced(session, feeder, glance))}

    def judged(region: Region, glance: Glance, *, is_frozen: bool = False) -> Judgement:
        trial = traces[glance].trial(region, "screening" if region is rest else "exact")
        trial, timeout = trial.frozen() if is_frozen else trial, session.timeout(glance.origin)
        outcomes = at_once(lambda role: comparator.model_side(role).run(trial, timeout=timeout), ROLES)
        return judge(comparator, trial, done=[outcomes], measure_noise=False)

    shown: dict[Glance, list[Diagnosis]] = {}
    for fault in faults:
        known = fault.judgement
        again = {glance: judged(known.region, glance, is_frozen=known.trial.form == "frozen") for glance in traces}
        for glance, each in again.items():
            if known.symptom and known.symptom.resembles(each.symptom) and not _is_noise(comparator, each):
                shown.setdefault(glance, []).append(fault)
    others = {glance: judged(rest, glance) for glance in shown if rest.outputs}
    return {
        glance: each
        for glance, each in shown.items()
        if _fail_alike(glance, each) and (glance not in others or _passes(comparator, others[glance]))
    }


def _traced(session: SharedSession, feeder: Region, glance: Glance) -> Trace | None:
    """Return the sample with what the parts are fed, from a side that can run the model."""
    if not feeder.outputs:
        return glance.start
    role: Role = "candidate" if "baseline" in glance.whole.failures else "baseline"
    side = session.precise.model_side(role)
    outcome = side.run(glance.start.trial(feeder, "screening"), timeout=session.timeout(glance.origin))
    return None if outcome.failure else glance.start.with_values(outcome.values)


def _fail_alike(glance: Glance, faults: Sequence[Diagnosis]) -> bool:
    """Wrong values may make a later node fail, but then the user should see which."""
    return not glance.whole.failures or any(each.judgement.failures or each.kind == "shape" for each in faults)


def _is_noise(comparator: Comparator, judgement: Judgement) -> bool:
    is_near = all(each.score < _BEYOND_ANY_NOISE for each in judgement.differences.values())
    return is_near and _passes(comparator, judgement)


def _passes(comparator: Comparator, judgement: Judgement) -> bool:
    return not judgement.failures and (not judgement.symptom or within_noise(comparator, judgement) is not None)
