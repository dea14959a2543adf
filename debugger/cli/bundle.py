"""The `bundle` command."""

from pathlib import Path

import click

from ..text import counted, quoted
from . import options
from .options import PATH
from .terminal import progress_bar, say


@click.command()
@click.argument("run", type=PATH)
@click.option("--output", "-o", type=PATH, required=True, metavar="FILE.zip", help="Where to write the bundle.")
@options.finding
@click.option("--anonymize", is_flag=True, help="Replace the names, weights and inputs.")
@click.option("--seconds", default=60.0, metavar="SECONDS", help="How long shrinking may take. By default, 60.")
def bundle(run: Path, output: Path, finding: int, anonymize: bool, seconds: float) -> None:
    """Shrink a finding into a bug report, with a script that shows it.

    RUN is a folder that `compare` wrote.
    """
    from ..api import write_bundle
    from ..bundle.archive import MODELS, read_bundle
    from ..store.run import open_run

    with progress_bar() as progress:
        write_bundle(run, output, finding=finding - 1, anonymize=anonymize, seconds=seconds, progress=progress)
    written = read_bundle(output)
    manifest, size = written.manifest, sum(written.sizes.get(name, 0) for files in MODELS.values() for name in files)
    say(f"{output}: {manifest.title}", bold=True)
    say(f"  At {manifest.culprits}. {manifest.finding.cause}")
    nodes = counted(manifest.nodes, "node")
    if copy := manifest.copy:
        say(f"  {nodes} of the original and {copy.nodes} of the copy; with their inputs they take {size:,} bytes.")
    else:
        say(f"  {nodes}; the model and its inputs take {size:,} bytes.")
    say(f"  repro.py shows the bug here. {' '.join(manifest.notes)}")
    if copy or manifest.finding.submodules:
        say("  The bundle holds real names, weights and inputs.")
    elif not anonymize:
        say("  The bundle may hold real names, weights and inputs; --anonymize replaces them.")
    if (count := len(open_run(run).result.findings)) > 1:
        say(f"  This is finding {finding} of {count}; --finding picks another.")
    say()
    say(f"  See it:     onnx-debugger app {quoted(str(output))}")
    tool = "converter" if copy else "exporter" if manifest.finding.submodules else "runtime"
    say(f"  Report it:  paste report.md into the {tool}'s issue form, and attach the zip.")
