"""A cluster as it was. The last few states asked for stay in memory."""

import threading
from datetime import datetime
from uuid import UUID

from cachetools import LRUCache
from django.conf import settings
from django.db.models import Max, Min

from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.interrupts import uninterrupted
from scheduler_core.store import log, warm
from scheduler_core.store.models import Cluster

_STATES_KEPT = 4
_SHARE_OF_WARM_BUDGET = 0.25


class CompactedError(InputError):
    """The history no longer reaches back to a revision."""


def _slots_taken(cache: warm.ClusterCache) -> int:
    """How many cache slots a state takes. One over the whole budget takes all, and is kept alone."""
    slot = settings.WARM_BUDGET_BYTES * _SHARE_OF_WARM_BUDGET / _STATES_KEPT
    return min(int(cache.size / slot) + 1, _STATES_KEPT)


_states: LRUCache[tuple[UUID, int], warm.ClusterCache] = LRUCache(_STATES_KEPT, _slots_taken)
_states_lock = threading.Lock()
_rebuilding = threading.Lock()


def oldest_revision(cluster: Cluster) -> int:
    if cluster.log.filter(revision=1).exists():
        return 0
    return cluster.checkpoints.aggregate(oldest=Min("revision"))["oldest"] or 0


def revision_at(cluster: Cluster, time: datetime) -> int | None:
    """The last revision made by this time. None if the history does not reach back so far."""
    # The oldest revision that is kept may have only a checkpoint.
    for rows in (cluster.log, cluster.checkpoints):
        if (
            revision := rows.filter(created_at__lte=time).aggregate(last=Max("revision"))["last"]
        ) is not None:
            return int(revision)
    return None


def check(cluster: Cluster, revision: int) -> None:
    """Raises InputError unless the cluster can be rebuilt at this revision."""
    newest = Cluster.objects.values_list("revision", flat=True).get(pk=cluster.pk)
    if not 0 <= revision <= newest:
        message = f"there is no revision {revision}; {cluster.name} is at {newest}"
        raise InputError(Problem(message, field="revision"))
    if revision < oldest_revision(cluster):
        raise _compacted(cluster, revision)


def snapshot_at(cluster: Cluster, revision: int | None = None) -> warm.Snapshot:
    """The cluster at a revision, or else as it is now."""
    if revision is None:
        return warm.snapshot(cluster)
    check(cluster, revision)
    now = _time_of(cluster, revision)
    if revision == cluster.revision and (present := warm.snapshot(cluster)).revision == revision:
        return present._replace(now=now)
    return _kept(cluster, revision, now) or _rebuilt(cluster, revision, now)


def config_text_at(cluster: Cluster, revision: int) -> str:
    if cluster.config_revision <= revision <= cluster.revision:
        return cluster.config_text
    try:
        return log.config_at(cluster, revision)[1]
    except log.RevisionGoneError:
        raise _compacted(cluster, revision) from None


def _time_of(cluster: Cluster, revision: int) -> datetime:
    for rows in (cluster.log, cluster.checkpoints):
        if time := rows.filter(revision=revision).values_list("created_at", flat=True).first():
            return time
    return cluster.created_at


def _kept(cluster: Cluster, revision: int, now: datetime) -> warm.Snapshot | None:
    with _states_lock, uninterrupted():
        cache = _states.get((cluster.uid, revision))
        return cache.snapshot(now) if cache else None


def _rebuilt(cluster: Cluster, revision: int, now: datetime) -> warm.Snapshot:
    """Rebuilds a revision from the log, one at a time so that a burst cannot fill the memory."""
    with _rebuilding, uninterrupted(), collector_paused():
        if kept := _kept(cluster, revision, now):
            return kept
        try:
            cache = warm.ClusterCache(cluster.pk, revision)
        except log.RevisionGoneError:
            raise _compacted(cluster, revision) from None
        snapshot = cache.snapshot(now)
        with _states_lock:
            _states[cluster.uid, revision] = cache
        return snapshot


def _compacted(cluster: Cluster, revision: int) -> CompactedError:
    message = (
        f"revision {revision} is no longer kept; the oldest is {oldest_revision(cluster)}"
        f" (STOWAGE_LOG_HOURS is {settings.LOG_HOURS})"
    )
    return CompactedError(Problem(message))
