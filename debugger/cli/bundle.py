"""The `bundle` command."""

from pathlib import Path
from typing import Annotated

import typer

from .terminal import progress_bar, say


def bundle(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `compare` wrote.", readable=False)],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.zip", help="Where to write the bundle.")],
    finding: Annotated[int, typer.Option(min=1, metavar="N", help="Which finding, counted from 1.")] = 1,
    anonymize: Annotated[bool, typer.Option("--anonymize", help="Replace the names, weights and inputs.")] = False,
    seconds: Annotated[float, typer.Option(min=0, help="How long shrinking may take.")] = 60,
) -> None:
    """Shrink a finding into a bug report, with a script that shows it."""
    from ..bundle.archive import read_bundle
    from ..bundle.export import write_bundle
    from ..runs.store import open_run
    from ..wording import quoted

    with progress_bar() as progress:
        write_bundle(run, output, finding=finding - 1, anonymize=anonymize, seconds=seconds, progress=progress)
    written = read_bundle(output)
    manifest, size = written.manifest, written.sizes["model.onnx"] + written.sizes["inputs.npz"]
    say(f"{output}: {manifest.title}", "bold")
    say(f"  {manifest.finding.cause}")
    say(f"  {manifest.nodes} node{'s' * (manifest.nodes > 1)}; the model and its inputs take {size:,} bytes.")
    say(f"  repro.py shows the bug here. {' '.join(manifest.notes)}")
    if not anonymize:
        say("  The bundle may hold real names, weights and inputs; --anonymize replaces them.")
    if (count := len(open_run(run).result.findings)) > 1:
        say(f"  This is finding {finding} of {count}; --finding picks another.")
    say()
    say(f"  See it:     onnx-debugger app {quoted(str(output))}")
    say("  Report it:  paste report.md into the runtime's issue form, and attach the zip.")
