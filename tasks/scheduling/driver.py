"""Drives one cluster's scheduler loop: feeds it the change log, and commits what it decides."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import cast

from django.conf import settings
from django.utils import timezone
from msgspec import UNSET

from scheduler_core.framework.decision import Decision, Placement
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.requests import pod_requests
from scheduler_core.scheduling.controllers import PodTimers, WorkloadController
from scheduler_core.scheduling.cycle import SchedulingCycle
from scheduler_core.scheduling.loop import SchedulerLoop
from scheduler_core.scheduling.placement import LoopSettings
from scheduler_core.scheduling.queue import arrives
from scheduler_core.store import bulk, leases, log, queueing, writing
from scheduler_core.store.models import Cluster, Lease, LogEntry
from scheduler_core.store.warm import ClusterCache
from tasks import histograms, schedulers
from tasks.scheduling.recording import record, record_answered
from tasks.waking import wake_binder

BATCH_PODS = 2000
BATCH_SECONDS = 0.25
ROLLOUT_STEP = timedelta(milliseconds=250)
"""How long after a change a sandbox's rollouts take their next step."""
LOCKED_CYCLES = 3
"""After a cycle is discarded, this many more are planned under the lock, as the writer is seldom done."""


class _ServiceHooks(histograms.TimedHooks):
    """Keeps what is stored of each attempt, and ends a cycle when it is large or old enough to commit."""

    deadline = 0.0

    def describe(self, decision: Decision, placement: Placement) -> None:
        placement.summary, placement.preemption = decision.summary(), decision.preemption
        placement.cause = decision.cause

    def should_stop(self, attempts: int) -> bool:
        return attempts >= BATCH_PODS or time.monotonic() > self.deadline


class SchedulingDriver:
    """The holder of one cluster's lease, with its state in memory.

    After any exception that state may be ahead of the database, so close the driver and make another.
    """

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._held = leases.FencedLease(leases.SCHEDULERS, lease)
        self._cluster = cluster = lease.cluster
        # Starting where the stored queue left off, rather than at the present, replays every event it missed.
        self.cache = ClusterCache(lease.pk, lease.seen_revision)
        self._hooks = _ServiceHooks(lease.pk, histograms.SCHEDULING)
        self._locked_cycles = 0
        self._commit_seconds = 0.0
        self._ahead: SchedulingCycle | None = None
        """The next cycle, if it was planned while the database stored the last."""
        catalog = self.cache.state.catalog
        pods = catalog.all(Pod)
        scheduler, obstacle = self._make_scheduler()
        self._loop = SchedulerLoop(
            self.cache.state,
            scheduler,
            LoopSettings(schedulers.mode_of(cluster), settings.MAX_GRACE_SECONDS),
            timezone.now(),
            controllers=[]
            if cluster.live
            else [PodTimers(pods, self._unbound), WorkloadController(catalog, ROLLOUT_STEP)],
            hooks=self._hooks,
            serves=lambda pod: cluster.schedules(pod.spec.scheduler_name),
        )
        self._loop.reconfigure(scheduler, obstacle)
        self._restore([pod for pod in pods if pod.pending])
        if _reached(lease.due_at):
            self._loop.queue.wake_leaders(timezone.now())

    def close(self) -> None:
        self._loop.scheduler.close()

    def run_cycle(self) -> bool:
        """Plans and commits one cycle. Returns whether more is ready."""
        cycle, self._ahead, planning = self._ahead, None, None
        if cycle is None:
            self._catch_up(self._entries_until(self._held.revision()))
            if self._idle():
                return False
            cycle = None if self._locked_cycles else self._plan(timezone.now())
        with ThreadPoolExecutor(1, "planner") as planner:
            with leases.locked(self._lease.pk) as cluster:
                cycle, base_revision = self._up_to_date(cluster, cycle)
                began = time.monotonic()
                writes, now = self._commit(cluster, cycle, base_revision), timezone.now()
                # Controllers read rows, so they wait for the commit.
                if writes and not self._locked_cycles and self._loop.has_only_attempts(now):
                    planning = planner.submit(self._plan, now)
                writes.send()
            self._commit_seconds = time.monotonic() - began
            if any(each.placement.reservation for each in cycle.attempts):
                wake_binder(cluster.pk)
        self._ahead = planning.result() if planning else None
        more = bool(self._ahead) or _reached(self._lease.due_at)
        self._locked_cycles = max(self._locked_cycles - 1, 0) if more else 0
        return more

    def _up_to_date(self, cluster: Cluster, cycle: SchedulingCycle | None) -> tuple[SchedulingCycle, int]:
        """A cycle that holds for the locked cluster, and the revision that it saw."""
        base_revision, missed = self.cache.revision, self._entries_until(cluster.revision)
        if cycle and missed and not self._independent(cycle, missed):
            # Planning again under the lock cannot fail the same way, so busy writers never starve us.
            self._loop.discard(cycle)
            cycle, self._locked_cycles = None, 1 + LOCKED_CYCLES
        self._catch_up(missed)
        return (cycle, base_revision) if cycle else (self._plan(timezone.now()), self.cache.revision)

    def _make_scheduler(self) -> tuple[Scheduler, str]:
        self._release, cluster = release_of(self.cache.state.catalog), self._cluster
        return schedulers.from_stored(self.cache.config, cluster.seed, cluster.live, release=self._release)

    def _entries_until(self, revision: int) -> list[log.DecodedLogEntry]:
        return log.entries(self._lease.pk, self.cache.revision, revision)

    def _idle(self) -> bool:
        due = self._loop.due_at(timezone.now())
        stored = self._lease.seen_revision, self._lease.due_at
        return stored == (self.cache.revision, due) and not _reached(due)

    def _unbound(self, pod_keys: list[str]) -> set[str]:
        reserved = self._cluster.reservations.values_list("pod", flat=True)
        return set(reserved.filter(bulk.OneOf("pod", pod_keys))) if pod_keys else set()

    def _restore(self, pods: list[Pod]) -> None:
        for entry in queueing.load(self._lease.pk, pods):
            self._loop.queue.add(entry)

    def _catch_up(self, entries: list[log.DecodedLogEntry]) -> None:
        now = timezone.now()
        for entry in entries:
            changes = self.cache.apply(entry)
            if entry.payload.config is not UNSET or release_of(self.cache.state.catalog) != self._release:
                self._loop.scheduler.close()
                self._loop.reconfigure(*self._make_scheduler())
            by_binder = entry.author == LogEntry.Author.BINDER
            self._loop.observe(changes, now, entry.revision, settled=not by_binder)
            if by_binder:
                # A pod that lost its reservation keeps its attempts and its backoff, which its row has.
                self._restore([cast(Pod, each.new) for each in changes if arrives(each)])

    def _plan(self, now: datetime) -> SchedulingCycle:
        # On a starved machine or a distant database, short cycles would be nearly all commit.
        seconds = min(max(BATCH_SECONDS, 2 * self._commit_seconds), 8 * BATCH_SECONDS)
        self._hooks.deadline = time.monotonic() + seconds
        return self._loop.plan(now)

    def _independent(self, cycle: SchedulingCycle, missed: list[log.DecodedLogEntry]) -> bool:
        """Whether all that happened meanwhile concerns other pods, and not the room that they hold."""
        involved = {each.subject.ref for each in cycle.changes} | {each.pod.ref for each in cycle.popped}
        return all(entry.payload.config is UNSET for entry in missed) and all(
            ref.kind == Pod.kind_id
            and ref not in involved
            and _room_of(pod) == _room_of(self.cache.state.catalog.find(ref))
            for entry in missed
            for ref, pod in entry.objects()
        )

    def _commit(self, cluster: Cluster, cycle: SchedulingCycle, base_revision: int) -> bulk.WriteBuffer:
        """Accepts the cycle and writes its rows. Returns the writes that have yet to be sent."""
        writes = bulk.WriteBuffer()
        with writes.collecting():
            writing.commit(
                cluster,
                cycle.changes,
                author=LogEntry.Author.SCHEDULER,
                base_revision=base_revision,
                reserved={each.placement.pod.key for each in cycle.attempts if each.placement.reservation},
            )
            record(cluster, cycle, base_revision)
            self.cache.revision = cluster.revision
            self._loop.accept(cycle, cluster.revision)
            record_answered(cluster, cycle)
            queueing.save(cluster.pk, self._loop.queue.take_changed(), self._loop.scheduler.awaited)
        self._lease.seen_revision, self._lease.due_at = cluster.revision, self._loop.due_at(timezone.now())
        self._held.renew(seen_revision=self._lease.seen_revision, due_at=self._lease.due_at)
        return writes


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
