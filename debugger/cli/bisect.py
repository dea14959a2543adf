"""The `bisect` command."""

from pathlib import Path

import click

from ..text import counted, quoted
from . import options
from .terminal import plain, print_json, progress_bar, say

_COLOURS = {"good": "green", "bad": "red", "skipped": "yellow"}


@click.command()
@click.argument("run", type=options.PATH)
@options.finding
@options.json
def bisect(run: Path, finding: int, json: bool) -> None:
    """Name the releases that broke and fixed a finding.

    RUN is a folder that `compare` wrote. Releases of ONNX Runtime or OpenVINO are installed from the index that pip is
    set to, each in a cached environment of its own.
    """
    from .. import api

    with progress_bar() as progress:
        result = api.bisect(run, finding=finding - 1, progress=progress)
    if json:
        print_json(result)
        return
    say(result.summary, bold=True)
    say()
    width = max(len(each.version) for each in result.tried)
    for each in result.tried:
        lead = plain(f"  {each.version:{width}}  ") + plain(f"{each.result:9}", fg=_COLOURS[each.result])
        say(each.evidence, lead=lead)
    say()
    say(f"  {len(result.tried)} of {counted(result.available, 'release')} tried, {result.installs} newly installed.")
    for note in result.notes:
        say(f"  {note}")
    say()
    chosen = f" --finding {finding}" * (finding > 1)
    say(f"  Report it:  onnx-debugger bundle {quoted(str(run))}{chosen} --output bug.zip")
