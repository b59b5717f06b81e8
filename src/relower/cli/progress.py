"""A progress bar on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress

from relower.cli.terminal import console, printable, warn
from relower.jobs.progress import Progress

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def shown_progress() -> Iterator[Progress]:
    err = console(True)
    if not err.is_interactive:
        yield PlainProgress()
        return
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
    )
    # No thread to refresh it: worker processes may be forked while it is shown.
    with rich.progress.Progress(*columns, console=err, transient=True, auto_refresh=False) as bar:
        yield _Bar(bar)


class PlainProgress(Progress):
    """A line now and then, so that a quick job prints only its result."""

    def __init__(self) -> None:
        self._step, self._total, self._done = "", 1, 0
        self._last = time.monotonic()

    def say(self, message: str) -> None:
        warn(message)

    def begin(self, step: str, total: int | None = None) -> None:
        self._step, self._total, self._done = step, total or 1, 0

    def advance(self, amount: int) -> None:
        self._done += amount
        if time.monotonic() - self._last > _SECONDS_BETWEEN_LINES and self._done < self._total:
            self._last = time.monotonic()
            warn(f"{self._step}: {100 * self._done // self._total}%")


class _Bar(Progress):
    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar = bar
        self._task = bar.add_task("", visible=False)

    def say(self, message: str) -> None:
        warn(message)

    def begin(self, step: str, total: int | None = None) -> None:
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(printable(step), total=total)

    def advance(self, amount: int) -> None:
        self._bar.update(self._task, advance=amount, refresh=True)
