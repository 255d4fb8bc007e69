from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import SKIP, Rejection, Skip
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.csi_migration import (
    BY_PROVISIONER,
    PORTWORX,
    CsiMigration,
    migrated,
    migrated_volume,
)
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import (
    CSIDriver,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from scheduler_core.plugins.claims import VolumePlugin
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Mask
from scheduler_core.state.index_entries import ATTACHABLE, Exactly
from scheduler_core.state.view import NodeView

_NO_LIMIT = 2**62
_FIRST_DRIVER = 2
"""The filter's codes from this one up each stand for a driver that is missing."""


class AttachedVolume(NamedTuple):
    """A volume as its CSI driver identifies it."""

    driver: str
    handle: str


class NodeVolumeLimits(VolumePlugin):
    """Keeps a node within each CSI driver's limit on attached volumes."""

    name = "NodeVolumeLimits"
    rejections = (Rejection.of("VolumeLimit", "node(s) exceed max volume count", unresolvable=False),)
    wakes_on = Event.NODE_ADDED | Event.POD_LEFT | Event.STORAGE
    awaits = "a pod with volumes leaves, a volume is detached, or an attach limit is raised"

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        return None if cycle.pod.spec.volumes and ATTACHABLE in cycle.info.index_entries else SKIP

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column | None:
        state = cycle.state
        wanted = set(_volumes(state.catalog, cycle.pod, with_portworx=True))
        if not wanted:
            return None
        # Counting every volume as distinct and of this driver clears most nodes without reading their pods.
        at_most = nodes.count(Exactly(ATTACHABLE)) + len(wanted)
        headroom = np.min([_headroom(state, driver) for driver in {each.driver for each in wanted}], axis=0)
        rejected = at_most > nodes.take(headroom)
        doubtful = np.flatnonzero(rejected)
        rejected[doubtful] = [
            any(_excesses(cycle.pod, nodes, row)) for row in nodes.row_numbers[doubtful].tolist()
        ]
        if not (drivers := self._required_drivers(cycle)):
            return rejected
        codes = rejected.astype(np.int64)
        for code, driver in reversed(list(enumerate(drivers, _FIRST_DRIVER))):
            codes[~nodes.take(_installed(state, driver))] = code
        return codes

    def rejection(self, cycle: Cycle, code: int) -> Rejection:
        if code < _FIRST_DRIVER:
            return self.rejections[0]
        message = (
            f"{self._required_drivers(cycle)[code - _FIRST_DRIVER]} CSI driver is not installed on the node"
        )
        return Rejection.of("CSIDriverMissing", message, unresolvable=False)

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        if code >= _FIRST_DRIVER:
            return [f"the node's CSINode does not list {self._required_drivers(cycle)[code - _FIRST_DRIVER]}"]
        return list(_excesses(cycle.pod, NodeView(cycle.state), row))

    def _required_drivers(self, cycle: Cycle) -> list[str]:
        """The drivers of the pod's volumes that must be on its node already."""
        release, catalog = self.framework_handle.release, cycle.state.catalog
        if not release.has("VolumeLimitScaling"):
            return []
        names = sorted({each.driver for each in _volumes(catalog, cycle.pod, with_portworx=True)})
        drivers = filter(None, (catalog.get(CSIDriver, name) for name in names))
        opt_in = release.has("MissingDriverIsOptIn")
        return [each.name for each in drivers if each.spec.prevent_pod_scheduling_if_missing or not opt_in]


def _installed(state: ClusterState, driver: str) -> Mask:
    def build() -> Mask:
        listing = (
            node for node in state.catalog.all(CSINode) for each in node.spec.drivers if each.name == driver
        )
        return state.nodes.named(node.name for node in listing)

    return state.nodes.stable_memo.get(("has driver", driver, *state.catalog.version(CSINode)), build)


def _excesses(pod: Pod, nodes: NodeView, row: int) -> Iterator[str]:
    catalog, name = nodes.state.catalog, nodes.table.names[row]
    csi_node = catalog.get(CSINode, name) or CSINode()
    portworx = PORTWORX.is_done_on(csi_node)
    in_use = {volume for info in nodes.pods_on(row) for volume in _volumes(catalog, info.pod, portworx)}
    new = set(_volumes(catalog, pod, portworx)) - in_use
    attached = in_use | set(_attachments(catalog, name))
    for driver in csi_node.spec.drivers:
        adding, used = (sum(each.driver == driver.name for each in volumes) for volumes in (new, attached))
        limit = driver.allocatable.count
        if adding and limit is not None and used + adding > limit:
            yield f"needs {adding} more of {driver.name}'s volumes, {used} of {limit} attached"


def _headroom(state: ClusterState, driver: str) -> Ints:
    """Per node, the driver's limit less all of the node's VolumeAttachments."""
    catalog, table = state.catalog, state.nodes

    def build() -> Ints:
        headroom = np.full(table.size, _NO_LIMIT)
        for csi_node in catalog.all(CSINode):
            row = table.row_of.get(csi_node.name)
            for each in csi_node.spec.drivers:
                if row is not None and each.name == driver and each.allocatable.count is not None:
                    headroom[row] = each.allocatable.count
        for name, volumes in _attachments_by_node(catalog).items():
            if name in table.row_of:
                headroom[table.row_of[name]] -= len(volumes)
        return headroom

    return table.stable_memo.get(
        ("attach headroom", driver, *catalog.version(CSINode, VolumeAttachment)), build
    )


def _attachments_by_node(catalog: Catalog) -> dict[str, list[VolumeAttachment]]:
    return catalog.derived(
        "attachments by node",
        (VolumeAttachment,),
        lambda: grouped((each.spec.node_name, each) for each in catalog.all(VolumeAttachment)),
    )


def _attachments(catalog: Catalog, node: str) -> Iterator[AttachedVolume]:
    for attachment in _attachments_by_node(catalog).get(node, ()):
        volume = catalog.get(PersistentVolume, attachment.spec.source.persistent_volume_name)
        if volume and volume.spec.csi and attachment.spec.attacher:
            yield AttachedVolume(attachment.spec.attacher, volume.spec.csi.volume_handle)


def _volumes(catalog: Catalog, pod: Pod, with_portworx: bool) -> Iterator[AttachedVolume]:
    """The pod's attachable volumes. Portworx ones count only on a node that has migrated them."""
    for volume in pod.spec.volumes:
        if (name := volume.claim_name(pod.name)) is None:
            found = _in_tree(migrated(volume), with_portworx)
        elif claim := catalog.get(PersistentVolumeClaim, f"{pod.namespace}/{name}"):
            found = _of_claim(catalog, claim, with_portworx)
        else:
            found = None
        if found and found.driver and found.handle:
            yield found


def _of_claim(catalog: Catalog, claim: PersistentVolumeClaim, with_portworx: bool) -> AttachedVolume | None:
    if volume := catalog.get(PersistentVolume, claim.spec.volume_name):
        csi = volume.spec.csi
        if csi:
            return AttachedVolume(csi.driver, csi.volume_handle)
        return _in_tree(migrated_volume(volume), with_portworx)
    storage_class = catalog.get(StorageClass, claim.storage_class)
    if storage_class is None:
        return None
    handle = f"claim {claim.key}"
    if migration := BY_PROVISIONER.get(storage_class.provisioner):
        return _in_tree((migration, handle), with_portworx)
    return AttachedVolume(storage_class.provisioner, handle)


def _in_tree(found: tuple[CsiMigration, str] | None, with_portworx: bool) -> AttachedVolume | None:
    if found is None or (found[0] is PORTWORX and not with_portworx):
        return None
    return AttachedVolume(found[0].driver, found[1])
