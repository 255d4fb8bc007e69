"""Stores what the watches report: one revision for each batch that changes anything."""

import logging
from collections.abc import Iterable
from typing import cast

from django.db import DatabaseError, DataError, InterfaceError
from django.utils import timezone

from scheduler_core.inspection.pending import foreign_cause
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.cluster_version import EVIDENCE, KubernetesVersion, release_of
from scheduler_core.objects.custom import CustomResource, UnlistedKind
from scheduler_core.objects.device_claims import is_extended_claim
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.gate_evidence import with_evidence
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import DEFAULT_RELEASE
from scheduler_core.state import ClusterState
from scheduler_core.store import bulk, history, leases, log, outbox, queueing, writing
from scheduler_core.store.history import PodEvent
from scheduler_core.store.leases import FencedLease, LeaseLostError
from scheduler_core.store.models import Cluster, Lease, LogEntry, Reservation
from scheduler_core.store.warm import ClusterCache
from tasks import histograms
from tasks.live.assumed import AssumedState
from tasks.live.client import ApiError
from tasks.live.informer import WatchEvent
from tasks.live.listing import Kind, ServedObject, gap_records, is_of_kind
from tasks.live.self_check import SelfCheck
from tasks.live.served_claims import ServedClaims
from tasks.waking import wake

logger = logging.getLogger(__name__)

_RANKS = {kind_id: rank for rank, kind_id in enumerate(KINDS)}


class Mirror:
    """Keeps a cluster's rows and log equal to what its API server reports."""

    def __init__(self, lease: FencedLease, check: SelfCheck) -> None:
        self.served: dict[Ref, ServedObject] = {}
        """Each object as the server last gave it. Other threads may look one up."""
        self.claims = ServedClaims()
        self.release = DEFAULT_RELEASE
        """That of what is stored."""
        self.unreadable: dict[Ref, str] = {}
        self._failures: dict[Kind, ApiError] = {}
        """The kinds that the server refuses us."""
        self._lease = lease
        self._check = check
        self._has_listed = False
        self._cache: ClusterCache | None = None
        self._to_recheck: list[Ref] = []

    @property
    def gaps(self) -> list[UnlistedKind]:
        """What could not be read. It is stored with the objects, so that each revision says what it lacks."""
        return gap_records(self._failures, self.unreadable)

    def reconsider(self, ref: Ref) -> None:
        """Has the next batch merge this object again, as an assumption failed. Any thread may call it."""
        self._to_recheck.append(ref)

    def store(self, batch: list[WatchEvent]) -> None:
        """Stores a batch as one revision. After a database error, call it again with the same batch."""
        with collector_paused():
            cache = self._loaded()
            listed, events = self._in_order(batch, cache)
            to_recheck = self._to_recheck[:]
            self._has_listed |= bool(batch)
            for event in batch:
                if event.error is None:
                    self._failures.pop(event.kind, None)
                elif event.is_conclusive:
                    self._failures[event.kind] = event.error
            news = listed or events or to_recheck or self._gap_changes(cache)
            if news or self._lease.revision() != cache.revision:
                self._commit_or_split(listed, events, to_recheck)
                del self._to_recheck[: len(to_recheck)]

    def _gap_changes(self, cache: ClusterCache) -> list[Change]:
        """Until the first lists are in, what an earlier replica recorded stands."""
        stored = (
            {each.name: each for each in cache.state.catalog.all(UnlistedKind)} if self._has_listed else {}
        )
        changes = [Change(stored.pop(each.name, None), each) for each in self.gaps]
        return [
            *(each for each in changes if each.old != each.new),
            *(Change(each, None) for each in stored.values()),
        ]

    def _loaded(self) -> ClusterCache:
        if self._cache is None:
            self._cache = ClusterCache(self._lease.cluster_id, self._lease.revision())
            self.release = release_of(self._cache.state.catalog)
        return self._cache

    def _in_order(
        self, batch: list[WatchEvent], cache: ClusterCache
    ) -> tuple[list[ServedObject], list[ServedObject]]:
        """Splits a batch into the listed objects (pods last, oldest first) and the later events."""
        last_list = {each.kind: index for index, each in enumerate(batch) if each.complete}
        listed: list[ServedObject] = []
        for kind, index in sorted(last_list.items(), key=lambda item: _RANKS.get(item[0].kind_id, 0)):
            stored = cache.state.catalog.all(KINDS.get(kind.kind_id, CustomResource))
            known = [
                ref for ref in (*(each.ref for each in stored), *self.unreadable) if is_of_kind(ref, kind)
            ]
            present = {each.ref for each in batch[index].items}
            listed += [ServedObject(ref, None, "") for ref in known if ref not in present]
            listed += sorted(batch[index].items, key=_age)
        later = (each for index, each in enumerate(batch) if index > last_list.get(each.kind, -1))
        events = [item for each in later for item in each.items]
        if all(each.version.isdecimal() for each in events):  # Kinds that share an etcd share its counter.
            events.sort(key=lambda each: int(each.version))
        return listed, events

    def _commit_or_split(
        self, listed: list[ServedObject], events: list[ServedObject], to_recheck: list[Ref]
    ) -> None:
        """Halves a batch that cannot be stored, until the object at fault is alone and can be left out."""
        try:
            return self._commit(listed, events, to_recheck)
        except log.RevisionGoneError:  # We were away for longer than the log is kept, so load again.
            return self._commit(listed, events, to_recheck)
        except (LeaseLostError, Cluster.DoesNotExist, InterfaceError):
            raise
        except Exception as error:
            items = [*listed, *events]
            outage = isinstance(error, DatabaseError) and not isinstance(error, DataError)
            if outage or not any(each.obj for each in items):
                raise
            if len(items) == 1:
                logger.exception("Cannot store %s", items[0].ref)
                return self._commit(
                    [items[0]._replace(obj=None, problem=type(error).__name__)], [], to_recheck
                )
        self._commit_or_split(items[: len(items) // 2], [], [])
        return self._commit_or_split(items[len(items) // 2 :], [], to_recheck)

    def _commit(self, listed: list[ServedObject], events: list[ServedObject], to_recheck: list[Ref]) -> None:
        cache, self._cache = self._loaded(), None  # A failure must leave nothing half-applied behind.
        touched = self._catch_up(cache, self._lease.revision())
        with leases.locked(cache.cluster_id) as cluster:
            self._lease.verify()
            touched += self._catch_up(cache, cluster.revision)
            refs = [*(each.ref for each in (*listed, *events)), *touched, *to_recheck]
            assumed, changes = AssumedState(cluster, refs), _take_evidence(cache.state, (*listed, *events))
            for item in listed:
                changes += self._take(item, cache, assumed)
            for item in events:
                self._check.observe(cache.state, self.served.get(item.ref), item)
                changes += self._take(item, cache, assumed)
            for ref in dict.fromkeys([*touched, *to_recheck]):
                if known := self.served.get(ref):
                    changes += self._take(known, cache, assumed)
                elif self._has_listed and is_extended_claim(cache.state.catalog.find(ref)):
                    changes += self._take(ServedObject(ref, None, ""), cache, assumed)
            changes += (gap_changes := self._gap_changes(cache))
            cache.state.apply(gap_changes)
            served_pods = {
                each.ref: each for each in (*listed, *events) if isinstance(each.obj, Pod)
            }.values()
            confirmed, settled_claims = _confirm(cluster, served_pods, assumed)
            writing.commit(cluster, changes, author=LogEntry.Author.WATCH)
            queueing.show_states(
                cluster.pk, [*confirmed, *_foreign_states(cluster, cache.state, served_pods)]
            )
            self._check.save(cluster, cache.revision)
            if cluster.kind == Cluster.Kind.MIRROR:  # It has no queue that the log must be kept for.
                Lease.objects.filter(cluster=cluster).update(seen_revision=cluster.revision, due_at=None)
        cache.revision, self._cache = cluster.revision, cache
        self.release = release_of(cache.state.catalog)
        self.claims.update((*listed, *events))
        self._to_recheck += settled_claims
        if changes and cluster.kind == Cluster.Kind.MANAGED:
            wake(cluster.pk)

    def _catch_up(self, cache: ClusterCache, revision: int) -> list[Ref]:
        """Follows the scheduler's and binders' commits, and returns what they touched."""
        missed = log.entries(cache.cluster_id, cache.revision, revision)
        return [change.subject.ref for entry in missed for change in cache.apply(entry)]

    def _take(self, item: ServedObject, cache: ClusterCache, assumed: AssumedState) -> list[Change]:
        ref, state = item.ref, cache.state
        self.unreadable.pop(ref, None)
        if item.problem:
            self.unreadable[ref] = item.problem
        stored = state.catalog.find(ref)
        if before := self.served.get(ref):
            assumed.heed_provisioner(before.obj, item.obj)
        if item.obj is None:
            self.served.pop(ref, None)
            return (
                [cast(Change, state.delete(ref))] if stored and not assumed.is_to_be_created(stored) else []
            )
        self.served[ref] = item
        merged: KubeObject = assumed.merged(item.obj, stored, state.catalog)
        if merged == stored:
            return []
        replaced = stored is not None and stored.metadata.uid != merged.metadata.uid
        return [*([cast(Change, state.delete(ref))] if replaced else []), state.put(merged)]


def _take_evidence(state: ClusterState, items: Iterable[ServedObject]) -> list[Change]:
    """Records the feature gates that these objects show to be on."""
    known = state.get(KubernetesVersion, EVIDENCE)
    evidence = with_evidence(known, (each.obj for each in items if each.obj))
    return [state.put(evidence)] if evidence and evidence is not known else []


def _age(item: ServedObject) -> float:
    created = item.obj and item.obj.metadata.creation_timestamp
    return created.timestamp() if created else 0


def _confirm(
    cluster: Cluster, served_pods: Iterable[ServedObject], assumed: AssumedState
) -> tuple[list[tuple[str, str, str, str]], list[Ref]]:
    """Ends the reservations of pods that the server shows on their node.

    Returns those pods' new states, and their ResourceClaims, of which nothing is assumed any more.
    """
    pods = (cast(Pod, each.obj) for each in served_pods if cluster.kind == Cluster.Kind.MANAGED)
    placed = {pod.key: pod for pod in pods if pod.spec.node_name}
    keys = [key for key, pod in placed.items() if assumed.nodes.get(key) == pod.spec.node_name]
    held = assumed.held.values_list("id", "pod", "record", "attempts", named=True)
    rows = held.filter(bulk.OneOf("pod", keys)) if keys else ()
    ended = [row for row in rows if row.record["uid"] == placed[row.pod].metadata.uid]
    bulk.delete(Reservation.objects.all(), "id", [row.id for row in ended])
    notices = [PodEvent.scheduled(placed[row.pod]) for row in ended]
    history.add_events(cluster.pk, notices, timezone.now())
    outbox.add(cluster, map(outbox.event, notices))
    for row in ended:
        histograms.observe(cluster.pk, histograms.POD_ATTEMPTS, (), row.attempts)
    states = [(row.pod, "bound", "", "") for row in ended if not placed[row.pod].finished]
    claims = (key for row in ended for key in row.record["notes"].get(outbox.DEVICE_NOTES, ()))
    return states, [Ref(ResourceClaim.kind_id, key) for key in claims]


def _foreign_states(
    cluster: Cluster, state: ClusterState, served_pods: Iterable[ServedObject]
) -> Iterable[tuple[str, str, str, str]]:
    """The states of other schedulers' pending pods, taken from what those schedulers say."""
    for item in served_pods:
        pod = cast(Pod, item.obj)
        if pod.pending and not cluster.schedules(pod.spec.scheduler_name):
            queue = "gated" if pod.spec.scheduling_gates else "unschedulable" if item.verdict else "active"
            yield pod.key, queue, item.verdict, foreign_cause(state, pod, item.verdict)
