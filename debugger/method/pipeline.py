"""The method, as the list of its stages. docs/verdict.md walks through it with an example."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..comparison.alignment import Alignment, Block
from ..comparison.comparator import Comparator
from ..comparison.judge import Judgement
from ..comparison.side import ModelSide, Side
from ..diagnosis.diagnosis import Diagnosis
from ..diagnosis.expectation import Expectation
from ..inputs.sample import Sample
from ..options import Options
from ..progress import Progress
from ..store.results import Role
from ..tensors.workspace import Values
from .stages.diagnose import diagnose
from .stages.expected import check_expected
from .stages.groups import Groups, search_groups
from .stages.isolate import isolate
from .stages.measurement import Measurement
from .stages.screen import Screening, screen
from .stages.settings import blame_settings, judge_as_given
from .stages.untouched import Untouched, judge_untouched, run_untouched


@dataclass(frozen=True)
class Investigation:
    """What the stages found, for one sample."""

    alignment: Alignment
    untouched: Untouched
    screening: Screening
    measurements: Mapping[Block, Measurement]
    groups: Groups
    expectation: Expectation
    as_given: Judgement
    """The untouched model, on the backends just as the user named them."""
    diagnoses: tuple[Diagnosis, ...]


def investigate(
    sides: Mapping[Role, ModelSide],
    alignment: Alignment,
    arbiter: Side,
    sample: Sample,
    expected: Values,
    options: Options,
    progress: Progress,
) -> Investigation:
    tolerance = options.tolerance or 0.0
    # The error of TF32 or float16 would bury a real fault, so such settings are off until the last stage.
    precise = {role: side.at_full_precision() for role, side in sides.items()}

    # 1. Run the model as it is, since watching its tensors changes how it is run.
    untouched = run_untouched(precise, alignment, sample, progress)

    # 2. Trace every block, and clear those that only round. The rest are suspects.
    screening = screen(untouched.traces, alignment, tolerance, options.disk_budget, expected, progress)
    comparator = Comparator.of(screening.traces, alignment, tolerance)

    # 3. Run each suspect alone, on the same inputs on both sides.
    measurements = isolate(comparator, screening, untouched, progress)
    culprits = [each.failing for each in measurements.values() if each.failing]
    comparator = replace(comparator, own_units={block: each.units for block, each in measurements.items()})

    # 4. Judge the untouched runs, now that each block's own rounding is known.
    whole = judge_untouched(comparator, untouched, culprits, progress)

    # 5. Search the innocent blocks for groups that fail only together.
    groups = search_groups(comparator, untouched, whole, screening, measurements, progress)

    # 6. Hold both sides against the expected values.
    expectation = check_expected(comparator, untouched, expected, progress)

    # 7. Find each fault's wrong side, cause and remedy.
    faults = diagnose(comparator, arbiter, [*culprits, *groups.failing], groups.unlocated, expectation, progress)

    # 8. Run the model with the user's own settings, and blame them if that changes it.
    specs = {role: side.spec for role, side in sides.items()}
    as_given = judge_as_given(comparator, specs, untouched, whole, progress)
    of_settings = blame_settings(comparator, specs, untouched, whole, as_given, faults)

    diagnoses = (*faults, *of_settings)
    return Investigation(alignment, untouched, screening, measurements, groups, expectation, as_given, diagnoses)
