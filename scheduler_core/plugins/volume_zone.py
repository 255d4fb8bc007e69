import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import SKIP, Rejection, Skip
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Requirement
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from scheduler_core.plugins.claims import VolumePlugin, claim_not_found, claims_of, waits_for_consumer
from scheduler_core.state.arrays import Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.view import NodeView

# Each label, and the one that stands in for it on a node that lacks it.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}
_WRONG_ZONE = Rejection.of("VolumeZone", "node(s) had no available volume zone", unresolvable=True)


class VolumeZone(VolumePlugin):
    """Keeps a pod in the zones or regions that its volumes are labelled with."""

    name = "VolumeZone"
    wakes_on = Event.NODE_PUT | Event.STORAGE
    awaits = "a node is added or relabelled, or its claim or volume changes"

    def pre_filter(self, cycle: Cycle) -> Skip | Rejection | None:
        needs = _needs(cycle.state.catalog, cycle.pod) if cycle.pod.spec.volumes else []
        return needs if isinstance(needs, Rejection) else None if needs else SKIP

    def filter(self, cycle: Cycle, nodes: NodeView) -> Mask:
        needs, table = _needs(cycle.state.catalog, cycle.pod), nodes.table
        if isinstance(needs, Rejection):
            return np.ones(len(nodes), np.bool_)
        rejected = np.zeros(table.size, np.bool_)
        for _, requirement in needs:
            rejected |= ~_meeting(table, requirement)
        zoned = np.any([table.domains(label).present for label in _LABELS], axis=0)
        return nodes.take(rejected & zoned)

    def rejection(self, cycle: Cycle, code: int) -> Rejection:
        needs = _needs(cycle.state.catalog, cycle.pod)
        return needs if isinstance(needs, Rejection) else _WRONG_ZONE

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        needs = _needs(cycle.state.catalog, cycle.pod)
        if isinstance(needs, Rejection):
            return needs.messages
        return [f"volume {name} needs {each}" for name, each in needs if not _meeting(cycle.table, each)[row]]


def _meeting(table: NodeTable, requirement: Requirement) -> Mask:
    stand_in = table.meeting(requirement._replace(key=_LABELS[requirement.key]))
    return np.where(table.domains(requirement.key).present, table.meeting(requirement), stand_in)


def _needs(catalog: Catalog, pod: Pod) -> list[tuple[str, Requirement]] | Rejection:
    """What each of the pod's volumes asks of a node's labels, by volume name."""
    needs = []
    for source, name, claim in claims_of(catalog, pod):
        if not source.persistent_volume_claim:
            continue
        if claim is None:
            return claim_not_found(name)
        if not claim.spec.volume_name and waits_for_consumer(catalog, claim):
            continue
        volume = catalog.get(PersistentVolume, claim.spec.volume_name)
        if volume is None:
            return Rejection.of("VolumeNotFound", _why_no_volume(catalog, claim), unresolvable=True)
        for label in _LABELS:
            values = tuple(each.strip() for each in volume.metadata.labels.get(label, "").split("__"))
            if all(values):
                needs.append((volume.name, Requirement(label, "In", values)))
    return needs


def _why_no_volume(catalog: Catalog, claim: PersistentVolumeClaim) -> str:
    if claim.spec.volume_name:
        return f'persistentvolume "{claim.spec.volume_name}" not found'
    if not claim.storage_class:
        return "PersistentVolumeClaim had no pv name and storageClass name"
    if catalog.get(StorageClass, claim.storage_class) is None:
        return f'storageclass.storage.k8s.io "{claim.storage_class}" not found'
    return "PersistentVolume had no name"
