"""The rows that a committed batch leaves, beside its changes to objects."""

from collections import Counter
from collections.abc import Iterator

import msgspec
from django.db.models import Q

from scheduler_core.engine import ENGINE_VERSION
from scheduler_core.objects.pod import Pod
from scheduler_core.store import bulk, history, outbox
from scheduler_core.store.history import PodEvent
from scheduler_core.store.models import Attempt, Cluster, Preemption, Reservation
from tasks import measures
from tasks.batch import Batch, Tried
from tasks.gangs import join_unbound_mates


def record(cluster: Cluster, batch: Batch) -> None:
    """`cluster` is locked, and at the revision that holds the batch."""
    join_unbound_mates(cluster, (each.reservation for each in batch.tried if each.reservation))
    bulk.insert(Attempt, [_attempt(cluster, batch, each) for each in batch.tried])
    bulk.insert(Reservation, [_reservation(cluster, batch, each) for each in batch.tried if each.reservation])
    bulk.insert(Preemption, [_preemption(cluster, batch, each) for each in batch.tried if each.victims])
    history.add_events(cluster.pk, (notice for each in batch.tried for notice in _notices(each)), batch.now)
    counts = Counter((each.outcome, each.profile) for each in batch.tried)
    counts.update(("victims", each.profile) for each in batch.tried for _ in each.victims)
    history.add_tallies(cluster.pk, counts)
    _measure(cluster, batch)
    if cluster.live:
        outbox.add(cluster, [*_statuses(cluster, batch), *_evictions(cluster, batch)])


def _measure(cluster: Cluster, batch: Batch) -> None:
    for tried in batch.tried:
        measures.observe(
            cluster.pk, measures.ATTEMPT, (tried.profile, measures.RESULTS[tried.outcome]), tried.seconds
        )
        if tried.victims:
            measures.observe(cluster.pk, measures.VICTIMS, (), len(tried.victims))


def _statuses(cluster: Cluster, batch: Batch) -> Iterator[outbox.PlannedWrite]:
    changed = {each.new.key: each.new for each in batch.changes if isinstance(each.new, Pod)}
    failed = {each.pod.key: each for each in batch.tried if not each.reservation}
    for key, tried in failed.items():
        nomination = changed.get(key, tried.pod).status.nominated_node_name
        yield outbox.failure(tried.pod, tried.message, fault=tried.outcome == "error", nomination=nomination)
        yield outbox.event(PodEvent(tried.pod, "FailedScheduling", tried.message))
    for old, _ in batch.changes:
        if isinstance(old, Pod) and old.status.nominated_node_name and old.key not in failed:
            pod = changed[old.key]
            if (
                pod.pending
                and not pod.status.nominated_node_name
                and cluster.schedules(pod.spec.scheduler_name)
            ):
                yield outbox.lost_nomination(pod)


def _evictions(cluster: Cluster, batch: Batch) -> Iterator[outbox.PlannedWrite]:
    """A victim that the API server has not been asked to bind only loses its reservation."""
    stages = Reservation.Stage
    unsent = Q(stage__in=[stages.PERMIT, stages.PRE_BIND, stages.BIND, stages.REFUSED]) | Q(
        stage=stages.SEND, retries=0
    )
    for victim, preemptor, node in batch.evictions:
        if (held := cluster.reservations.filter(unsent, pod=victim.key)).exists():
            outbox.refuse(held, f"preempted by {preemptor.key} before it was bound")
        else:
            yield outbox.eviction(victim, preemptor, node)


def _attempt(cluster: Cluster, batch: Batch, tried: Tried) -> bulk.Row:
    return {
        "cluster_id": cluster.pk,
        "pod": tried.pod.key,
        "uid": tried.pod.metadata.uid,
        "number": tried.number,
        "profile": tried.profile,
        "outcome": tried.outcome,
        "node": tried.node,
        "message": tried.message,
        "summary": tried.summary,
        "revision": batch.base_revision,
        "position": tried.position,
        "seed": cluster.seed,
        "engine_version": ENGINE_VERSION,
        "created_at": batch.now,
    }


def _reservation(cluster: Cluster, batch: Batch, tried: Tried) -> bulk.Row:
    return {
        "cluster_id": cluster.pk,
        "pod": tried.pod.key,
        "node": tried.node,
        "record": tried.reservation,
        "gang": tried.reservation.gang if tried.reservation else "",
        "revision": cluster.revision,
        "attempts": tried.number,
        "rejections": tried.rejections,
        "errors": tried.errors,
        "stage": Reservation.Stage.PERMIT.value,
        "retries": 0,
        "claim": "",
        "due_at": batch.now,
    }


def _preemption(cluster: Cluster, batch: Batch, tried: Tried) -> bulk.Row:
    return {
        "cluster_id": cluster.pk,
        "preemptor": tried.pod.key,
        "uid": tried.pod.metadata.uid,
        "priority": tried.pod.priority,
        "node": tried.node,
        "victims": [victim.key for victim in tried.victims],
        "report": msgspec.to_builtins(tried.preemption),
        "revision": cluster.revision,
        "created_at": batch.now,
    }


def _notices(tried: Tried) -> list[PodEvent]:
    if tried.reservation:
        return []
    why = f"Preempted by pod {tried.pod.metadata.uid or tried.pod.key} on node {tried.node}"
    preempted = [PodEvent(victim, "Preempted", why) for victim in tried.victims]
    return [PodEvent(tried.pod, "FailedScheduling", tried.message), *preempted]
