"""Stopping a long computation from outside: at a deadline, when it is cancelled, or when its caller has gone.

Long loops call `check_interrupt`. Whoever starts the work says with `watching` what that call does, so the
code in between needs no clock and no extra argument. Without a watch the call does nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

Watch = Callable[[int], None]
"""It may pause, or raise to stop the work.

It is given the number of objects about to be created: mostly 0, and negative if some were not after all.
A large object counts as several.
"""

_watches: ContextVar[tuple[Watch, ...]] = ContextVar("watches", default=())


class Interrupted(BaseException):
    """Stops a computation. An ordinary Exception would be taken for a plugin's fault, and the work go on."""


def check_interrupt(creating: int = 0) -> None:
    """Lets this thread's watches stop the work. It is cheap enough to call for each pod or node.

    It may raise, so do not call it while something that other threads see is half changed.
    """
    for watch in _watches.get():
        watch(creating)


def interruptible(items: Iterable[T]) -> Iterator[T]:
    """The items, with a `check_interrupt` before each. For comprehensions."""
    for item in items:
        for watch in _watches.get():
            watch(0)
        yield item


def watching(watch: Watch) -> AbstractContextManager[None]:
    """Adds a watch to those that this thread has already."""
    return _watched_by((*_watches.get(), watch))


def uninterrupted() -> AbstractContextManager[None]:
    """For work on shared state, or under a lock that other threads wait for."""
    return _watched_by(())


@contextmanager
def _watched_by(watches: tuple[Watch, ...]) -> Iterator[None]:
    token = _watches.set(watches)
    try:
        yield
    finally:
        _watches.reset(token)
