"""The kinds of Dynamic Resource Allocation, in the form of resource.k8s.io/v1.

A driver's opaque configuration is left out. It does not affect placement, and it may hold secrets.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import ClassVar, Literal, NamedTuple

from msgspec import field
from msgspec.structs import replace

from scheduler_core.objects.meta import ClusterScopedObject, Condition, KubeObject, Model, ObjectMeta
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import Quantity
from scheduler_core.objects.selectors import NodeSelector

API_VERSION = "resource.k8s.io/v1"
BLOCKING_TAINT_EFFECTS = ("NoSchedule", "NoExecute")


class DeviceId(NamedTuple):
    """Names one device in a cluster."""

    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class CelSelector(Model):
    """A CEL expression that is true of the devices that it selects."""

    expression: str = ""


class DeviceSelector(Model):
    """An entry of the `selectors` of a class or a request."""

    cel: CelSelector | None = None


def expressions_of(selectors: Iterable[DeviceSelector]) -> list[str]:
    """A selector of a type that is newer than CEL gives an empty expression, which does not compile."""
    return [each.cel.expression if each.cel else "" for each in selectors]


class DeviceClassSpec(Model):
    """The `spec` of a DeviceClass."""

    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(ClusterScopedObject):
    """A kind of device that claims can ask for."""

    api_version: ClassVar[str] = API_VERSION

    spec: DeviceClassSpec = DeviceClassSpec()


class DeviceAttribute(Model):
    """The value of one attribute. Exactly one field is set."""

    number: int | None = field(default=None, name="int")
    flag: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class CapacityRange(Model):
    """The amounts in which a shared device gives out one capacity."""

    min: Quantity | None = None
    max: Quantity | None = None
    step: Quantity | None = None


class CapacityPolicy(Model):
    """A capacity's `requestPolicy`: how requests are rounded up, and what a request without one takes."""

    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: CapacityRange | None = None


class DeviceCapacity(Model):
    """How much of something a device has."""

    value: Quantity
    request_policy: CapacityPolicy | None = None


class DeviceCounter(Model):
    """An amount of something that the partitions of one device share."""

    value: Quantity


class CounterSet(Model):
    """An entry of a slice's `sharedCounters`."""

    name: str
    counters: dict[str, DeviceCounter] = {}


class CounterConsumption(Model):
    """What a partition takes from a counter set while it is allocated."""

    counter_set: str
    counters: dict[str, DeviceCounter] = {}


class DeviceTaint(Model):
    """A taint on a device. An effect other than NoSchedule or NoExecute is ignored, as upstream does."""

    key: str
    effect: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class DeviceToleration(Model):
    """An entry of a request's `tolerations`."""

    key: str = ""
    operator: Literal["", "Equal", "Exists"] = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def covers(self, taint: DeviceTaint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


class Device(Model):
    """One device of a ResourceSlice. A name without a domain is in the domain of the slice's driver."""

    name: str
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    consumes_counters: tuple[CounterConsumption, ...] = ()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    taints: tuple[DeviceTaint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    allow_multiple_allocations: bool = False

    def untolerated(self, tolerations: tuple[DeviceToleration, ...] = ()) -> list[DeviceTaint]:
        """The taints that keep it from a request with these tolerations."""
        blocking = (each for each in self.taints if each.effect in BLOCKING_TAINT_EFFECTS)
        return [taint for taint in blocking if not any(each.covers(taint) for each in tolerations)]


class PoolReference(Model):
    """The pool that a slice is part of. Only the slices of a pool's highest generation count."""

    name: str = ""
    generation: int = 0
    resource_slice_count: int = 0


class ResourceSliceSpec(Model):
    """The `spec` of a ResourceSlice."""

    driver: str = ""
    pool: PoolReference = PoolReference()
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(ClusterScopedObject):
    """Devices that a driver offers, on one node or over the network."""

    api_version: ClassVar[str] = API_VERSION

    spec: ResourceSliceSpec = ResourceSliceSpec()


class TaintedDevices(Model):
    """The devices that a DeviceTaintRule applies to. An empty field matches every device."""

    device_class_name: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceTaintRuleSpec(Model):
    """The `spec` of a DeviceTaintRule."""

    taint: DeviceTaint = DeviceTaint("", "")
    device_selector: TaintedDevices | None = None


class DeviceTaintRule(ClusterScopedObject):
    """A taint that an administrator has put on devices."""

    api_version: ClassVar[str] = "resource.k8s.io/v1beta2"

    spec: DeviceTaintRuleSpec = DeviceTaintRuleSpec()


class CapacityRequirements(Model):
    """What a request needs of each device's capacities."""

    requests: dict[str, Quantity] = {}


class ExactRequest(Model):
    """A request's `exactly`, or one entry of its `firstAvailable`."""

    name: str = ""
    """Set only in `firstAvailable`."""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: int = 1
    """Not read when the mode is All."""
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    capacity: CapacityRequirements = CapacityRequirements()

    @property
    def takes_all(self) -> bool:
        return self.allocation_mode == "All"


class DeviceRequest(Model):
    """One request of a claim."""

    name: str
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()

    @property
    def alternatives(self) -> list[tuple[str, ExactRequest]]:
        """The ways to meet it, best first, each with the name that an allocation gives it."""
        if self.exactly:
            return [(self.name, self.exactly)]
        return [(f"{self.name}/{each.name}", each) for each in self.first_available]


class DeviceConstraint(Model):
    """A rule over the devices of some requests, or of all if none is named."""

    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""

    def __str__(self) -> str:
        if self.match_attribute:
            return f"matchAttribute {self.match_attribute}"
        return f"distinctAttribute {self.distinct_attribute}"


class DeviceClaim(Model):
    """A claim's `spec.devices`."""

    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()


class ResourceClaimSpec(Model):
    """The `spec` of a ResourceClaim."""

    devices: DeviceClaim = DeviceClaim()

    @property
    def alternatives(self) -> list[tuple[str, ExactRequest]]:
        """Those of all its requests, in order."""
        return [each for request in self.devices.requests for each in request.alternatives]


class AllocatedDevice(Model):
    """One device that was given to a request."""

    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    tolerations: tuple[DeviceToleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    share_id: str = field(default="", name="shareID")
    consumed_capacity: dict[str, Quantity] = {}

    @property
    def id(self) -> DeviceId:
        return DeviceId(self.driver, self.pool, self.device)


class AllocationResults(Model):
    """An allocation's `devices`."""

    results: tuple[AllocatedDevice, ...] = ()


class DeviceAllocation(Model):
    """A claim's `status.allocation`."""

    devices: AllocationResults = AllocationResults()
    node_selector: NodeSelector | None = None
    """The nodes that can reach the devices. None means all."""
    allocation_timestamp: datetime | None = None


class ClaimConsumer(Model):
    """An entry of a claim's `status.reservedFor`."""

    resource: str
    name: str
    uid: str
    api_group: str = ""


class DeviceStatus(Model):
    """What a driver reports of an allocated device."""

    driver: str
    pool: str
    device: str
    conditions: tuple[Condition, ...] = ()


class ResourceClaimStatus(Model):
    """The `status` of a ResourceClaim."""

    allocation: DeviceAllocation | None = None
    reserved_for: tuple[ClaimConsumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


class ResourceClaim(KubeObject):
    """A request for devices, and the devices that it has been given."""

    api_version: ClassVar[str] = API_VERSION

    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()

    @property
    def devices(self) -> tuple[AllocatedDevice, ...]:
        allocation = self.status.allocation
        return allocation.devices.results if allocation else ()

    @property
    def pod_keys(self) -> list[str]:
        """The pods that it is reserved for."""
        return [
            f"{self.namespace}/{each.name}" for each in self.status.reserved_for if each.resource == "pods"
        ]

    def is_reachable_from(self, node: Node) -> bool:
        """True also while it has no devices."""
        nodes = self.status.allocation.node_selector if self.status.allocation else None
        return nodes is None or nodes.matches(node.name, node.metadata.labels)

    def with_consumers(self, consumers: tuple[ClaimConsumer, ...]) -> "ResourceClaim":
        """A copy with these consumers. It keeps its devices even if there are none."""
        return replace(self, status=replace(self.status, reserved_for=consumers))

    def deallocated(self) -> "ResourceClaim":
        return replace(self, status=ResourceClaimStatus())

    def released_by_all_but(self, consumers: tuple[ClaimConsumer, ...]) -> "ResourceClaim":
        """A claim gives up its devices with its last consumer."""
        return self.with_consumers(consumers) if consumers else self.deallocated()

    def awaits_binding(self) -> bool:
        """Whether a driver has yet to report one of its devices as ready."""
        return any(not met.issuperset(each.binding_conditions) for each, met in self._conditions())

    def binding_failure(self) -> str:
        """What a driver reported if it could not prepare one of its devices. Otherwise empty."""
        for each, met in self._conditions():
            if failed := met.intersection(each.binding_failure_conditions):
                return f"claim {self.key} failed to bind: device {each.id} reports {min(failed)}"
        return ""

    def _conditions(self) -> Iterator[tuple[AllocatedDevice, set[str]]]:
        """Each device that has binding conditions, with its conditions that are true."""
        for each in self.devices:
            if each.binding_conditions:
                reports = (
                    one for one in self.status.devices if (one.driver, one.pool, one.device) == each.id
                )
                yield each, {met.type for one in reports for met in one.conditions if met.status == "True"}


class ResourceClaimTemplateSpec(Model):
    """The `spec` of a ResourceClaimTemplate."""

    metadata: ObjectMeta = ObjectMeta()
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(KubeObject):
    """The model from which each pod that names it gets a claim of its own."""

    api_version: ClassVar[str] = API_VERSION

    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()


DEVICE_KINDS: tuple[type[KubeObject], ...] = (
    DeviceClass,
    ResourceSlice,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimTemplate,
)
