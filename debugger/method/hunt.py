"""Search for an input that breaks the model, for as long as the user allows."""

import itertools
import time
from collections.abc import Callable, Iterator

from ..inputs.given import Example
from ..inputs.sample import Sample
from ..progress import Progress
from ..text import counted, listed
from .ledger import Ledger
from .survey import TOO_LATE, Survey

# The untouched model tries the most samples in the time. But a node's fault may hardly move an output.
_UNTOUCHED_SHARE = 1 / 3
_BATCH = 16
_MOST_UNTOUCHED = 2000  # Each is listed in the result.
_MOST_KINDS, _MOST_LISTED = 12, 5


def hunt(
    survey: Survey, ledger: Ledger, samples: Callable[[], Iterator[Sample]], seconds: float, progress: Progress
) -> None:
    """Stop at the first finding. `samples` yields the same ones each time, the most promising first."""
    started = time.monotonic()

    def is_over(share: float = 1) -> bool:
        return bool(ledger.faults) or time.monotonic() - started >= share * seconds

    def examples(share: float) -> Iterator[Example]:
        for sample in itertools.takewhile(lambda _: not is_over(share), samples()):
            progress("Hunting for an input that breaks it", int(time.monotonic() - started), int(seconds))
            yield Example(sample, {})

    def run_untouched(share: float, most: int) -> None:
        quickly = itertools.islice(examples(share), most)
        for first in quickly:
            survey.run(itertools.chain([first], itertools.islice(quickly, _BATCH - 1)), "hunted", is_over)

    before = len(ledger.samples)
    run_untouched(_UNTOUCHED_SHARE / (1 + survey.is_lossy), _MOST_UNTOUCHED)
    if survey.is_lossy:
        with survey.at_full_precision():
            run_untouched(_UNTOUCHED_SHARE, len(ledger.samples) - before)
    for example in examples(1):
        seen = ledger.samples.get(example.sample.name)
        if not (seen and (seen.examined or seen.set_aside)):
            survey.examine(example, "hunted")


def hunt_in_words(ledger: Ledger, seconds: float) -> str:
    hunted = [each for each in ledger.samples.values() if each.origin == "hunted"]
    if not hunted:
        return f"There was no hunt: {'a fault is known already' if ledger.faults else 'it had nothing to try'}."
    examined, unfit = sum(each.examined for each in hunted), sum(each.set_aside for each in hunted)
    words = (
        f"The hunt made up {counted(len(hunted), 'sample')} within {seconds:g} s, and compared {examined:,} of them "
        f"node by node{f'; {unfit:,} got no verdict' * bool(unfit)}."
    )
    for found in (ledger.samples[fault.finding.sample] for fault in ledger.faults[:1]):
        words += f" '{found.name}' breaks it, with {found.tried}. Real inputs may never look like that."
    if not ledger.faults and (late := [each.name for each in hunted if each.reason == TOO_LATE]):
        words += f" The outputs differ for {listed(late, _MOST_LISTED)}, with no time left to see why. Hunt longer."
    kinds = list(dict.fromkeys(each.tried for each in hunted))
    return f"{words} It tried: {listed(kinds, _MOST_KINDS, '; ')}."
