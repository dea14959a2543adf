"""What all the samples have shown so far: each one's result, and each distinct fault once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..diagnosis.causes import LaterRun
from ..diagnosis.diagnosis import Diagnosis
from ..inputs.sample import Sample
from ..store.results import Finding, Origin, SampleResult, Verdict
from .examiner import Examined
from .report import why_not_run

_MOST_FED, _BYTES_FED = 32, 32 * 2**20


@dataclass(frozen=True)
class Fault:
    """One of an examined sample's findings."""

    examined: Examined
    index: int

    @property
    def finding(self) -> Finding:
        return self.examined.result.findings[self.index]

    @property
    def diagnosis(self) -> Diagnosis:
        return self.examined.found.faults[self.index]


@dataclass
class Ledger:
    samples: dict[str, SampleResult] = field(default_factory=dict)
    kept: list[Examined] = field(default_factory=list)
    """The first sample, and those that showed something new. Only their tensors stay on disk."""
    faults: list[Fault] = field(default_factory=list)
    remarks: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    """The notes on single samples: the first of each kind, and the samples that have one like it."""
    notes: list[str] = field(default_factory=list)
    fed: dict[str, Sample] = field(default_factory=dict)
    """The first of the user's samples that diverge. A fix has to cure them too, so their inputs are kept."""

    @property
    def bytes_kept(self) -> int:
        return sum(run.examination.bytes_kept for each in self.kept for run in each.found.with_bodies)

    def take_notes(self, sample: Sample) -> None:
        for note in sample.notes:
            self.remark(note, sample)

    def remark(self, note: str, sample: Sample) -> None:
        self.remarks.setdefault(note.replace(sample.name, ""), (note, []))[1].append(sample.name)

    def enter(
        self,
        sample: Sample,
        origin: Origin,
        verdict: Verdict,
        error: float | None,
        findings: Sequence[int] = (),
        reason: str = "",
    ) -> None:
        """Enter a sample by its outputs alone."""
        if origin == "given" and verdict == "diverges" and len(self.fed) < _MOST_FED:
            values = (value for each in (*self.fed.values(), sample) for value in each.values.values())
            if sum(getattr(value, "nbytes", 0) for value in values) <= _BYTES_FED:
                self.fed[sample.name] = sample
        self.samples[sample.name] = SampleResult(
            name=sample.name,
            verdict=verdict,
            error=error,
            origin=origin,
            tried=sample.tried,
            examined=False,
            stored=False,
            findings=tuple(findings),
            reason=reason,
            set_aside=verdict == "inconclusive" and bool(sample.tried),
            inputs=() if verdict == "agree" else sample.describe(),
        )

    def enter_examined(self, examined: Examined) -> bool:
        """Return whether the sample showed anything new."""
        sample, result, before = examined.sample, examined.result, list(self.faults)
        findings = sorted({self._index_of(Fault(examined, index)) for index in range(len(result.findings))})
        reason = "" if findings else _why_inconclusive(examined)
        verdict = "inconclusive" if reason else result.verdict
        known, is_unfit = {news for each in self.kept for news in _news_of(each)}, examined.is_unfit
        is_new = not self.kept or self.faults != before or not (is_unfit or known.issuperset(_news_of(examined)))
        self.enter(sample, examined.origin, verdict, result.samples[0].error, findings, reason)
        entered = self.samples[sample.name]
        self.samples[sample.name] = replace(
            entered,
            examined=True,
            stored=is_new,
            set_aside=(entered.set_aside or is_unfit) and not (findings or examined.doubt),
            inputs=result.inputs if is_new else entered.inputs,
        )
        if is_new:
            self.kept.append(examined)
            self.fed.pop(sample.name, None)
        return is_new

    def _index_of(self, fault: Fault) -> int:
        """A fault goes by its first sample, unless a later one carries it to an output, or pins it down."""
        for index, known in enumerate(self.faults):
            old, new = known.finding, fault.finding
            if known.examined is not fault.examined and (_is_same(old, new) or _holds(old, new) or _holds(new, old)):
                if _holds(old, new) or (new.reaches_outputs and not old.reaches_outputs and not _holds(new, old)):
                    self.faults[index] = fault
                return index
        self.faults.append(fault)
        return len(self.faults) - 1


def _why_inconclusive(examined: Examined) -> str:
    if examined.invalid:
        return f"The made-up inputs are not valid: {examined.invalid}."
    if why := why_not_run(examined.found.as_given):
        return f"The {why}."
    return examined.doubt or examined.result.summary * (examined.result.verdict == "inconclusive")


def _is_same(one: Finding, other: Finding) -> bool:
    """Other data may need another neighbour, rank other nodes as costliest, or confirm no cause."""
    if bool(one.message) != bool(other.message):
        return False
    if one.kind == other.kind == "precision" and one.diagnosis and other.diagnosis:
        return one.diagnosis.id == other.diagnosis.id
    fewer, more = sorted((set(one.nodes), set(other.nodes)), key=len)
    is_part = fewer <= more and ((one.needs_context and other.needs_context) or _are_of_sessions(one, other))
    is_alike = fewer == more or (bool(fewer & more) and (is_part or one.tensor == other.tensor))
    return is_alike and one.scope == other.scope


def _holds(outer: Finding, inner: Finding) -> bool:
    """A fault of a session at a node in one branch shows at the If itself, in a sample that takes the other."""
    path = (*outer.scope, *outer.nodes)
    return _are_of_sessions(outer, inner) and len(outer.nodes) == 1 and inner.scope[: len(path)] == path


def _are_of_sessions(*findings: Finding) -> bool:
    return all(each.kind == "nondeterministic" or each.pattern == LaterRun.id for each in findings)


def _news_of(examined: Examined) -> Iterator[object]:
    """Yield what a sample can add besides a fault: valid inputs, a checked node, a defect, or a harmless difference."""
    result = examined.result
    yield from ["valid inputs"] * (not examined.invalid)
    yield from (("checked", node.scope, node.name) for node in result.nodes if node.status != "unchecked")
    yield from (("defect", defect.scope, defect.node) for defect in result.defects)
    if not examined.sample.tried:
        yield from (type(each.cause) for each in examined.found.diagnoses if each.is_harmless)
