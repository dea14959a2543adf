"""From the releases that were tried to the answer, with what was seen told apart from what is assumed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ..store.bisections import Bisection, TriedRelease
from ..store.results import Finding, Role, opposite
from ..text import counted, listed
from .check import ROUNDS_OF_A_RACE
from .releases import Releases, in_order
from .search import boundary, ways_from
from .tester import Answer


class End(NamedTuple):
    """Where the bad releases end, in one direction."""

    bad: str
    doubtful: list[str]
    """The releases beyond it that are neither bad nor good, the oldest first."""
    good: str | None


@dataclass(frozen=True)
class Search:
    finding: Finding
    releases: Releases
    own: str
    answers: Mapping[str, Answer]

    def as_result(self, role: Role, index: int) -> Bisection:
        releases, own = self.releases, self.own
        installs = [each for each in self.answers if each in releases.usable and each not in releases.installed]
        result = Bisection(
            summary=f"The index's {releases.runtime} {own} does not have the fault, so it lies in the build or the "
            "environment that python= names. No other release was tried.",
            runtime=releases.runtime,
            side=role,
            finding=index,
            broken_in=None,
            fixed_in=None,
            tried=self._tried(self.answers),
            release=own,
            available=len({*releases.usable, own}),
            installs=sum(not releases.spec.release(each).download for each in installs),
        )
        if self.answers[own].result == "good":
            return result
        older, newer = self._ends
        blocked = {each: releases.blocked.get(each) for end in self._ends for each in end.doubtful}
        skipped = {each: Answer("skipped", reason) for each, reason in blocked.items() if reason}
        return replace(
            result,
            summary="Of the releases at hand: " * bool(releases.notes) + f"{self._beginning()} {self._ending()}",
            broken_in=older.good and older.bad,
            fixed_in=newer.good,
            tried=self._tried({**skipped, **self.answers}),
            last_good=older.good,
            last_bad=newer.good and newer.bad,
            confirmed=not self._unconfirmed,
            notes=(*self._notes(role), *releases.notes),
        )

    @staticmethod
    def _tried(answers: Mapping[str, Answer]) -> tuple[TriedRelease, ...]:
        return tuple(
            TriedRelease(version=each, result="skipped" if seen == "too old" else seen, reason=why, confirmed=is_whole)
            for each in in_order(answers)
            for seen, why, is_whole, _ in [answers[each]]
        )

    @cached_property
    def _versions(self) -> list[str]:
        return in_order({*self.releases.usable, *self.releases.blocked, self.own})

    @cached_property
    def _ends(self) -> list[End]:
        versions = self._versions
        results = {versions.index(version): answer.result for version, answer in self.answers.items()}
        ends = (boundary(outward, results) for outward in ways_from(versions.index(self.own), len(versions)))
        return [
            End(versions[bad], [versions[each] for each in sorted(doubtful)], None if good is None else versions[good])
            for bad, doubtful, good in ends
        ]

    @cached_property
    def _unconfirmed(self) -> list[str]:
        named = {each for end in self._ends for each in (end.bad, end.good) if each}
        return in_order(each for each in named if not self.answers[each].confirmed)

    def _beginning(self) -> str:
        runtime, (bad, doubtful, good) = self.releases.runtime, self._ends[0]
        if good and doubtful:
            return f"{runtime} broke it after {good}: in {bad}, or in {_span(doubtful)}, which could not be judged."
        if good:
            return f"{runtime} {bad} broke it; {good} is good."
        if doubtful:
            return f"{runtime} {bad} has the fault already, and {_span(doubtful)} before it could not be judged."
        return f"{runtime} {bad} has the fault already, and is the oldest release on offer."

    def _ending(self) -> str:
        (bad, doubtful, good), newest = self._ends[1], self._versions[-1]
        is_back = newest != bad and newest in self.answers and self.answers[newest].result == "bad"
        again = f" It is back in {newest}, the newest." * is_back
        if good and doubtful:
            return f"It was fixed after {bad}: in {good}, or in {_span(doubtful)}, which could not be judged.{again}"
        if good:
            return f"{good} fixed it; {bad} is still bad.{again}"
        if doubtful:
            return f"No release was seen to fix it: {bad} is bad, and {_span(doubtful)} after it could not be judged."
        return f"No release was seen to fix it: {bad}, the newest on offer, is bad."

    def _notes(self, role: Role) -> Iterator[str]:
        if self._unconfirmed:
            yield (
                f"The result for {listed(self._unconfirmed)} rests on the shrunk model alone: the whole model's "
                "outputs do not show this fault, or another fault hides it, or neither side is right."
            )
        if wrong := in_order(each for each, answer in self.answers.items() if answer.is_wrong_otherwise):
            yield f"On {listed(wrong)} this fault is gone, but another one leaves the whole model wrong."
        older, newer = self._ends
        bad = self._versions[self._versions.index(older.bad) : self._versions.index(newer.bad)]
        if untried := [each for each in bad if each not in self.answers]:
            yield (
                f"Between {older.bad} and {newer.bad}, {counted(len(untried), 'release')} not tried "
                f"{'is' if len(untried) == 1 else 'are'} only assumed to be bad. A fault may come and go."
            )
        if any(end.good for end in self._ends):
            yield "Releases beyond a good one are assumed to be good, unless they are listed."
        known = {*self.answers, *self.releases.blocked}
        if untried := [each for end in self._ends for each in end.doubtful if each not in known]:
            yield f"Not tried, and assumed to be skipped like their neighbours: {listed(untried, 6)}."
        if self.finding.kind == "nondeterministic":
            yield f"This fault shows by chance. A good release did not show it in {ROUNDS_OF_A_RACE} rounds of runs."
        if self.finding.wrong_side == "unknown":
            yield f"It is not known which side is wrong, so good means only that it agrees with the {opposite(role)}."


def _span(versions: Sequence[str]) -> str:
    return versions[0] if len(versions) == 1 else f"{versions[0]} to {versions[-1]}"
