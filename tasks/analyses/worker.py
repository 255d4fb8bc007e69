"""The analysis worker's process. It sweeps for itself, so it needs no other role."""

import gc
import os
from contextlib import ExitStack

from django.conf import settings
from django.db.models.functions import Now

from scheduler_core.store import leases, warm
from scheduler_core.store.models import Analysis, Cluster, Worker
from tasks import waking
from tasks.analyses import cycles, jobs, running
from tasks.app import ANALYSIS
from tasks.chores import repeating, surviving_database_errors
from tasks.tasks import WORKER
from tasks.worker import DatabaseWatch, consume, record_heartbeat

_NAME = f"{WORKER}:{ANALYSIS}"
_NICENESS = 5
_WATCH_SECONDS = 0.05


def run() -> int:
    """Returns an exit status after SIGTERM or SIGINT. Analyses under way go back to waiting."""
    os.nice(_NICENESS)
    gc.set_threshold(50_000)
    work = [
        (lambda: record_heartbeat(_NAME, [ANALYSIS]), leases.renewal_seconds()),
        (cycles.sweep, settings.SWEEP_SECONDS),
        (_tidy, settings.TIDY_SECONDS),
    ]
    if settings.EMBEDDED:
        waking.hosts_broker.set()
        # A data folder has one such worker at a time, so whatever is running was a dead one's.
        Analysis.objects.filter(state=Analysis.State.RUNNING).update(claimed_until=Now())
        work.append((DatabaseWatch(cycles.sweep), _WATCH_SECONDS))
    try:
        with ExitStack() as chores:
            for chore, seconds in work:
                chores.enter_context(repeating(chore, seconds))
            return consume([ANALYSIS], cycles.THREADS, running.stopping.set)
    finally:
        with surviving_database_errors():
            Worker.objects.filter(name=_NAME).delete()


def _tidy() -> None:
    warm.refresh()
    for cluster in Cluster.objects.all():
        jobs.trim(cluster)
