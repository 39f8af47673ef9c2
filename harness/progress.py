"""A run's progress, on stderr."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int, str, str], None]]:
    """A bar in a terminal. In a log, a line for each tenth of the run."""
    console = Console(stderr=True)
    label = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), label)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        tenth = -1

        def update(done: int, total: int, unit: str, text: str) -> None:
            nonlocal tenth
            bar.update(task, completed=done, total=total, description=f"{unit}: {text}")
            if not console.is_terminal and total >= 10 and done * 10 // total != tenth:
                tenth = done * 10 // total
                console.print(f"{done}/{total} {unit}: {text}", markup=False, highlight=False)

        yield update
