"""What the volume plugins share: a pod's claims, and when storage changes could help it."""

from collections.abc import Iterator

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import is_node_report, pods_in
from scheduler_core.framework.plugin import Plugin, Rejection
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolumeClaim, StorageClass, Volume
from scheduler_core.state import ClusterState


def claims_of(catalog: Catalog, pod: Pod) -> Iterator[tuple[Volume, str, PersistentVolumeClaim | None]]:
    """Each volume that uses a claim, with the claim's name, and the claim if it exists."""
    for volume in pod.spec.volumes:
        if (name := volume.claim_name(pod.name)) is not None:
            yield volume, name, catalog.get(PersistentVolumeClaim, f"{pod.namespace}/{name}")


def claim_not_found(name: str) -> Rejection:
    return Rejection.of("ClaimNotFound", f'persistentvolumeclaim "{name}" not found', unresolvable=True)


def waits_for_consumer(catalog: Catalog, claim: PersistentVolumeClaim) -> bool:
    storage_class = catalog.get(StorageClass, claim.storage_class)
    return storage_class is not None and storage_class.waits_for_consumer


class VolumePlugin(Plugin):
    """The base of the volume plugins, which agree on the changes that could help a pod."""

    treats_replicas_alike = True

    def is_settled(self, cycle: Cycle) -> bool:
        return not cycle.pod.spec.volumes

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        subject = change.subject
        if isinstance(subject, PersistentVolumeClaim):
            names = (each.claim_name(pod.name) for each in pod.spec.volumes)
            return subject.namespace == pod.namespace and subject.name in names
        others = pods_in(change)
        return bool(others[0].spec.volumes) if others else not is_node_report(change)
