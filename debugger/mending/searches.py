"""Set a search up for a run. A 16-bit model may need a second one, in which its own float32 form is right."""

from dataclasses import dataclass

import numpy as np

from ..progress import Progress
from ..store.run import Run
from .checks import Checker
from .defects import Mends
from .deployment import Deployment
from .faults import faults_of, whole_check
from .goal import Limits
from .samples import expected_values, samples_of
from .search import Search
from .sides import Sides, is_only_expected, is_too_narrow
from .truth import Truth


@dataclass(frozen=True)
class Searches:
    run: Run
    start: Deployment
    mends: Mends
    limits: Limits
    progress: Progress

    def best(self, sides: Sides) -> Search:
        """A `precision` remedy changes the results of a 16-bit model, so the other side cannot judge it."""
        if not sides.has_16_bits:
            return self._searched(sides)
        if any(map(is_too_narrow, self.run.result.findings)):
            return self._searched(sides.in_float32())
        cheap = self._searched(sides, has_last_resorts=False)
        is_cured = not cheap.objection()  # Also where nothing can be checked.
        if is_cured and not any(each.kind == "not finite" for each in self.mends.left):
            return cheap
        widened = self._searched(sides.in_float32(), has_last_resorts=False)
        if widened.widening and not widened.objection() and self._means_the_same(cheap, widened, is_cured=is_cured):
            return widened
        return cheap if is_cured else self._searched(sides)

    def _means_the_same(self, narrow: Search, wide: Search, *, is_cured: bool) -> bool:
        """A model may round to 16 bits on purpose, and its float32 form is then another model."""
        if not has_finite_outputs(narrow):
            return has_finite_outputs(wide)
        right = wide.checker.truth.right(wide.whole.region, wide.whole.examples[0]).values
        error = narrow.checker.truth.error(narrow.whole.region, narrow.whole.examples[0], right)
        return not is_cured and error <= self.limits.tolerance

    def _searched(self, sides: Sides, *, has_last_resorts: bool = True) -> Search:
        self.progress("Running the right side", 0, 0)
        findings, examples = self.run.result.findings, samples_of(self.run, sides)
        outputs, expected = sides.alignment.outputs, {}
        if beyond := [each for each in findings if is_only_expected(each) and not sides.is_own_float32_form]:
            expected = {each: expected_values(self.run, each) for each in examples if not each.is_fresh}
            examples = list(expected)
            outputs = [name for name in outputs if name in expected[examples[0]]]
            outputs = list(dict.fromkeys(outputs or (each.tensor for each in beyond if each.tensor)))
        truth = Truth(sides, self.run.result, self.limits.tolerance, expected)
        checker = Checker(sides, truth, examples[0], may_hang=any(each.kind == "hang" for each in findings))
        repeats = max((each.repeats for each in faults_of(findings, sides)), default=0)
        whole = whole_check(checker, examples, repeats, outputs)
        remedies, tried = list(self.mends.remedies), list(self.mends.tried)
        search = Search(self.start, remedies, whole, checker, self.limits, self.progress, has_last_resorts, tried)
        search.mend(findings)
        return search


def has_finite_outputs(search: Search) -> bool:
    """Whether the right outputs hold no NaN and no infinity."""
    outcomes = (search.checker.truth.right(search.whole.region, each) for each in search.whole.examples)
    arrays = (stored.load() for outcome in outcomes for stored in outcome.values.values())
    return all(np.isfinite(each).all() for each in arrays if isinstance(each, np.ndarray) and each.dtype != object)
