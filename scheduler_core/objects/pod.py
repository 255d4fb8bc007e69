"""Pods."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import ClassVar, Literal

from msgspec import field
from msgspec.structs import replace

from scheduler_core.objects.meta import Condition, KubeObject, Labels, Model, ObjectMeta
from scheduler_core.objects.node import Node, Taint
from scheduler_core.objects.quantity import ResourceList
from scheduler_core.objects.selectors import LabelSelector, NodeSelector, NodeSelectorTerm
from scheduler_core.objects.storage import Volume

DEFAULT_SCHEDULER = "default-scheduler"
ANY_ADDRESS = "0.0.0.0"
_ENDED = ("Succeeded", "Failed")
RUN_FOR = "stowage.dev/run-for"
"""Annotation: in a sandbox, the pod succeeds this long after it starts."""

PREEMPTED = Condition("DisruptionTarget", "True", "PreemptionByScheduler")

PreemptionPolicy = Literal["PreemptLowerPriority", "Never"]
NodeInclusionPolicy = Literal["Honor", "Ignore"]

_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Resources(Model):
    """The requests and limits of a container or a pod."""

    requests: ResourceList = {}
    limits: ResourceList = {}


class ContainerPort(Model):
    """An entry of a container's `ports`."""

    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"


def addresses_overlap(one: str, other: str) -> bool:
    return one == other or ANY_ADDRESS in (one, other)


class RestartRule(Model):
    """An entry of a container's `restartPolicyRules`."""

    action: str = ""


class Container(Model):
    """A container or init container of a pod."""

    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """Whether this init container keeps running beside the others."""
        return self.restart_policy == "Always"


def taint_number(value: str) -> int | None:
    """The value as Gt and Lt read it: a 64-bit integer with no plus sign or leading zero."""
    return number if _DECIMAL.fullmatch(value) and -(2**63) <= (number := int(value)) < 2**63 else None


class Toleration(Model):
    """An entry of a pod's `spec.tolerations`."""

    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None

    @property
    def is_numeric(self) -> bool:
        return self.operator in ("Gt", "Lt")

    def covers(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if not self.is_numeric:
            return self.operator == "Exists" or self.value == taint.value
        bound, number = taint_number(self.value), taint_number(taint.value)
        if bound is None or number is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound


class PreferredNodeTerm(Model):
    """A preferred node affinity term, with its weight."""

    weight: int
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Model):
    """A pod's `spec.affinity.nodeAffinity`."""

    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = field(default=(), name=_PREFERRED)

    @property
    def terms(self) -> list[NodeSelectorTerm]:
        required = self.required.node_selector_terms if self.required else ()
        return [*required, *(each.preference for each in self.preferred)]

    @property
    def rule_count(self) -> int:
        return sum(len(each.match_expressions) + len(each.match_fields) or 1 for each in self.terms)


class PodAffinityTerm(Model):
    """The pods to be near or away from, and the node label that defines "near"."""

    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPodTerm(Model):
    """A preferred pod affinity term, with its weight."""

    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Model):
    """A pod's `podAffinity` or `podAntiAffinity`."""

    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[PreferredPodTerm, ...] = field(default=(), name=_PREFERRED)


class Affinity(Model):
    """A pod's `spec.affinity`."""

    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()

    @property
    def pod_terms(self) -> list[PodAffinityTerm]:
        """Every term about other pods: for or against, required or preferred."""
        sides = (self.pod_affinity, self.pod_anti_affinity)
        preferred = [each.pod_affinity_term for side in sides for each in side.preferred]
        return [term for side in sides for term in side.required] + preferred


class SpreadConstraint(Model):
    """An entry of a pod's `spec.topologySpreadConstraints`."""

    max_skew: int
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: NodeInclusionPolicy = "Honor"
    node_taints_policy: NodeInclusionPolicy = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class NameReference(Model):
    """A reference of which only the name is kept, such as a scheduling gate."""

    name: str


class PodResourceClaim(Model):
    """An entry of `spec.resourceClaims` or `status.resourceClaimStatuses`. Format 1 kept only its name."""

    name: str
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""

    @property
    def source_name(self) -> str:
        """The claim or the template that it names. It is empty in format 1."""
        return self.resource_claim_name or self.resource_claim_template_name


class WorkloadReference(Model):
    """A pod's `spec.workloadRef`, which names its gang in a Workload."""

    name: str
    pod_group: str = ""
    pod_group_replica_key: str = ""


class SchedulingGroup(Model):
    """A pod's `spec.schedulingGroup`, which names its PodGroup."""

    pod_group_name: str


class PodSpec(Model):
    """The `spec` of a Pod."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: ResourceList = {}
    node_name: str = ""
    node_selector: Labels = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    scheduler_name: str = DEFAULT_SCHEDULER
    scheduling_gates: tuple[NameReference, ...] = ()
    priority_class_name: str = ""
    priority: int | None = None
    preemption_policy: PreemptionPolicy | None = None
    runtime_class_name: str = ""
    resource_claims: tuple[PodResourceClaim, ...] = ()
    restart_policy: str = ""
    termination_grace_period_seconds: int = 30
    workload_ref: WorkloadReference | None = None
    scheduling_group: SchedulingGroup | None = None
    active_deadline_seconds: int | None = None
    host_users: bool = True

    @property
    def has_user_namespace_on_host_network(self) -> bool:
        return self.host_network and not self.host_users

    @property
    def restarts_all_containers(self) -> bool:
        """Whether a container's exit can restart the whole pod in place."""
        containers = self.containers + self.init_containers
        return any(
            rule.action == "RestartAllContainers" for each in containers for rule in each.restart_policy_rules
        )

    def map_containers(self, change: Callable[[Container], Container]) -> "PodSpec":
        """This spec with a change made to each container and init container."""
        containers, init_containers = map(change, self.containers), map(change, self.init_containers)
        return replace(self, containers=tuple(containers), init_containers=tuple(init_containers))

    def selects(self, node: Node) -> bool:
        """Whether the node matches both the nodeSelector and the required node affinity."""
        labels, required = node.metadata.labels, self.affinity.node_affinity.required
        return self.node_selector.items() <= labels.items() and (
            required is None or required.matches(node.name, labels)
        )

    def host_ports(self) -> Iterator[tuple[str, int, str]]:
        """The protocol, number and address of each port that the pod holds on its node."""
        for container in (*(each for each in self.init_containers if each.is_sidecar), *self.containers):
            for port in container.ports:
                if port.host_port > 0:
                    yield port.protocol, port.host_port, port.host_ip or ANY_ADDRESS


class ContainerStatus(Model):
    """The resources that a container really has, which differ from its spec during a resize."""

    name: str = ""
    resources: Resources | None = None
    allocated_resources: ResourceList = {}


class PodStatus(Model):
    """The `status` of a Pod."""

    phase: str = ""
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    scheduler_message: str = ""
    """For a pending pod from a cluster: the message of its PodScheduled condition. Not a Kubernetes field."""
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    resources: Resources | None = None
    allocated_resources: ResourceList = {}
    resize: str = ""
    """How a resize is going. The PodResizePending condition has taken its place."""

    def condition(self, type_: str) -> Condition | None:
        return next((each for each in self.conditions if each.type == type_), None)


_STARTED = (Condition("Ready", "True"), Condition("PodScheduled", "True"))


def running_since(start: datetime) -> PodStatus:
    """The status of a pod that a kubelet has started, with the conditions that Stowage reads."""
    return PodStatus("Running", start, conditions=_STARTED)


class PodTemplate(Model):
    """The template from which a workload makes its pods."""

    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()


class Pod(KubeObject):
    """A Kubernetes pod, with the fields that scheduling reads."""

    api_version: ClassVar[str] = "v1"

    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def priority(self) -> int:
        return self.spec.priority or 0

    @property
    def finished(self) -> bool:
        return self.status.phase in _ENDED

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def pending(self) -> bool:
        """Whether it waits for a node."""
        return not (self.spec.node_name or self.status.phase in _ENDED or self.metadata.deletion_timestamp)

    def on_node(self, node: str) -> "Pod":
        """This pod placed on a node, or taken off its node when the name is empty."""
        status = (
            replace(self.status, nominated_node_name="") if self.status.nominated_node_name else self.status
        )
        return Pod(self.metadata, replace(self.spec, node_name=node), status)

    def nominated_to(self, node: str) -> "Pod":
        return replace(self, status=replace(self.status, nominated_node_name=node))


def is_active(pod: Pod) -> bool:
    return not (pod.finished or pod.terminating)


def is_healthy(pod: Pod | None) -> bool:
    """Whether it runs and is ready, by its own status. A pod without a Ready condition counts as ready."""
    if pod is None or pod.status.phase != "Running" or pod.terminating or not pod.spec.node_name:
        return False
    ready = pod.status.condition("Ready")
    return ready is None or ready.status == "True"


def occupied_node(obj: object) -> str:
    """The node on which a pod takes room. Empty if it has none, has finished, or is not a pod."""
    return obj.spec.node_name if isinstance(obj, Pod) and not obj.finished else ""


def is_preempted(pod: Pod) -> bool:
    return pod.status.condition(PREEMPTED.type) == PREEMPTED
