"""The terminal: plain text that no model can style, JSON, and a progress bar."""

import contextlib
import json
import logging
import os
import re
import sys
from collections.abc import Iterator
from typing import Any

import click

from ..errors import DebuggerError
from ..progress import Progress

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def plain(text: str, **style: Any) -> str:
    """Return text that stays text: a name from a model may hold escape codes or line breaks."""
    text = _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)
    has_style = style and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return click.style(text, **style) if has_style else text


def say(text: str = "", *, lead: str = "", **style: Any) -> None:
    """Print a line. `lead` goes before it, and must come from `plain`."""
    _print(lead + plain(text, **style))


def announce(text: str, *, lead: str = "") -> None:
    """Print a line on standard error, above the progress bar."""
    if sys.stderr:  # If it is closed, Click would print on standard output.
        click.echo(lead + plain(text), sys.stderr)


def print_json(document: Any) -> None:
    _print(json.dumps(document, default=vars, allow_nan=False))


def _print(line: str) -> None:
    try:
        click.echo(line, sys.stdout)
    except BrokenPipeError:
        raise
    except OSError as error:
        sys.stdout = None  # Otherwise Python would try to write the rest again when it exits.
        raise DebuggerError(f"Cannot print the answer: {error.strerror}. Send standard output elsewhere.") from error


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        announce(record.getMessage())


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress on standard error: a bar in a terminal, and a line for each stage in a log."""
    if not (sys.stderr and sys.stderr.isatty()):
        seen = set()

        def log(stage: str, done: int, total: int) -> None:
            if stage not in seen:
                seen.add(stage)
                announce(f"{stage}...")

        yield log
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    screen = console.Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)
    with progress.Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def show(stage: str, done: int, total: int) -> None:
            bar.tasks[0].total = total or None  # `update` cannot make a total unknown again.
            bar.update(task, description=stage, completed=done)

        yield show
