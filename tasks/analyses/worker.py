"""The analysis worker's process, and its Celery tasks, which find their work in the database.

It sweeps for itself, so it needs no other role.
"""

import gc
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack

from django.conf import settings
from django.db.models.functions import Now

from scheduler_core.store import leases, warm
from scheduler_core.store.models import Analysis, AnalysisPart, Cluster, Worker
from tasks import waking
from tasks.analyses import headroom, jobs, parts, running
from tasks.app import ANALYSIS, app
from tasks.chores import repeating, surviving_database_errors
from tasks.tasks import WORKER
from tasks.worker import DatabaseWatch, consume, record_heartbeat

_NAME = f"{WORKER}:{ANALYSIS}"
_NICENESS = 5
_WATCH_SECONDS = 0.05
JOBS_AT_ONCE = 2
"""More than one, so that a short question need not wait for a long one."""
THREADS = JOBS_AT_ONCE + 2
"""One more for saved questions, and one to turn away wake-ups while the others are busy."""

_job_slots = threading.Semaphore(JOBS_AT_ONCE)
_refresh_slot = threading.Semaphore()


def run() -> int:
    """Returns an exit status after SIGTERM or SIGINT. Analyses under way go back to waiting."""
    os.nice(_NICENESS)
    gc.set_threshold(50_000)
    work = [
        (lambda: record_heartbeat(_NAME, [ANALYSIS]), leases.renewal_seconds()),
        (sweep, settings.SWEEP_SECONDS),
        (_tidy, settings.TIDY_SECONDS),
    ]
    if settings.EMBEDDED:
        waking.hosts_broker.set()
        # A data folder has one such worker at a time, so whatever is running was a dead one's.
        for model in (Analysis, AnalysisPart):
            model.objects.exclude(claim="").update(claimed_until=Now())
        work.append((DatabaseWatch(sweep), _WATCH_SECONDS))
    try:
        with ExitStack() as chores:
            for chore, seconds in work:
                chores.enter_context(repeating(chore, seconds))
            return consume([ANALYSIS, waking.queue_of(_NAME, ANALYSIS)], THREADS, running.stopping.set)
    finally:
        with surviving_database_errors():
            Worker.objects.filter(name=_NAME).delete()


def _tidy() -> None:
    warm.refresh()
    parts.drop_finished()
    for cluster in Cluster.objects.all():
        jobs.trim(cluster)


@app.task(name="stowage.analyse")
def analyse() -> None:
    _work_off(_job_slots, running.run_next)


@app.task(name="stowage.refresh")
def refresh() -> None:
    _work_off(_refresh_slot, headroom.refresh_next)


def sweep() -> None:
    """Finds what no wake-up announced: a lost message, a dead worker's work, a cluster that changed."""
    if running.due().exists() or running.needing_help().exists() or headroom.due().exists():
        waking.wake_analyst(_NAME)


def _work_off(slots: threading.Semaphore, step: Callable[[], bool]) -> None:
    if slots.acquire(blocking=False):
        try:
            with surviving_database_errors():
                while not running.stopping.is_set() and step():
                    pass
        finally:
            slots.release()
