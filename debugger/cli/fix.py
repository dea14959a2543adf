"""The `fix` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..text import quoted
from . import options
from .terminal import plain, print_json, progress_bar, say

if TYPE_CHECKING:
    from ..store.fixes import Fix


@click.command()
@click.argument("run", type=options.PATH)
@click.option("--output", "-o", type=options.PATH, required=True, metavar="FOLDER", help="Where to write the fix.")
@click.option(
    "--tolerance",
    type=float,
    metavar="SHARE",
    help="The error that a float16 or int8 model may keep. By default, 0.01.",
)
@click.option(
    "--no-install", is_flag=True, help="Do not install another release of the runtime, even as a last resort."
)
@options.json
def fix(run: Path, output: Path, tolerance: float | None, no_install: bool, json: bool) -> None:
    """Find the cheapest remedy, and write a model and a script that work.

    RUN is a folder that `compare` wrote. Exits 0 if the whole model was seen to be cured, and 1 if nothing cures it.
    """
    from .. import api

    with progress_bar() as progress:
        result = api.fix(run, output, tolerance=tolerance, installs=not no_install, progress=progress)
    print_json(result) if json else _show(result, run)
    sys.exit(int(not result.cured))


def _show(result: "Fix", run: Path) -> None:
    from ..store.summary import MEASURES, measures_in_words

    word, colour = ("CURED", "green") if result.cured else ("NOT CURED", "red")
    say(f"  {result.summary}", lead=plain(word, fg=colour, bold=True))
    say()
    for remedy in result.remedies:
        say(remedy.description, lead=plain(f"  {remedy.kind:11}", bold=True))
    for attempt in () if result.cured else result.tried:
        say(attempt.description, lead=plain(f"  {attempt.kind:11}", bold=True))
        say(f"{'':13}{attempt.outcome}", dim=True)
    if result.before and result.after:
        say()
        for name, before, after in zip(MEASURES, *map(measures_in_words, (result.before, result.after)), strict=True):
            say(f"  {name:15}{before} -> {after}")
    if result.notes:
        say()
    for note in result.notes:
        say(f"  {note}")
    say()
    if result.cured:
        say(f"  Use it:     run(inputs) in {Path(result.folder) / 'run.py'}, on {result.spec}")
        say(f"  Read it:    {Path(result.folder) / 'report.md'}")
    else:
        say("  Nothing was written.")
        say(f"  See it:     onnx-debugger app {quoted(str(run))}")
