"""Wake-ups. One that cannot be sent is dropped: the sweep finds the same work in the database."""

import logging
import threading

from django.conf import settings
from django.db import DatabaseError
from kombu.exceptions import KombuError
from redis import RedisError

from scheduler_core.store import leases
from tasks.app import ANALYSIS, BINDING, SCHEDULING, app

logger = logging.getLogger(__name__)

hosts_broker = threading.Event()
"""Set in the embedded set-up's worker. Others cannot reach its broker, so it watches the database."""


def queue_of(worker: str, role: str = SCHEDULING) -> str:
    return f"{role}.{worker}"


def wake(cluster_id: int, *, anyone: bool = False) -> None:
    """Asks for a scheduling cycle, from the lease's holder or else from the worker with fewest clusters.

    That worker may have just died, so the sweep passes `anyone` to use the shared queue instead.
    """
    if _can_send():
        try:
            holder = leases.holder(cluster_id) or (None if anyone else leases.least_loaded(SCHEDULING))
        except DatabaseError:
            holder = None
        send("stowage.schedule", queue_of(holder) if holder else SCHEDULING, cluster_id)


def wake_binder(cluster_id: int) -> None:
    if _can_send():
        send("stowage.bind", BINDING, cluster_id)


def wake_analyst(worker: str | None = None) -> None:
    """Wakes one analysis worker by name, or else any, which may be one that is busy."""
    if _can_send():
        for task in ("stowage.analyse", "stowage.refresh"):
            send(task, queue_of(worker, ANALYSIS) if worker else ANALYSIS)


def _can_send() -> bool:
    return not settings.EMBEDDED or hosts_broker.is_set()


def send(task: str, queue: str, *arguments: int, expires: float | None = None) -> None:
    try:
        app.send_task(task, arguments, queue=queue, expires=expires, ignore_result=True)
    except (KombuError, RedisError, OSError) as error:
        logger.warning("Cannot reach the broker; the next sweep will find the work: %s", error)
