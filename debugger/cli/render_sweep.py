"""A sweep for a person: the verdict, each bug once, and the models that were not judged."""

from pathlib import Path

from ..sweep.results import Bug, Sweep
from ..sweep.store import JUNIT_FILE
from ..text import counted, quoted
from .render import show_notes, show_table, show_verdict
from .terminal import say

_MOST_NAMES = 3
_MOST_UNJUDGED = 20


def show_sweep(sweep: Sweep) -> None:
    total, reused = len(sweep.models), sum(model.reused for model in sweep.models)
    show_verdict(sweep.verdict, f"{sweep.candidate.spec} against {sweep.baseline.spec}, {counted(total, 'model')}")
    say("  " + ", ".join(f"{verdict}: {count}" for verdict, count in sweep.counts.items()))
    if sweep.bugs:
        say()
        show_table(("Models", "Operators", "Kind", "Cause", "Seen in"), [_row(bug) for bug in sweep.bugs])
    say()
    _show_unjudged(sweep)
    if partly := sum(model.verdict == "agree" and model.unchecked > 0 for model in sweep.models):
        say(f"  Unchecked:  some nodes, in {partly} of the models that agree")
    say(f"  Compared:   {total - reused} now, {reused} by an earlier sweep", dim=True)
    say(f"  Baseline:   {sweep.baseline.description}", dim=True)
    say(f"  Candidate:  {sweep.candidate.description}", dim=True)
    say(f"  JUnit XML:  {Path(sweep.out, JUNIT_FILE)}", dim=True)
    show_notes(sweep.notes)
    say(f"  See it:     onnx-debugger app {quoted(sweep.out)}")


def _row(bug: Bug) -> tuple[str, ...]:
    names = ", ".join(bug.models[:_MOST_NAMES]) + ", ..." * (len(bug.models) > _MOST_NAMES)
    return str(len(bug.models)), bug.place, bug.kind, bug.cause, names


def _show_unjudged(sweep: Sweep) -> None:
    unjudged = [model for model in sweep.models if model.verdict in ("inconclusive", "unreadable")]
    for model in unjudged[:_MOST_UNJUDGED]:
        say(f"  {model.name} is {model.verdict}", bold=True)
        say(f"    {model.summary}")
    if rest := unjudged[_MOST_UNJUDGED:]:
        say(f"  And {len(rest)} more were not judged; the app and --json list them.")
    if unjudged:
        say()
