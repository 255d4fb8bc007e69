"""Progress on standard error, shown only for work that takes long enough to need it."""

import sys
import threading
from time import monotonic
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.7
_LOG_EVERY_SECONDS = 5


class Activity:
    """A bar on a terminal, and an occasional line anywhere else."""

    def __init__(self) -> None:
        self._description = ""
        self._done, self._total = 0, 0
        self._finished = threading.Event()
        self._painter = threading.Thread(
            target=self._draw_bar if sys.stderr.isatty() else self._log, daemon=True
        )

    def __enter__(self) -> Self:
        self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._painter.join()

    def begin(self, description: str) -> None:
        self._description, self._done, self._total = description, 0, 0

    def advance(self, done: int, total: int) -> None:
        self._done, self._total = done, total

    def _counts(self) -> str:
        return f"{self._done:,} of {self._total:,}" if self._total else ""

    def _log(self) -> None:
        started = monotonic()
        while not self._finished.wait(_LOG_EVERY_SECONDS):
            print(
                f"{self._description} {self._counts()}".rstrip(),
                f"({monotonic() - started:.0f}s)",
                file=sys.stderr,
            )

    def _draw_bar(self) -> None:
        if self._finished.wait(_QUIET_SECONDS):
            return
        with _bar() as bar:
            task = bar.add_task("", total=None, counts="")
            while not self._finished.wait(0.1):
                bar.update(task, completed=self._done, total=self._total or None)
                bar.update(task, description=self._description, counts=self._counts(), refresh=True)


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    parts = ("{task.description}", BarColumn(), "{task.fields[counts]}", TimeElapsedColumn())
    return Progress(
        *parts, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    )
