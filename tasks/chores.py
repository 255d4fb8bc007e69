"""Background work that keeps going after errors."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django import db

logger = logging.getLogger(__name__)

_REST_SECONDS = 1.0


@contextmanager
def surviving_database_errors() -> Iterator[None]:
    """Gives up on work that the database failed, leaving a fresh connection for the next try."""
    try:
        db.close_old_connections()
        yield
    except (db.OperationalError, db.InterfaceError, db.InternalError) as error:
        logger.warning("The database failed; the work will be tried again: %s", " ".join(str(error).split()))
        db.connection.close()


@contextmanager
def repeating(
    chore: Callable[[], object], seconds: float, *, delay: float = 0, patience: float = 5
) -> Iterator[None]:
    """Runs the chore on a thread of its own during the block: after `delay`, and then after each pause.

    Leaving the block waits up to `patience` seconds for a run that is under way.
    """
    stopped = threading.Event()

    def loop() -> None:
        pause = delay
        while not stopped.wait(pause):
            pause = max(seconds, _REST_SECONDS)
            try:
                with surviving_database_errors():
                    chore()
                    pause = seconds
            except Exception:
                logger.exception("A periodic chore failed")
        db.connection.close()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(patience)


def stop_event() -> threading.Event:
    """An event that SIGTERM or SIGINT sets."""
    stopped = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopped.set())
    return stopped
