"""The holder of a cluster's lease: its warm state, its queue, and its scheduling cycle."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import cast

from django.utils import timezone
from msgspec import UNSET

from scheduler_core.batch import round_of
from scheduler_core.framework.queue import Entry, SchedulingQueue, arrives
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.requests import pod_requests
from scheduler_core.store import bulk, leases, log, queueing, writing
from scheduler_core.store.models import Cluster, Lease, LogEntry, Reservation
from scheduler_core.store.warm import ClusterCache
from tasks import schedulers
from tasks.batch import Batch
from tasks.scheduling.recording import record
from tasks.timers import PodTimers
from tasks.waking import wake_binder

BATCH_PODS = 2000
BATCH_SECONDS = 0.25
WARY_CYCLES = 3
"""After a batch is undone, so many more are planned under the lock, as its writer is seldom done."""


class SchedulingDriver:
    """After any exception its memory may be ahead of the database: close it and make another."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._held = leases.FencedLease(leases.SCHEDULERS, lease)
        self._cluster = lease.cluster
        # Starting where the stored queue left off, rather than at the present, replays every event it missed.
        self.cache = ClusterCache(lease.pk, lease.seen_revision)
        self._state = self.cache.state
        self._configure()
        self._queue = SchedulingQueue(self._scheduler, self._cluster.schedules)
        pods = self._state.catalog.all(Pod)
        self._restore([pod for pod in pods if pod.pending])
        self._timers = PodTimers(() if self._cluster.live else pods)
        self._unsettled: list[Change] = []
        """Binding workers' changes that the sandbox's controllers have yet to react to."""
        self._popped: list[Entry] = []
        self._expired: list[str] = []
        self._wary_cycles = 0
        self._commit_seconds = 0.0

    def close(self) -> None:
        self._scheduler.close()

    def cycle(self) -> bool:
        """Schedules and commits one batch. Returns whether more is ready."""
        self._catch_up(self._entries_until(self._held.revision()))
        self._queue.flush(timezone.now())
        if self._idle():
            return False
        batch = None if self._wary_cycles else self._plan()
        with self._locked() as cluster:
            missed = self._entries_until(cluster.revision)
            if batch and missed and not self._independent(batch, missed):
                # Planning again under the lock cannot fail the same way, so busy writers never starve us.
                self._discard(batch)
                batch, self._wary_cycles = None, 1 + WARY_CYCLES
            self._catch_up(missed)
            batch = batch or self._plan()
            began = time.monotonic()
            self._commit(cluster, batch)
        self._commit_seconds = time.monotonic() - began
        if any(each.reservation for each in batch.tried):
            wake_binder(cluster.pk)
        more = _reached(self._lease.due_at)
        self._wary_cycles = max(self._wary_cycles - 1, 0) if more else 0
        return more

    def _configure(self) -> None:
        self._scheduler, self._obstacle = schedulers.from_stored(self.cache.config, self._cluster.seed)
        self._scheduler.heeds_every_gate = self._cluster.live

    def _locked(self) -> AbstractContextManager[Cluster]:
        return leases.locked(self._lease.pk)

    def _entries_until(self, revision: int) -> list[log.DecodedLogEntry]:
        return log.entries(self._lease.pk, self.cache.revision, revision)

    def _due_at(self) -> datetime | None:
        return min(filter(None, [self._queue.due_at(timezone.now()), self._timers.next()]), default=None)

    def _idle(self) -> bool:
        due = self._due_at()
        return (self._lease.seen_revision, self._lease.due_at) == (
            self.cache.revision,
            due,
        ) and not _reached(due)

    def _restore(self, pods: list[Pod]) -> None:
        for entry in queueing.load(self._lease.pk, pods):
            self._queue.add(entry)

    def _catch_up(self, entries: list[log.DecodedLogEntry]) -> None:
        now = timezone.now()
        for entry in entries:
            changes = entry.apply_to(self._state)
            self.cache.advance_past(entry)
            if entry.payload.config is not UNSET:
                self._scheduler.close()
                self._configure()
                self._queue.reconfigure(self._scheduler)
            self._observe(changes, now, entry.revision)
            if entry.author == LogEntry.Author.BINDER:
                self._unsettled += changes
                # A pod that lost its reservation keeps its attempts and its backoff, which its row has.
                self._restore([cast(Pod, each.new) for each in changes if arrives(each)])

    def _observe(self, changes: Sequence[Change], now: datetime, revision: int, first_step: int = 0) -> None:
        self._queue.observe(self._state, changes, now, revision, first_step)
        if not self._cluster.live:
            self._timers.observe(changes)

    def _plan(self) -> Batch:
        batch = Batch(self._cluster, self._state, self._scheduler, self.cache.revision, timezone.now())
        self._popped, self._expired = [], self._take_expired(batch.now)
        batch.settle(self._unsettled)
        batch.expire(self._expired)
        if batch.changes:  # The queue must hear of them first, or a pod could take room ahead of its turn.
            return batch
        self._queue.rearrange(self._state)
        # On a starved machine or a distant database, short batches would be nearly all commit.
        deadline = time.monotonic() + min(max(BATCH_SECONDS, 2 * self._commit_seconds), 8 * BATCH_SECONDS)
        while len(self._popped) < BATCH_PODS and (entry := self._queue.pop()):
            self._popped.append(entry)
            if self._obstacle or round_of(self._scheduler, entry.pod) is None:
                batch.attempt(entry, self._obstacle)
            else:
                self._popped += batch.attempt_jobs(entry, self._queue)
            if time.monotonic() > deadline:
                break
        return batch

    def _take_expired(self, now: datetime) -> list[str]:
        """A run cannot end before the pod is bound, though a grace period can."""
        due = self._timers.take_due(now)
        running = [key for key in due if (pod := self._state.get(Pod, key)) and not pod.terminating]
        reservations = Reservation.objects.filter(cluster_id=self._lease.pk).values_list("pod", flat=True)
        unbound = {key for keys in bulk.chunks(running) for key in reservations.filter(pod__in=keys)}
        self._timers.postpone(unbound, now + timedelta(seconds=1))
        return [key for key in due if key not in unbound]

    def _independent(self, batch: Batch, missed: list[log.DecodedLogEntry]) -> bool:
        """Whether all that happened meanwhile concerns other pods, and not the room that they hold."""
        involved = {each.subject.ref for each in batch.changes} | {each.pod.ref for each in self._popped}
        return all(entry.payload.config is UNSET for entry in missed) and all(
            ref.kind == Pod.kind_id
            and ref not in involved
            and _room_of(pod) == _room_of(self._state.catalog.find(ref))
            for entry in missed
            for ref, pod in entry.objects()
        )

    def _discard(self, batch: Batch) -> None:
        batch.undo()
        for entry in self._popped:
            self._queue.put_back(entry)
        self._timers.start(filter(None, (self._state.get(Pod, key) for key in self._expired)))

    def _commit(self, cluster: Cluster, batch: Batch) -> None:
        writing.commit(
            cluster,
            batch.changes,
            author=LogEntry.Author.SCHEDULER,
            base_revision=batch.base_revision,
            reserved={each.pod.key for each in batch.tried if each.reservation},
        )
        record(cluster, batch)
        self.cache.revision, self._unsettled = cluster.revision, []
        self._requeue_failures(batch)
        queueing.save(cluster.pk, self._queue.take_changed(), self._scheduler.awaited)
        self._lease.seen_revision, self._lease.due_at = cluster.revision, self._due_at()
        self._held.renew(seen_revision=self._lease.seen_revision, due_at=self._lease.due_at)

    def _requeue_failures(self, batch: Batch) -> None:
        """Replays the batch to the queue in order, so that a pod hears only of what followed its attempt."""
        step, revision = 0, self.cache.revision
        for tried in batch.tried:
            if not tried.reservation:
                self._observe(batch.changes[step : tried.position], batch.now, revision, step)
                step = tried.position
                rejected_by = None if tried.outcome == "error" else tried.rejected_by
                self._queue.fail(tried.pod.key, batch.now, tried.message, rejected_by)
        self._observe(batch.changes[step:], batch.now, revision, step)


def _reached(moment: datetime | None) -> bool:
    return moment is not None and moment <= timezone.now()


def _room_of(pod: KubeObject | None) -> object:
    """All that placing another pod depends on. A real cluster's pods change in other ways all the time."""
    if not (isinstance(pod, Pod) and (pod.spec.node_name or pod.status.nominated_node_name)):
        return None
    return (
        pod.metadata,
        pod.spec,
        pod.finished,
        pod.status.nominated_node_name,
        pod_requests(pod.spec, pod.status),
    )
