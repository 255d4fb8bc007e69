"""Periodic work: finding what no wake-up announced, and dropping old history."""

from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import IntegrityError
from django.db.models import Exists, F, OuterRef, Q
from django.db.models.functions import Now
from django.utils import timezone

from scheduler_core.store import history, log, samples
from scheduler_core.store.models import Cluster, Lease, Worker
from tasks.analyses import jobs
from tasks.binding.driver import due_reservations
from tasks.previews import staging

CHECKPOINT_CHANGES = 5000


def to_schedule() -> list[int]:
    """Clusters with changes that their queue has not seen, or with a timer that has run out."""
    behind = Q(seen_revision__lt=F("cluster__revision")) | Q(due_at__lte=timezone.now())
    return list(
        Lease.objects.filter(behind).exclude(cluster__kind=Cluster.Kind.MIRROR).values_list("pk", flat=True)
    )


def to_bind() -> list[int]:
    due = due_reservations().filter(cluster=OuterRef("pk"))
    return list(Cluster.objects.filter(Exists(due)).values_list("pk", flat=True))


def tidy() -> None:
    for cluster in Cluster.objects.select_related("lease"):
        with suppress(log.RevisionGoneError, IntegrityError):  # The cluster was deleted meanwhile.
            log.checkpoint(cluster, CHECKPOINT_CHANGES)
        log.compact(cluster, timezone.now() - timedelta(hours=settings.LOG_HOURS))
        history.trim(cluster.pk, settings.HISTORY_ROWS)
        samples.trim(cluster, timezone.now())
        jobs.trim(cluster)
        staging.trim(cluster)
    Worker.objects.filter(seen_at__lt=Now() - timedelta(hours=1)).delete()
