"""Volumes, claims and the objects that describe storage drivers."""

from typing import ClassVar, Literal

from msgspec import field

from scheduler_core.objects.meta import ClusterScopedObject, KubeObject, Model, ObjectMeta
from scheduler_core.objects.quantity import Quantity, ResourceList, milli
from scheduler_core.objects.selectors import LabelSelector, NodeSelector

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BETA_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class"
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
NO_PROVISIONER = "kubernetes.io/no-provisioner"

AccessMode = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]
VolumeMode = Literal["Filesystem", "Block"]


class VolumeById(Model):
    """An EBS, Cinder or Portworx volume source."""

    volume_id: str = field(default="", name="volumeID")


class GceDisk(Model):
    """A `gcePersistentDisk` volume source."""

    pd_name: str = ""
    read_only: bool = False


class IscsiDisk(Model):
    """An `iscsi` volume source."""

    iqn: str = ""
    read_only: bool = False


class RbdDisk(Model):
    """An `rbd` volume source."""

    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class AzureDisk(Model):
    """An `azureDisk` volume source."""

    disk_uri: str = field(default="", name="diskURI")


class CsiVolume(Model):
    """A `csi` volume source."""

    driver: str = ""
    volume_handle: str = ""


class OpaqueSource(Model):
    """A volume source of which only the presence matters."""


class DiskSources(Model):
    """The sources that pods and PersistentVolumes have in common."""

    aws_elastic_block_store: VolumeById | None = None
    azure_disk: AzureDisk | None = None
    cinder: VolumeById | None = None
    csi: CsiVolume | None = None
    gce_persistent_disk: GceDisk | None = None
    host_path: OpaqueSource | None = None
    iscsi: IscsiDisk | None = None
    portworx_volume: VolumeById | None = None
    rbd: RbdDisk | None = None


class ClaimResources(Model):
    """The storage that a claim requests."""

    requests: ResourceList = {}


class ClaimSpec(Model):
    """The `spec` of a PersistentVolumeClaim."""

    access_modes: tuple[AccessMode, ...] = ()
    resources: ClaimResources = ClaimResources()
    selector: LabelSelector | None = None
    storage_class_name: str | None = None
    volume_attributes_class_name: str = ""
    volume_mode: VolumeMode = "Filesystem"
    volume_name: str = ""


class ClaimTemplate(Model):
    """The template for a StatefulSet's or an ephemeral volume's claims."""

    metadata: ObjectMeta = ObjectMeta()
    spec: ClaimSpec = ClaimSpec()


class ClaimSource(Model):
    """A `persistentVolumeClaim` volume source."""

    claim_name: str


class EphemeralSource(Model):
    """An `ephemeral` volume source."""

    volume_claim_template: ClaimTemplate = ClaimTemplate()


class ImageSource(Model):
    """An `image` volume source."""

    reference: str = ""


class Volume(DiskSources):
    """An entry of a pod's `spec.volumes`."""

    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: OpaqueSource | None = None
    image: ImageSource | None = None

    def claim_name(self, pod_name: str) -> str | None:
        if self.persistent_volume_claim:
            return self.persistent_volume_claim.claim_name
        return f"{pod_name}-{self.name}" if self.ephemeral else None


def claim_names(volumes: tuple[Volume, ...]) -> list[str]:
    """The claims that the volumes name. Other pods may use them too, unlike an ephemeral volume's."""
    sources = [each.persistent_volume_claim for each in volumes if each.persistent_volume_claim]
    return sorted({each.claim_name for each in sources}) if sources else []


class PhaseStatus(Model):
    """A status of which only the phase is kept: a volume's, a claim's or a Volcano Job's."""

    phase: str = ""


class PersistentVolumeClaim(KubeObject):
    """A request for storage, which pods refer to by name."""

    api_version: ClassVar[str] = "v1"

    spec: ClaimSpec = ClaimSpec()
    status: PhaseStatus = PhaseStatus()

    @property
    def storage_class(self) -> str:
        return self.metadata.annotations.get(BETA_STORAGE_CLASS, self.spec.storage_class_name or "")

    @property
    def bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.metadata.annotations

    @property
    def requested_millibytes(self) -> int:
        return milli(self.spec.resources.requests.get("storage", "0"))


class ClaimReference(Model):
    """A volume's `spec.claimRef`: the claim that it is bound to or reserved for."""

    namespace: str = ""
    name: str = ""
    uid: str = ""

    def names(self, claim: PersistentVolumeClaim) -> bool:
        same_name = (self.namespace, self.name) == (claim.namespace, claim.name)
        return same_name and self.uid in ("", claim.metadata.uid)


class VolumeNodeAffinity(Model):
    """The nodes from which a volume can be reached."""

    required: NodeSelector | None = None


class PersistentVolumeSpec(DiskSources):
    """The `spec` of a PersistentVolume."""

    access_modes: tuple[AccessMode, ...] = ()
    capacity: ResourceList = {}
    claim_ref: ClaimReference | None = None
    fc: OpaqueSource | None = None
    local: OpaqueSource | None = None
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    persistent_volume_reclaim_policy: str = ""
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: VolumeMode = "Filesystem"
    vsphere_volume: OpaqueSource | None = None


class PersistentVolume(ClusterScopedObject):
    """A piece of storage that a claim can be bound to."""

    api_version: ClassVar[str] = "v1"

    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: PhaseStatus = PhaseStatus()

    @property
    def storage_class(self) -> str:
        return self.metadata.annotations.get(BETA_STORAGE_CLASS, self.spec.storage_class_name)

    @property
    def millibytes(self) -> int:
        return milli(self.spec.capacity.get("storage", "0"))

    def suits(self, claim: PersistentVolumeClaim) -> bool:
        """Whether its class, size and mode allow it to serve the claim, whoever holds it now."""
        return (
            self.storage_class == claim.storage_class
            and self.millibytes >= claim.requested_millibytes
            and self.spec.volume_mode == claim.spec.volume_mode
            and self.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
            and self.metadata.deletion_timestamp is None
        )


class TopologyRequirement(Model):
    """A node label and its allowed values."""

    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Model):
    """An entry of a StorageClass's `allowedTopologies`."""

    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(ClusterScopedObject):
    """A type of storage, which says where and when its volumes are made."""

    api_version: ClassVar[str] = "storage.k8s.io/v1"

    provisioner: str = ""
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()
    reclaim_policy: str = "Delete"

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", NO_PROVISIONER)


class VolumeLimit(Model):
    """How many volumes a driver can attach to one node."""

    count: int | None = None


class NodeDriver(Model):
    """One CSI driver on one node."""

    name: str
    topology_keys: tuple[str, ...] = ()
    allocatable: VolumeLimit = VolumeLimit()


class CSINodeSpec(Model):
    """The `spec` of a CSINode."""

    drivers: tuple[NodeDriver, ...] = ()


class CSINode(ClusterScopedObject):
    """The CSI drivers of the node that has the same name."""

    api_version: ClassVar[str] = "storage.k8s.io/v1"

    spec: CSINodeSpec = CSINodeSpec()


class CSIDriverSpec(Model):
    """The `spec` of a CSIDriver."""

    storage_capacity: bool = False
    attach_required: bool = True
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(ClusterScopedObject):
    """The settings of one CSI driver."""

    api_version: ClassVar[str] = "storage.k8s.io/v1"

    spec: CSIDriverSpec = CSIDriverSpec()


class CSIStorageCapacity(KubeObject):
    """How much storage of one class can still be provisioned for some nodes."""

    api_version: ClassVar[str] = "storage.k8s.io/v1"

    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(Model):
    """The volume that a VolumeAttachment attaches."""

    persistent_volume_name: str = ""


class VolumeAttachmentSpec(Model):
    """The `spec` of a VolumeAttachment."""

    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(ClusterScopedObject):
    """A volume attached to a node. It counts against the node's limit even if no pod uses it."""

    api_version: ClassVar[str] = "storage.k8s.io/v1"

    spec: VolumeAttachmentSpec = VolumeAttachmentSpec()
