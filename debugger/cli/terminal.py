"""The terminal: plain text that no model can style, JSON, and a progress bar."""

import contextlib
import json
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def plain(text: str, style: str = "") -> Text:
    """Return text that stays text: a name from a model may hold escape codes or line breaks."""
    return Text(_CONTROL.sub(lambda match: repr(match.group())[1:-1], text), style)


def say(text: str = "", style: str = "") -> None:
    stdout.print(plain(text, style))


def print_json(document: Any) -> None:
    print(json.dumps(document, default=vars, allow_nan=False))


class Notices(logging.Handler):
    """Prints what the engine announces, above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(plain(record.getMessage()))


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Show progress on standard error: a bar in a terminal, and a line for each stage in a log."""
    if not stderr.is_terminal:
        seen = set()

        def log(stage: str, done: int, total: int) -> None:
            if stage not in seen:
                seen.add(stage)
                stderr.print(f"{stage}...")

        yield log
        return
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def show(stage: str, done: int, total: int) -> None:
            bar.tasks[0].total = total or None  # `update` cannot make a total unknown again.
            bar.update(task, description=stage, completed=done)

        yield show
