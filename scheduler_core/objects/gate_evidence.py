"""The feature gates that objects show to be on, as an API server drops the fields of one that is off."""

from collections.abc import Iterable, Iterator

from scheduler_core.objects import devices
from scheduler_core.objects.cluster_version import EVIDENCE, KubernetesVersion, KubernetesVersionSpec
from scheduler_core.objects.meta import KubeObject, ObjectMeta
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, PodSpec, Resources
from scheduler_core.objects.policy import PodDisruptionBudget, Service
from scheduler_core.objects.releases import GATES
from scheduler_core.objects.storage import CSIDriver, PersistentVolume, PersistentVolumeClaim
from scheduler_core.objects.workloads import ReplicaSet, Workload

_DRA = "DynamicResourceAllocation"
_NO_RESOURCES = Resources()
_NOTHING_NEW = frozenset({PodDisruptionBudget, ReplicaSet, Service})
"""The numerous kinds that have no gated field, or none that their pods would not show."""


def with_evidence(known: KubernetesVersion | None, objects: Iterable[KubeObject]) -> KubernetesVersion | None:
    """The record of evidence, with what these objects add. It is `known` itself if they add nothing."""
    before = known.spec.shown_by if known else {}
    shown_by = dict(before)
    for obj in _worth_reading(objects):
        for gate in gates_used(obj):
            if gate not in shown_by:
                gates = [gate] if isinstance(obj, Node) else with_needs(gate)
                shown_by = dict.fromkeys(gates, str(obj.ref)) | shown_by
    if shown_by == before:
        return known
    metadata = known.metadata if known else ObjectMeta(name=EVIDENCE)
    return KubernetesVersion(metadata, KubernetesVersionSpec(shown_by=shown_by))


def _worth_reading(objects: Iterable[KubeObject]) -> Iterator[KubeObject]:
    """Skips all but one of each set of replicas, which share the very same containers and tolerations."""
    seen: dict[tuple[int, int, int], Pod] = {}
    for obj in objects:
        if type(obj) in _NOTHING_NEW:
            continue
        if type(obj) is Pod:
            spec = obj.spec
            parts = id(spec.containers), id(spec.init_containers), id(spec.tolerations)
            is_plain = not (spec.resource_claims or obj.status.resize or spec.resources != _NO_RESOURCES)
            if is_plain and seen.setdefault(parts, obj) is not obj:
                continue
        yield obj


def with_needs(gate: str) -> Iterator[str]:
    yield gate
    for each in GATES[gate].needs:
        yield from with_needs(each)


def gates_used(obj: KubeObject) -> Iterator[str]:
    match obj:
        case Pod():
            yield from _of_pod_spec(obj.spec)
            if obj.status.resize:  # A container's status keeps its resources even with the gate off.
                yield "InPlacePodVerticalScaling"
            if obj.status.resources is not None and obj.spec.resources.requests:
                yield "InPlacePodLevelResourcesVerticalScaling"
        case Workload():
            yield from _of_pod_spec(obj.template.spec)
        case Node() if obj.status.declared_features:
            yield "NodeDeclaredFeatures"
            # A kubelet declares a feature under the name of the gate that turns it on.
            yield from (each for each in obj.status.declared_features if each in GATES)
        case PersistentVolume() | PersistentVolumeClaim() if obj.spec.volume_attributes_class_name:
            yield "VolumeAttributesClass"
        case CSIDriver() if obj.spec.prevent_pod_scheduling_if_missing:
            yield "VolumeLimitScaling"
        case devices.DeviceClass():
            yield "DRAExtendedResource" if obj.spec.extended_resource_name else _DRA
        case devices.ResourceSlice():
            yield from _of_slice(obj.spec)
        case devices.DeviceTaintRule():
            yield "DRADeviceTaintRules"
        case devices.ResourceClaim():
            yield from _of_claim(obj.spec.devices)
        case devices.ResourceClaimTemplate():
            yield from _of_claim(obj.spec.spec.devices)


def _of_pod_spec(spec: PodSpec) -> Iterator[str]:
    if spec.resource_claims:
        yield _DRA
    if spec.resources != _NO_RESOURCES:
        yield "PodLevelResources"
    if spec.restarts_all_containers:
        yield "RestartAllContainersOnContainerExits"
    for toleration in spec.tolerations:
        if toleration.is_numeric:
            yield "TaintTolerationComparisonOperators"


def _of_slice(spec: devices.ResourceSliceSpec) -> Iterator[str]:
    yield _DRA
    if spec.shared_counters or spec.per_device_node_selection:
        yield "DRAPartitionableDevices"
    for device in spec.devices:
        if device.consumes_counters:
            yield "DRAPartitionableDevices"
        if device.taints:
            yield "DRADeviceTaints"
        if device.allow_multiple_allocations:
            yield "DRAConsumableCapacity"
        if device.binds_to_node or device.binding_conditions:
            yield "DRADeviceBindingConditions"


def _of_claim(claim: devices.DeviceClaim) -> Iterator[str]:
    """Tolerations show nothing, as an API server keeps them with their gate off."""
    yield _DRA
    if any(each.distinct_attribute for each in claim.constraints):
        yield "DRAConsumableCapacity"
    for request in claim.requests:
        if request.first_available:
            yield "DRAPrioritizedList"
        for _, exact in request.alternatives:
            if exact.admin_access:
                yield "DRAAdminAccess"
            if exact.capacity.requests:
                yield "DRAConsumableCapacity"
