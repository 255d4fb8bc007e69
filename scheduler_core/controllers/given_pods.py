"""Pods that an input holds: admitted if they are manifests, taken as they are if a cluster stored them."""

from msgspec.structs import replace

from scheduler_core.controllers import pods, volumes
from scheduler_core.controllers.admission import AdmissionController
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects import gpus
from scheduler_core.objects.membership import keeping_admission
from scheduler_core.objects.network_annotations import keeping_paths
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Container, Pod, PodSpec, PodStatus, Resources
from scheduler_core.objects.quantity import from_milli, milli
from scheduler_core.objects.storage import Volume

_NO_STATUS = PodStatus()


def put_stored(txn: CatalogTransaction, admission: AdmissionController, pod: Pod, old: Pod | None) -> Pod:
    """Records a pod from a dump. If it is pending there, it keeps its node here. Raises RejectedError."""
    if pod.spec.priority is None and pod.pending:
        # Admission sets every pod's priority, so this one was typed with its uid and never stored.
        pod = replace(pod, spec=admission.admit(pod.spec, pod.namespace, pod.metadata.labels))
    if old is not None and pod.pending and old.metadata.uid == pod.metadata.uid:
        pod, node = keeping_admission(pod, old), old.spec.node_name
        if node and replace(pod.spec, node_name=node) == old.spec and txn.get(Node, node):
            metadata = replace(pod.metadata, deletion_timestamp=old.metadata.deletion_timestamp)
            pod = Pod(metadata, old.spec, old.status)
    return txn.put(keeping_paths(gpus.keeping_devices(pod, old), old) if old else pod)


def put_manifest(
    txn: CatalogTransaction, admission: AdmissionController, pod: Pod, old: Pod | None
) -> tuple[Pod, bool]:
    """The pod as stored, and whether it is new. Raises RejectedError."""
    metadata, status = pod.metadata, pod.status
    spec = admission.admit(pod.spec, metadata.namespace, metadata.labels)
    if old is not None and (updated := _updated(txn, keeping_admission(replace(pod, spec=spec), old), old)):
        return txn.put(keeping_paths(gpus.keeping_devices(updated, old), old)), False
    if old is not None:
        pods.discard(txn, old)
        message = "is deleted and created anew, as a placed pod's spec cannot change in this way"
        txn.findings.warn(f"{pod.ref}: {message}", message)
    if not status.phase:
        first = pods.first_status(txn, spec)
        status = (
            first
            if status == _NO_STATUS
            else replace(status, phase=first.phase, start_time=status.start_time or first.start_time)
        )
    pod = txn.put(Pod(txn.new_metadata(Pod, metadata, old.metadata.uid if old else ""), spec, status))
    if spec.volumes:
        volumes.create_ephemeral_claims(txn, pod)
    return pod, True


def _updated(txn: CatalogTransaction, pod: Pod, old: Pod) -> Pod | None:
    spec, status = pod.spec, pod.status
    if old.spec.node_name:
        spec = replace(spec, node_name=spec.node_name or old.spec.node_name)
        same_share = gpus.share_of(pod.metadata.annotations) == gpus.share_of(old.metadata.annotations)
        if not same_share or _immutable_part(spec) != _immutable_part(old.spec):
            return None
        spec = replace(spec, scheduling_gates=())
    if status == _NO_STATUS or (status.phase == "Pending" and not pod.spec.node_name):
        restarts = spec.node_name != old.spec.node_name or spec.scheduling_gates != old.spec.scheduling_gates
        status = pods.first_status(txn, spec) if restarts else old.status
    else:
        status = replace(
            status,
            phase=status.phase or old.status.phase,
            start_time=status.start_time or old.status.start_time,
        )
    deleted_at = old.metadata.deletion_timestamp or pod.metadata.deletion_timestamp
    metadata = replace(pod.metadata.updating(old.metadata), deletion_timestamp=deleted_at)
    updated = Pod(metadata, spec, status)
    volumes.create_ephemeral_claims(txn, updated)
    return updated


def _immutable_part(spec: PodSpec) -> PodSpec:
    """The spec without what may change on a placed pod, and without the service account's volume."""
    return replace(
        spec,
        containers=tuple(map(_immutable_container, spec.containers)),
        init_containers=tuple(map(_immutable_container, spec.init_containers)),
        volumes=tuple(each for each in spec.volumes if each != Volume(name=each.name)),
        resources=_by_value(spec.resources),
        tolerations=(),
        scheduling_gates=(),
        active_deadline_seconds=None,
    )


def _immutable_container(container: Container) -> Container:
    return replace(container, image="", resources=_by_value(container.resources))


def _by_value(resources: Resources) -> Resources:
    """The resources in one notation, so that 0.5 equals 500m."""
    sides = (resources.requests, resources.limits)
    return Resources(*({name: from_milli(milli(each)) for name, each in side.items()} for side in sides))
