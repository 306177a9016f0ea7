"""Showing that a long command is at work, and how far its reading has got."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 0.5  # seconds before a bar is worth showing


class _Bar:
    """A timer starts it, since a query or a cluster may be silent for long."""

    def __init__(self) -> None:
        self._progress: Any = None
        self._state: tuple[str, float | None] = "Working", None
        self._lock = threading.Lock()

    def start(self) -> None:
        from rich.console import Console
        from rich.progress import (
            BarColumn,
            Progress,
            TaskProgressColumn,
            TextColumn,
            TimeElapsedColumn,
        )

        text = TextColumn("{task.description}", markup=False)
        columns = text, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        progress = Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        progress.add_task("", total=None)
        with self._lock:
            self._progress = progress
            self._show()
        progress.start()

    def _show(self) -> None:
        text, fraction = self._state
        [task] = self._progress.tasks
        # With no total it pulses, and short of 1 its clock keeps running.
        task.total = None if fraction is None else 1.0
        self._progress.update(task.id, completed=min(fraction or 0.0, 0.999), description=text)

    def report(self, name: str, fraction: float | None) -> None:
        with self._lock:
            self._state = f"Reading {name}", fraction
            if self._progress:
                self._show()

    def stop(self) -> None:
        if self._progress:
            self._progress.stop()


@contextmanager
def progress_bar(wanted: bool = True) -> Iterator[None]:
    """If standard error is a terminal."""
    from plumbfit.sources.files import progress

    if not wanted or not sys.stderr.isatty():
        yield
        return
    bar = _Bar()
    timer = threading.Timer(_PATIENCE, bar.start)
    token = progress.set(bar.report)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        progress.reset(token)
        bar.stop()
