"""The method, as the list of its stages. docs/verdict.md walks through it with an example."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..comparison.alignment import Alignment, Block
from ..comparison.comparator import Comparator
from ..comparison.side import ModelSide, Side, lowest_precision
from ..comparison.trace import Trace
from ..comparison.tracing import windows_of
from ..diagnosis.causes import LowerPrecision
from ..inputs.recording import Recording
from ..inputs.sample import Sample
from ..options import Options
from ..progress import Progress
from ..store.results import Role
from ..tensors.dtypes import coarsest
from ..tensors.workspace import Values
from .investigation import Examination, Investigation, Keep, keep_nothing
from .stages.bodies import examine_bodies
from .stages.conversion_cost import with_conversion_cost
from .stages.diagnose import diagnose, diagnose_unexpected
from .stages.doubtful_runs import has_varied
from .stages.expected import check_expected
from .stages.groups import Groups, search_groups
from .stages.inner_faults import InnerFaults
from .stages.isolate import isolate
from .stages.later_runs import search_later_runs, session_of_body
from .stages.mismatches import without_mismatches
from .stages.recording import replay_recording
from .stages.screen import screen
from .stages.settings import chosen_precision, diagnose_narrowed, run_as_given
from .stages.untouched import Untouched, judge_untouched, run_untouched
from .stages.weigh import weigh
from .stages.workaround import with_workaround


def investigate(
    sides: Mapping[Role, ModelSide],
    alignment: Alignment,
    arbiter: Side,
    sample: Sample,
    expected: Values,
    options: Options,
    progress: Progress,
    keep: Keep = keep_nothing,
    session: Sequence[Values] = (),
    recording: Recording | None = None,
) -> Investigation:
    """`keep` gets what is known after each step, in case the user stops the run.

    `session` has the feeds of an earlier session's runs, if its last run went wrong.
    """
    # The error of TF32 or float16 would bury a small fault, so such settings are off at first.
    precise = {role: side.at_full_precision() for role, side in sides.items()}

    # 1. Run the model as it is, since watching its tensors changes how it is run.
    untouched = replace(run_untouched(precise, alignment, sample, progress), session=session)

    # 2 to 6. Find the blocks and the groups that fail.
    found = last = _examine(untouched, sides, alignment, options, progress, wanted=expected, keep=keep)
    untouched = found.untouched
    if coarser := without_mismatches(found, progress):  # Of two models.
        return investigate(sides, coarser, arbiter, sample, expected, options, progress, keep, session, recording)

    # 7. Do all this for the bodies of If, Loop and Scan too.
    def in_body(sides: Mapping[Role, ModelSide], alignment: Alignment, fed: Sample, disk: int) -> Investigation:
        body, within = alignment.graph, replace(options, disk=disk)
        runs = session_of_body(found.comparator, found.groups.failing, body)
        return investigate(sides, alignment, arbiter.on(body), fed, {}, within, progress, session=runs)

    examined = examine_bodies(found, sides, sample, options.disk_budget, in_body)
    inner = InnerFaults(found, examined)

    # 8. Hold both sides against the expected values. Those that go by other names are matched first.
    comparator, replayed = found.comparator, None
    if recording:
        replayed = replay_recording(comparator, recording, options.disk_budget - found.bytes_kept, progress)
        comparator, expected = replace(comparator, precision=replayed.precision), {**replayed.outputs, **expected}
    expectation = check_expected(comparator, untouched, expected, options.acceptable_error, progress)

    # 9. Find each fault's wrong side, cause and remedy.
    diagnoses = inner.among(diagnose(inner.unexplained(), arbiter, expectation, progress))

    # 10. If the user's own settings change the result, or a side chose a narrower float, look again at that precision.
    as_given, chosen = run_as_given(found, sides, progress), chosen_precision(diagnoses)
    if as_given or chosen:
        precision = coarsest([chosen, lowest_precision(sides.values()) if as_given else None])
        known = {block for each in diagnoses if not isinstance(each.cause, LowerPrecision) for block in each.blocks}
        last = _examine(as_given or untouched, sides, alignment, replace(options, disk=0), progress, precision, known)
        diagnoses += diagnose_narrowed(found, last, arbiter, diagnoses, progress)

    # 11. Ask what each difference does to the outputs. One that does no harm is a note, and no finding.
    diagnoses = weigh(diagnoses, found.comparator, last.whole, options.acceptable_error, progress)
    diagnoses = with_conversion_cost(found, last.whole, diagnoses, options.acceptable_error, progress)
    diagnoses += replayed.faults(expectation) if replayed else ()
    diagnoses += diagnose_unexpected(found.comparator, arbiter, expectation, diagnoses, progress)
    bodies = tuple(each for runs in examined.values() for run in runs for each in run.with_bodies)
    diagnoses = list(inner.resolved(diagnoses, expectation))

    # 12. Try the remedies on the untouched model. Those of a body wait for the model around it.
    if not alignment.graph.scope:
        diagnoses = with_workaround(diagnoses, found, last, chosen, progress)
    return Investigation(found, expectation, last.whole, tuple(diagnoses), bodies=bodies, replayed=replayed)


def planned_builds(sides: Mapping[Role, ModelSide], alignment: Alignment, sample: Sample) -> int:
    """Return how many engines a healthy model needs: at each precision the untouched model, and two for each window."""
    building = sum(side.traits.builds_engines for side in sides.values())
    if not building:
        return 0
    start = Trace.of(sides["baseline"], sample)
    windows = list(windows_of({role: replace(start, side=side) for role, side in sides.items()}, alignment.steady))
    precisions = 1 + any(side.spec.precision_settings() for side in sides.values())
    return building * (precisions * (1 + 2 * len(windows)) + (alignment.steady != alignment.blocks))


def _examine(
    untouched: Untouched,
    as_given: Mapping[Role, ModelSide],
    alignment: Alignment,
    options: Options,
    progress: Progress,
    precision: np.dtype | None = None,
    known: Collection[Block] = (),
    *,
    wanted: Collection[str] = (),
    keep: Keep = keep_nothing,
) -> Examination:
    """`precision` is the narrower float that a side computes in, and `known` has blocks that are blamed already."""
    comparator = replace(Comparator.of(untouched.traces, alignment, options.tolerance or 0.0), precision=precision)
    found = Examination.of(comparator, untouched)
    keep(found)

    # 2. Trace every block, and clear those that only round. The rest are suspects.
    screening = screen(comparator, untouched.traces, options.disk_budget, wanted, progress)
    comparator = replace(comparator, reference=screening.traces["baseline"])
    keep(found := replace(found, comparator=comparator, screening=screening, measurements=screening.settled))

    # 3. Run each suspect alone, on the same inputs on both sides.
    watchful = comparator.patient() if has_varied(comparator, untouched) else comparator
    for measurements in isolate(watchful, screening, untouched, known, progress):
        keep(found := replace(found, measurements=measurements))
    comparator = replace(comparator, own_units={block: each.units for block, each in found.measurements.items()})

    # 4. Hold the sessions' later runs against fresh sessions, where they look wrong.
    later = search_later_runs(comparator, untouched, found.measurements, as_given, progress)
    untouched = Untouched(untouched.traces, untouched.trial, later.runs, wrong_after_earlier_runs=later.wrong)
    comparator = comparator.patient(is_race_known=True) if later.is_unsteady else comparator
    keep(found := replace(found, untouched=untouched, groups=Groups(later.failing)))

    # 5. Judge the untouched runs, now that each block's own rounding is known.
    whole = judge_untouched(
        comparator, untouched, bool(known or any(each.failing for each in found.measurements.values())), progress
    )
    keep(found := replace(found, comparator=comparator, whole=whole))

    # 6. Search the innocent blocks for groups that fail only together.
    for groups in search_groups(comparator, untouched, whole, screening, found.measurements, later, progress):
        keep(found := replace(found, groups=groups))
    return found
