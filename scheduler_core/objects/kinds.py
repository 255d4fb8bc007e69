"""The kinds that Stowage reads, and their stored form."""

from typing import Any

import msgspec

from scheduler_core.objects import (
    app_groups,
    autoscalers,
    cluster_version,
    custom,
    devices,
    kueue,
    pod_groups,
    policy,
    storage,
    topologies,
    volcano,
    workloads,
)
from scheduler_core.objects.bulk import with_shared_parts
from scheduler_core.objects.links import TopologyLink
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod

_IN_DEPENDENCY_ORDER: tuple[type[KubeObject], ...] = (
    cluster_version.KubernetesVersion,
    policy.Namespace,
    policy.PriorityClass,
    policy.RuntimeClass,
    policy.LimitRange,
    policy.ResourceQuota,
    policy.Service,
    Node,
    TopologyLink,
    topologies.KueueTopology,
    topologies.HyperNode,
    app_groups.CostTopology,
    app_groups.AppGroup,
    storage.StorageClass,
    storage.CSIDriver,
    storage.CSINode,
    storage.CSIStorageCapacity,
    storage.PersistentVolume,
    storage.PersistentVolumeClaim,
    storage.VolumeAttachment,
    devices.DeviceClass,
    devices.ResourceSlice,
    devices.DeviceTaintRule,
    devices.ResourceClaimTemplate,
    devices.ResourceClaim,
    policy.PodDisruptionBudget,
    kueue.ResourceFlavor,
    kueue.Cohort,
    kueue.ClusterQueue,
    kueue.LocalQueue,
    kueue.WorkloadPriorityClass,
    volcano.VolcanoQueue,
    volcano.VolcanoJob,
    volcano.VolcanoGroup,
    pod_groups.CoschedulingGroup,
    pod_groups.UpstreamWorkload,
    pod_groups.UpstreamGroup,
    autoscalers.HorizontalPodAutoscaler,
    autoscalers.ScaledObject,
    custom.UnlistedKind,
    custom.KindDeclaration,
    custom.CustomResource,
    workloads.CronJob,
    workloads.Deployment,
    workloads.DaemonSet,
    workloads.Job,
    workloads.ReplicaSet,
    workloads.ReplicationController,
    workloads.StatefulSet,
    Pod,
)

KINDS: dict[str, type[KubeObject]] = {kind.kind_id: kind for kind in _IN_DEPENDENCY_ORDER}


def catalog_ref(ref: Ref) -> Ref:
    """Where the catalog has an object of any kind."""
    return ref if ref.kind in KINDS else custom.stored_ref(ref)


def to_manifest(obj: KubeObject) -> dict[str, Any]:
    """The object as Kubernetes writes it. This is also how it is stored."""
    return {"apiVersion": obj.api_version, "kind": obj.kind, **msgspec.to_builtins(obj)}


def from_stored(kind_id: str, document: bytes | str | dict[str, Any]) -> KubeObject:
    """The inverse of `to_manifest`, for trusted data. Users' files go through the reader."""
    if isinstance(document, dict):
        return msgspec.convert(document, KINDS[kind_id])
    obj = msgspec.json.decode(document, type=KINDS[kind_id])
    return with_shared_parts(obj) if isinstance(obj, Pod) else obj
