"""Writes to send to a managed cluster's API server. Each is stored in the commit that decides it."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from scheduler_core.framework import plugin
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.device_claims import is_extended_claim
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.store import bulk
from scheduler_core.store.history import PodEvent, shortened
from scheduler_core.store.models import Cluster, Reservation, Write

VOLUME_NOTES = "VolumeBinding"
DEVICE_NOTES = "DynamicResources"
"""By ResourceClaim: True if the pod made the allocation, and None if it found one that nobody used."""


class PlannedWrite(NamedTuple):
    """One write to the API server, before it is stored as a row of the outbox."""

    action: str
    subject: str
    uid: str
    detail: dict[str, Any]


def add(cluster: Cluster, intents: Iterable[PlannedWrite]) -> None:
    """Does nothing for a cluster that is not managed."""
    if cluster.kind == Cluster.Kind.MANAGED:
        bulk.insert(Write, [each._asdict() for each in intents], cluster_id=cluster.pk)


def event(notice: PodEvent) -> PlannedWrite:
    pod = notice.pod
    detail = {
        "reason": notice.reason,
        "note": shortened(notice.message),
        "scheduler": pod.spec.scheduler_name,
    }
    return PlannedWrite(Write.Action.EVENT, pod.key, pod.metadata.uid, detail)


def failure(pod: Pod, message: str, *, fault: bool, nomination: str) -> PlannedWrite:
    reason = "SchedulerError" if fault else "Unschedulable"
    detail = {"reason": reason, "message": message, "nomination": nomination}
    return PlannedWrite(Write.Action.STATUS, pod.key, pod.metadata.uid, detail)


def lost_nomination(pod: Pod) -> PlannedWrite:
    return PlannedWrite(Write.Action.STATUS, pod.key, pod.metadata.uid, {"nomination": ""})


def eviction(victim: Pod, preemptor: Pod, node: str) -> PlannedWrite:
    detail = {
        "node": node,
        "preemptor": preemptor.key,
        "preemptor_uid": preemptor.metadata.uid,
        "scheduler": preemptor.spec.scheduler_name,
    }
    return PlannedWrite(Write.Action.EVICT, victim.key, victim.metadata.uid, detail)


def preempted(eviction: Write) -> PlannedWrite:
    note = "Preempted by pod {preemptor_uid} on node {node}".format_map(eviction.detail)
    detail = eviction.detail | {"reason": "Preempted", "note": note}
    return PlannedWrite(Write.Action.EVENT, eviction.subject, eviction.uid, detail)


def volumes(held: plugin.Reservation, cluster: plugin.Cluster) -> Iterator[PlannedWrite]:
    """The writes for the volumes that VolumeBinding has reserved for a pod."""
    wanted_by = {"pod": held.pod, "node": held.node}
    for key, name in held.notes.get(VOLUME_NOTES, {}).items():
        claim = cluster.get(PersistentVolumeClaim, key)
        if claim and not name:
            yield PlannedWrite(Write.Action.SELECT_NODE, key, claim.metadata.uid, wanted_by)
        elif claim and (volume := cluster.get(PersistentVolume, name)):
            reference = {"namespace": claim.namespace, "name": claim.name, "uid": claim.metadata.uid}
            detail = wanted_by | {"claim": reference}
            yield PlannedWrite(Write.Action.CLAIM_VOLUME, name, volume.metadata.uid, detail)


def device_claims(
    reservation_id: int, held: plugin.Reservation, cluster: plugin.Cluster
) -> Iterator[PlannedWrite]:
    """The writes that allocate a pod's ResourceClaims and reserve them for it. Its Binding waits for them."""
    wanted_by = {"pod": held.pod, "pod_uid": held.uid, "node": held.node, "reservation": reservation_id}
    for key in held.notes.get(DEVICE_NOTES, ()):
        claim = cluster.get(ResourceClaim, key)
        detail = wanted_by | {"devices": device_names(claim) if claim else []}
        yield PlannedWrite(Write.Action.CLAIM_DEVICES, key, claim.metadata.uid if claim else "", detail)


def device_releases(held: plugin.Reservation) -> Iterator[PlannedWrite]:
    """The writes that undo those of `device_claims`, however far they got."""
    for key, note in held.notes.get(DEVICE_NOTES, {}).items():
        detail = {"pod": held.pod, "pod_uid": held.uid, "keeps_devices": note is None}
        yield PlannedWrite(Write.Action.RELEASE_DEVICES, key, "", detail)


def deallocations(changes: Iterable[Change]) -> Iterator[PlannedWrite]:
    """The writes for the stale claims that a scheduling cycle has deallocated or deleted."""
    for old, new in changes:
        if not isinstance(old, ResourceClaim):
            continue
        if new is None or (old.devices and isinstance(new, ResourceClaim) and not new.devices):
            owner = old.metadata.controller if is_extended_claim(old) else None
            user = owner or next(iter(old.status.reserved_for), None)
            pod = {"pod": f"{old.namespace}/{user.name}", "pod_uid": user.uid} if user else {}
            yield PlannedWrite(
                Write.Action.RELEASE_DEVICES, old.key, old.metadata.uid, pod | {"stale": device_names(old)}
            )


def device_names(claim: ResourceClaim) -> list[str]:
    return [str(each.id) for each in claim.devices]


def pending(cluster_id: int, *actions: str) -> QuerySet[Write]:
    return Write.objects.filter(cluster_id=cluster_id, result=Write.Result.PENDING, action__in=actions)


def refuse(reservations: QuerySet[Reservation], why: str) -> None:
    """Marks reservations as refused, so that a binding worker unreserves and requeues their pods."""
    reservations.update(stage=Reservation.Stage.REFUSED, refusal=why, claim="", due_at=timezone.now())


def refuse_volumes(reservations: QuerySet[Reservation], why: str) -> None:
    refuse(reservations, f'running PreBind plugin "VolumeBinding": binding volumes: {why}')


def device_refusal(why: str) -> str:
    return f'running PreBind plugin "{DEVICE_NOTES}": {why}'
