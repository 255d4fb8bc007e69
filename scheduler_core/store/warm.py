"""Each process keeps the clusters it uses in memory, and catches up from the log."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import NamedTuple, Protocol, TypeVar
from uuid import UUID

from django.conf import settings
from django.utils import timezone
from msgspec import UNSET

from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.interrupts import uninterrupted
from scheduler_core.objects.kinds import KINDS
from scheduler_core.state import ClusterState
from scheduler_core.store import log
from scheduler_core.store.models import Cluster

_BYTES_PER_OBJECT = 4096


class Snapshot(NamedTuple):
    """A cluster's state and config at one revision, with the time to ask questions at."""

    state: ClusterState
    """A private fork: change it freely."""
    revision: int
    config: log.Config
    now: datetime
    """For an earlier revision, the time when it was made."""


class ClusterCache:
    """One cluster's state in memory, at a known revision. For one thread at a time."""

    def __init__(self, cluster_id: int, revision: int) -> None:
        self.cluster_id = cluster_id
        catalog, self.config = log.rebuild(cluster_id, revision)
        self.state = ClusterState(catalog)
        self.revision = revision

    @property
    def size(self) -> int:
        """A rough figure, in bytes."""
        return _BYTES_PER_OBJECT * sum(map(self.state.catalog.count, KINDS.values()))

    def snapshot(self, now: datetime) -> Snapshot:
        return Snapshot(self.state.fork(), self.revision, self.config, now)

    def apply(self, entry: log.DecodedLogEntry) -> list[Change]:
        """Moves on to the entry's revision, and returns the changes that it made."""
        changes = entry.apply_to(self.state)
        self.revision = entry.revision
        if entry.payload.config is not UNSET:
            self.config = entry.payload.config
        return changes


class Evictable(Protocol):
    """A cache entry that `over_budget` can choose to drop."""

    size: int
    used_at: float


R = TypeVar("R", bound=Evictable)


def over_budget(caches: Iterable[R]) -> list[R]:
    """The caches to drop, least recently used first. The last one used stays, whatever its size."""
    by_age = sorted(caches, key=lambda each: each.used_at)
    excess = sum(each.size for each in by_age) - settings.WARM_BUDGET_BYTES
    dropped = []
    for cache in by_age[:-1]:
        if excess > 0:
            dropped.append(cache)
            excess -= cache.size
    return dropped


class _CacheSlot:
    """One cluster's place in this process's cache, with the lock that guards it."""

    def __init__(self, cluster: Cluster) -> None:
        self.uid, self.cluster_id = cluster.uid, cluster.pk
        self.lock = threading.Lock()
        self.cache: ClusterCache | None = None
        self.size = 0
        self.used_at = 0.0

    @contextmanager
    def caught_up(self) -> Iterator[ClusterCache]:
        with self.lock, uninterrupted():
            # The slot stays empty meanwhile, so that a failure cannot leave a half-updated cache in it.
            stale, self.cache = self.cache, None
            with collector_paused():
                self.cache = _caught_up(stale, self.cluster_id)
            self.size = self.cache.size
            yield self.cache
        _drop_idle()


_slots: dict[UUID, _CacheSlot] = {}
_slots_lock = threading.Lock()


def snapshot(cluster: Cluster) -> Snapshot:
    """The cluster as it is now."""
    with _slot_of(cluster).caught_up() as cache:
        return cache.snapshot(timezone.now())


def catalog(cluster: Cluster) -> Catalog:
    """A private fork of just the objects, which is all that a writer needs."""
    with _slot_of(cluster).caught_up() as cache:
        return cache.state.catalog.fork()


def forget(uid: UUID) -> None:
    with _slots_lock:
        _slots.pop(uid, None)


def refresh() -> None:
    """Catches up ahead of the next request, and forgets deleted clusters. It does not count as a use."""
    with _slots_lock:
        slots = list(_slots.values())
    stored = Cluster.objects.filter(uid__in=[slot.uid for slot in slots])
    revisions = dict(stored.values_list("uid", "revision"))
    for slot in slots:
        if slot.uid not in revisions:
            forget(slot.uid)
        elif (cache := slot.cache) and cache.revision != revisions[slot.uid]:
            with suppress(Cluster.DoesNotExist), slot.caught_up():
                pass


def _slot_of(cluster: Cluster) -> _CacheSlot:
    with _slots_lock:
        slot = _slots.setdefault(cluster.uid, _CacheSlot(cluster))
        slot.used_at = time.monotonic()
        return slot


def _drop_idle() -> None:
    with _slots_lock:
        for slot in over_budget(_slots.values()):
            del _slots[slot.uid]


def _caught_up(cache: ClusterCache | None, cluster_id: int) -> ClusterCache:
    newest = Cluster.objects.values_list("revision", flat=True)
    with suppress(log.RevisionGoneError):
        revision = newest.get(pk=cluster_id)
        if cache is None:
            return ClusterCache(cluster_id, revision)
        missed = log.entries(cluster_id, cache.revision, revision)
        # Past this many changes, building the state in one go is quicker.
        if sum(len(each.payload.objects) for each in missed) <= 100 + cache.size // _BYTES_PER_OBJECT:
            for entry in missed:
                cache.apply(entry)
            return cache
    return ClusterCache(cluster_id, newest.get(pk=cluster_id))
