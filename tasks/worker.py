"""A worker process: Celery in the roles asked for, and the threads that go with it."""

import gc
import socket
import warnings
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

from celery import signals
from celery.beat import Scheduler
from celery.exceptions import SecurityWarning
from django.conf import settings
from django.db import connection
from django.db.models.functions import Now

from scheduler_core.store import leases
from scheduler_core.store.models import Worker
from tasks import histograms, upkeep, waking
from tasks.app import BEAT, BINDING, SCHEDULING, app
from tasks.chores import repeating, stop_event, surviving_database_errors
from tasks.tasks import WORKER, scheduling_worker

THREADS = 4
WATCH_SECONDS = 0.02


def run(roles: Collection[str]) -> int:
    """Returns an exit status after SIGTERM or SIGINT, once the tasks under way are done."""
    # Warm states are large and hold no cycles; by default the collector would walk them after each batch.
    gc.set_threshold(50_000)
    chores = [
        repeating(lambda: _heartbeat(roles), leases.renewal_seconds()),
        repeating(histograms.flush, histograms.FLUSH_SECONDS),
    ]
    if settings.EMBEDDED:
        waking.hosts_broker.set()
        chores.append(repeating(DatabaseWatch(_wake_due), WATCH_SECONDS))
    if BEAT in roles:
        chores.append(repeating(_Beat(app).tick, min(settings.SWEEP_SECONDS / 4, 0.1)))
    queues = [SCHEDULING, waking.queue_of(WORKER)] if SCHEDULING in roles else []
    if BINDING in roles:
        queues.append(BINDING)
    with ExitStack() as running:
        running.callback(_sign_off)
        for chore in chores:
            running.enter_context(chore)
        if queues:
            return consume(queues, THREADS * (2 if settings.EMBEDDED else 1), scheduling_worker.stop)
        stopped = stop_event()
        while not stopped.wait(1):
            pass
        return 0


def _sign_off() -> None:
    with surviving_database_errors():
        scheduling_worker.close()
        histograms.flush()
        Worker.objects.filter(name=WORKER).delete()


def consume(queues: list[str], threads: int, on_stop: Callable[[], object]) -> int:
    # Its advice for root, --uid, is an option of a command that we do not use.
    warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # Keeps Django's logging.
    signals.worker_shutting_down.connect(lambda **_: on_stop(), weak=False)
    # Threads, not processes: the warm states must outlive a task and be there for the next.
    worker: Any = app.Worker(
        hostname=f"stowage@{socket.gethostname()}",
        queues=queues,
        pool_cls="threads",
        concurrency=threads,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    worker.start()
    return int(worker.exitcode or 0)


def _heartbeat(roles: Collection[str]) -> None:
    """Renews the leases. It runs on its own thread, so that a long cycle cannot lose one."""
    if SCHEDULING in roles:
        scheduling_worker.renew()
    record_heartbeat(WORKER, roles)


def record_heartbeat(name: str, roles: Collection[str]) -> None:
    row = Worker(name=name, roles=sorted(roles), seen_at=Now())
    Worker.objects.bulk_create(
        [row], update_conflicts=True, unique_fields=["name"], update_fields=["seen_at"]
    )


class _Beat(Scheduler):
    """Celery beat with no schedule file, sending as every other wake-up is sent."""

    def apply_entry(self, entry: Any, producer: Any = None) -> None:
        waking.send(entry.task, BINDING, **entry.options)

    @property
    def producer(self) -> Any:
        return None  # The usual one blocks until the broker answers.


def _wake_due() -> None:
    for cluster_id in upkeep.to_schedule():
        waking.wake(cluster_id)


class DatabaseWatch:
    """Turns other processes' commits into wake-ups. SQLite counts commits, so a quiet look costs nothing."""

    def __init__(self, on_commit: Callable[[], None]) -> None:
        self._on_commit = on_commit
        self._version = -1

    def __call__(self) -> None:
        with connection.cursor() as cursor:
            (version,) = cursor.execute("PRAGMA data_version").fetchone()
        if version != self._version:
            self._version = version
            self._on_commit()
