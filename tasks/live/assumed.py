"""Merges the API server's objects with what Stowage has decided and the server does not show yet."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any, TypeVar

from msgspec.structs import replace

from scheduler_core.controllers.pods import keeping_allocations
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import is_extended_claim
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.membership import KUEUE_PRIORITY, KUEUE_QUEUE, keeping_admission
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import SELECTED_NODE, PersistentVolume, PersistentVolumeClaim
from scheduler_core.objects.workloads import Job
from scheduler_core.store.bulk import OneOf
from scheduler_core.store.models import Cluster, Reservation, Write
from scheduler_core.store.outbox import (
    DEVICE_NOTES,
    VOLUME_NOTES,
    device_names,
    pending,
    refuse_volumes,
)

T = TypeVar("T", bound=KubeObject)


class AssumedState:
    """The bindings, volumes, devices and evictions that are decided but not yet confirmed by the server.

    They are read from a locked cluster's rows, and only when some object needs them.
    """

    def __init__(self, cluster: Cluster, refs: Iterable[Ref]) -> None:
        """It answers for the objects in `refs`."""
        self._cluster = cluster
        self._pod_keys = {ref.key for ref in refs if ref.kind == Pod.kind_id}
        self.held = Reservation.objects.filter(cluster=cluster).exclude(stage=Reservation.Stage.CANCELLED)

    @cached_property
    def nodes(self) -> dict[str, str]:
        """The node reserved for each pod."""
        return dict(self.held.filter(OneOf("pod", self._pod_keys)).values_list("pod", "node"))

    @cached_property
    def claims(self) -> dict[str, str | None]:
        """The volume reserved for each claim, or None where one is to be provisioned."""
        records = self.held.filter(record__notes__has_key=VOLUME_NOTES).values_list("record", flat=True)
        return {key: name for each in records for key, name in each["notes"][VOLUME_NOTES].items()}

    @cached_property
    def consumers(self) -> dict[str, list[str]]:
        """By ResourceClaim, the uids of the pods that it is reserved for."""
        records = self.held.filter(record__notes__has_key=DEVICE_NOTES).values_list("record", flat=True)
        return grouped((key, each["uid"]) for each in records for key in each["notes"][DEVICE_NOTES])

    @cached_property
    def releasing(self) -> Collection[str]:
        """The ResourceClaims that we are taking a pod or an allocation from."""
        return set(pending(self._cluster.pk, Write.Action.RELEASE_DEVICES).values_list("subject", flat=True))

    @cached_property
    def victims(self) -> Collection[str]:
        """The uids of the pods that we evict."""
        sent = Write.Result.DRY_RUN if self._cluster.connection.dry_run else Write.Result.DONE
        writes = self._cluster.writes.filter(
            action=Write.Action.EVICT, result__in=[Write.Result.PENDING, sent]
        )
        return set(writes.values_list("uid", flat=True))

    def heed_provisioner(self, before: KubeObject | None, claim: KubeObject | None) -> None:
        """Refuses a reservation when the provisioner has removed the chosen node from its claim."""
        if (
            not (isinstance(claim, PersistentVolumeClaim) and before)
            or SELECTED_NODE in claim.metadata.annotations
        ):
            return
        if node := before.metadata.annotations.get(SELECTED_NODE):
            waiting = self.held.filter(node=node, stage=Reservation.Stage.PRE_BIND)
            ids = [each.pk for each in waiting if claim.key in each.record["notes"].get(VOLUME_NOTES, ())]
            refuse_volumes(waiting.filter(pk__in=ids), f'provisioning failed for PVC "{claim.name}"')

    def is_to_be_created(self, stored: KubeObject | None) -> bool:
        """Whether it is a reserved pod's claim for extended resources, which the server need not have yet."""
        return is_extended_claim(stored) and stored.key in self.consumers

    def merged(self, served: KubeObject, stored: Any, catalog: Catalog) -> KubeObject:
        if isinstance(served, Pod):
            served = _in_its_jobs_queue(served, catalog)
        managed = self._cluster.kind == Cluster.Kind.MANAGED
        if managed and is_extended_claim(served) and is_extended_claim(stored):
            # Ours has another uid, and stands until the server's own has the same devices.
            unwritten = self.is_to_be_created(stored) and not _same_devices(served, stored)
            if unwritten or stored.key in self.releasing:
                return stored
        if not managed or stored is None or stored.metadata.uid != served.metadata.uid or stored == served:
            return served
        match served:
            case Pod():
                return self._pod(served, stored)
            case PersistentVolume() if not served.spec.claim_ref and served.name in self.claims.values():
                spec = replace(served.spec, claim_ref=stored.spec.claim_ref)
                return replace(_with_annotations_of(served, stored), spec=spec)
            case PersistentVolumeClaim() if SELECTED_NODE not in served.metadata.annotations:
                return _with_annotations_of(served, stored) if served.key in self.claims else served
            case ResourceClaim():
                return self._resource_claim(served, stored)
        return served

    def _resource_claim(self, claim: ResourceClaim, stored: ResourceClaim) -> ResourceClaim:
        if claim.key in self.releasing:
            return replace(claim, status=stored.status)
        status, uids = claim.status, self.consumers.get(claim.key, ())
        ours = [each for each in stored.status.reserved_for if each.uid in uids]
        if not ours or (status.allocation and not _same_devices(claim, stored)):
            return claim
        consumers = {each.uid: each for each in (*status.reserved_for, *ours)}
        allocation = status.allocation or stored.status.allocation
        return replace(
            claim, status=replace(status, allocation=allocation, reserved_for=(*consumers.values(),))
        )

    def _pod(self, pod: Pod, stored: Pod) -> Pod:
        ours = self._cluster.schedules(pod.spec.scheduler_name)
        if ours:
            pod = keeping_admission(pod, stored)
        if ours and pod.pending:
            node = stored.spec.node_name
            assumed = node and self.nodes.get(pod.key) == node
            pod = pod.on_node(node) if assumed else pod.nominated_to(stored.status.nominated_node_name)
        if stored.terminating and not pod.terminating and self._is_leaving(pod):
            metadata = replace(pod.metadata, deletion_timestamp=stored.metadata.deletion_timestamp)
            pod = Pod(metadata, pod.spec, replace(pod.status, conditions=stored.status.conditions))
        return keeping_allocations(pod, stored)

    def _is_leaving(self, pod: Pod) -> bool:
        """Whether we evict the pod, or have refused its reservation because it was not bound yet."""
        refused = self.held.filter(pod=pod.key, stage=Reservation.Stage.REFUSED)
        return pod.metadata.uid in self.victims or refused.exists()


def _same_devices(one: ResourceClaim, other: ResourceClaim) -> bool:
    return device_names(one) == device_names(other)


def _with_annotations_of(served: T, stored: KubeObject) -> T:
    annotations = stored.metadata.annotations | served.metadata.annotations
    return replace(served, metadata=replace(served.metadata, annotations=annotations))


def _in_its_jobs_queue(pod: Pod, catalog: Catalog) -> Pod:
    """Copies a Job's queue labels to its pod, which uses its quota but does not name the queue."""
    owner = pod.metadata.controller
    job = catalog.get(Job, f"{pod.namespace}/{owner.name}") if owner and owner.kind == Job.kind else None
    if job is None or KUEUE_QUEUE not in job.metadata.labels:
        return pod
    labels = {key: text for key, text in job.metadata.labels.items() if key in (KUEUE_QUEUE, KUEUE_PRIORITY)}
    return replace(pod, metadata=replace(pod.metadata, labels=labels | pod.metadata.labels))
