"""In-tree volume types, as the CSI drivers that have taken them over see them."""

from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorRequirement, NodeSelectorTerm
from scheduler_core.objects.storage import MIGRATED_PLUGINS, CSINode, DiskSources, PersistentVolume


class CsiMigration(NamedTuple):
    """An in-tree volume plugin, and the CSI driver that replaces it."""

    plugin: str
    driver: str
    zone_key: str = ""
    """The driver's own node label, which replaces the zone labels in a volume's affinity."""

    def is_done_on(self, node: CSINode) -> bool:
        return self.plugin in node.metadata.annotations.get(MIGRATED_PLUGINS, "").split(",")


EBS = CsiMigration("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone")
GCE = CsiMigration("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone")
CINDER = CsiMigration(
    "kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"
)
AZURE = CsiMigration("kubernetes.io/azure-disk", "disk.csi.azure.com")
PORTWORX = CsiMigration("kubernetes.io/portworx-volume", "pxd.portworx.com")
BY_PROVISIONER = {each.plugin: each for each in (EBS, GCE, CINDER, AZURE, PORTWORX)}


def migrated(source: DiskSources, zone: str = "") -> tuple[CsiMigration, str] | None:
    """The migration that covers a source, and what tells its disk from the driver's others."""
    if source.aws_elastic_block_store:
        return EBS, source.aws_elastic_block_store.volume_id.rpartition("/")[2]
    if source.gce_persistent_disk:
        return (
            GCE,
            f"projects/UNSPECIFIED/zones/{zone or 'UNSPECIFIED'}/disks/{source.gce_persistent_disk.pd_name}",
        )
    if source.azure_disk:
        return AZURE, source.azure_disk.disk_uri
    if source.cinder:
        return CINDER, source.cinder.volume_id
    if source.portworx_volume:
        return PORTWORX, source.portworx_volume.volume_id
    return None


def migrated_volume(volume: PersistentVolume) -> tuple[CsiMigration, str] | None:
    labels = volume.metadata.labels
    return migrated(volume.spec, labels.get(BETA_ZONE) or labels.get(ZONE, ""))


def migrated_affinity(volume: PersistentVolume, zone_key: str) -> NodeSelector | None:
    """The volume's required affinity on a migrated node. Its zone labels count when the affinity has none."""
    required, labels = volume.spec.node_affinity.required, volume.metadata.labels
    terms = required.node_selector_terms if required else ()
    keys = {each.key for term in terms for each in term.match_expressions}
    old_key = next((key for known in (keys, labels) for key in (ZONE, BETA_ZONE) if key in known), ZONE)
    renames = {BETA_REGION: REGION} if old_key == BETA_ZONE else {}
    added: tuple[NodeSelectorRequirement, ...] = ()
    if any(each.key == old_key and each.values for term in terms for each in term.match_expressions):
        renames[old_key] = zone_key
    elif zones := tuple(filter(None, labels.get(old_key, "").split("__"))):
        added = (NodeSelectorRequirement(zone_key, "In", zones),)
    elif not terms:
        return required

    def translated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        kept = (replace(each, key=renames.get(each.key, each.key)) for each in term.match_expressions)
        return replace(term, match_expressions=(*kept, *added))

    return NodeSelector(tuple(map(translated, terms or (NodeSelectorTerm(),))))
