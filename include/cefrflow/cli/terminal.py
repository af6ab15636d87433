"""Messages and progress bars."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

Advance = Callable[[int], None]


def printable(text: object) -> str:
    """A file's name or a learner's text must not drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", str(text))


def say(text: object = "") -> None:
    print(printable(text), flush=True)


@contextmanager
def progress_bars() -> Iterator["Progress"]:
    """On a copy of standard error, so they stay on screen while Airflow's output goes to its log."""
    from rich import progress
    from rich.console import Console

    with os.fdopen(os.dup(2), "w") as stream:
        columns = (
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
        )
        console = Console(file=stream)
        quiet = not console.is_terminal
        with progress.Progress(
            *columns, console=console, transient=True, disable=quiet, redirect_stdout=False, redirect_stderr=False
        ) as bars:
            yield bars


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[str, int], Advance]]:
    """One bar, which pulses at first. Starting a stage, with its name and total, gives the function that moves it."""
    with progress_bars() as bars:
        task = bars.add_task(description, total=None)

        def start(stage: str, total: int) -> Advance:
            bars.reset(task, total=total, description=stage)
            return lambda count: bars.advance(task, count)

        yield start


def print_table(cells: list[list[str]]) -> None:
    """The header first."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(title, overflow="fold") for title in cells[0]), box=SIMPLE_HEAD)
    for row in cells[1:]:
        table.add_row(*map(printable, row))
    Console(markup=False, highlight=False, width=110).print(table)
