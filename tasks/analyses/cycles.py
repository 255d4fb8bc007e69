"""The analysis worker's Celery tasks. They take no argument, and find their work in the database."""

import threading
from collections.abc import Callable

from tasks.analyses import headroom, running
from tasks.app import app
from tasks.chores import surviving_database_errors
from tasks.waking import wake_analyst

JOBS_AT_ONCE = 2
"""More than one, so that a short question need not wait for a long one."""
THREADS = JOBS_AT_ONCE + 2
"""One more for saved questions, and one to turn away wake-ups while the others are busy."""

_job_slots = threading.Semaphore(JOBS_AT_ONCE)
_refresh_slot = threading.Semaphore()


@app.task(name="stowage.analyse")
def analyse() -> None:
    _work_off(_job_slots, running.run_next)


@app.task(name="stowage.refresh")
def refresh() -> None:
    _work_off(_refresh_slot, headroom.refresh_next)


def sweep() -> None:
    """Finds what no wake-up announced: a lost message, a dead worker's job, a cluster that changed."""
    if running.due().exists() or headroom.due().exists():
        wake_analyst()


def _work_off(slots: threading.Semaphore, step: Callable[[], bool]) -> None:
    if slots.acquire(blocking=False):
        try:
            with surviving_database_errors():
                while not running.stopping.is_set() and step():
                    pass
        finally:
            slots.release()
