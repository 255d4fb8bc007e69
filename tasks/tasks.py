"""The Celery tasks. Each takes at most a cluster's number, and finds its work in the database."""

from contextlib import suppress

from django.conf import settings
from django.db import IntegrityError
from django.utils import timezone

from scheduler_core.store import leases, samples
from scheduler_core.store.models import Cluster
from tasks import upkeep
from tasks.app import app
from tasks.binding.driver import bind_due
from tasks.chores import surviving_database_errors
from tasks.scheduling.worker import SchedulingWorker
from tasks.waking import wake, wake_binder

# A data folder has one embedded worker at a time, so the next may take its leases at once.
WORKER = "embedded" if settings.EMBEDDED else leases.new_holder_name()

scheduling_worker = SchedulingWorker(WORKER)


@app.task(name="stowage.schedule")
def schedule(cluster_id: int) -> None:
    with surviving_database_errors():
        scheduling_worker.schedule(cluster_id)


@app.task(name="stowage.bind")
def bind(cluster_id: int) -> None:
    with surviving_database_errors(), suppress(Cluster.DoesNotExist):
        if bind_due(cluster_id):
            wake_binder(cluster_id)


@app.task(name="stowage.sweep")
def sweep() -> None:
    with surviving_database_errors():
        for cluster_id in upkeep.to_schedule():
            wake(cluster_id, anyone=True)
        for cluster_id in upkeep.to_bind():
            wake_binder(cluster_id)


@app.task(name="stowage.sample")
def sample() -> None:
    with surviving_database_errors(), suppress(IntegrityError):  # A cluster was deleted meanwhile.
        samples.take(timezone.now())


@app.task(name="stowage.tidy")
def tidy() -> None:
    with surviving_database_errors():
        upkeep.tidy()
