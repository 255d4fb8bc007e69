"""The objects that declare gangs, in scheduler-plugins' and Kubernetes' own dialects."""

from typing import ClassVar

from scheduler_core.objects.meta import KubeObject, Model
from scheduler_core.objects.quantity import ResourceList


class CoschedulingSpec(Model):
    """The `spec` of a Coscheduling PodGroup."""

    min_member: int = 1
    min_resources: ResourceList = {}
    schedule_timeout_seconds: int | None = None


class CoschedulingGroup(KubeObject):
    """A PodGroup of scheduler-plugins' Coscheduling."""

    api_version: ClassVar[str] = "scheduling.x-k8s.io/v1alpha1"
    kind: ClassVar[str] = "PodGroup"

    spec: CoschedulingSpec = CoschedulingSpec()


class GangPolicy(Model):
    """How many pods of a group must be placed together."""

    min_count: int = 1


class GroupPolicy(Model):
    """How a group is scheduled. Without `gang`, each pod is scheduled on its own."""

    gang: GangPolicy | None = None


class WorkloadGroup(Model):
    """An entry of a Workload's `spec.podGroups`."""

    name: str
    policy: GroupPolicy = GroupPolicy()


class UpstreamWorkloadSpec(Model):
    """The `spec` of a Workload."""

    pod_groups: tuple[WorkloadGroup, ...] = ()


class UpstreamWorkload(KubeObject):
    """The Workload of Kubernetes 1.35. Later, it holds only templates, and pods name a PodGroup."""

    api_version: ClassVar[str] = "scheduling.k8s.io/v1alpha1"
    kind: ClassVar[str] = "Workload"
    kind_id: ClassVar[str] = "Workload.scheduling.k8s.io"

    spec: UpstreamWorkloadSpec = UpstreamWorkloadSpec()


class TopologyKey(Model):
    """A node label whose value must be the same for all pods of a group."""

    key: str


class GroupConstraints(Model):
    """A PodGroup's `spec.schedulingConstraints`."""

    topology: tuple[TopologyKey, ...] = ()


class UpstreamGroupSpec(Model):
    """The `spec` of Kubernetes' own PodGroup."""

    scheduling_policy: GroupPolicy = GroupPolicy()
    scheduling_constraints: GroupConstraints = GroupConstraints()
    priority_class_name: str = ""
    priority: int | None = None


class UpstreamGroup(KubeObject):
    """Kubernetes' own PodGroup."""

    api_version: ClassVar[str] = "scheduling.k8s.io/v1beta1"
    kind: ClassVar[str] = "PodGroup"
    kind_id: ClassVar[str] = "PodGroup.scheduling.k8s.io"

    spec: UpstreamGroupSpec = UpstreamGroupSpec()
