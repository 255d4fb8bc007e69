"""DeschedulerPolicy v1alpha2: its fields, and each plugin's arguments."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.manifests.validation.basics import is_label_value
from scheduler_core.objects.meta import Labels
from scheduler_core.objects.quantity import nanoseconds
from scheduler_core.objects.requests import NATIVE, is_scalar
from scheduler_core.objects.selectors import Requirement, Selector
from scheduler_core.planning.question import Request

API_VERSION = "descheduler/v1alpha2"
KIND = "DeschedulerPolicy"

Count = Annotated[int, Meta(ge=0)]
Thresholds = dict[str, Annotated[float, Meta(ge=0, le=100)]]

_TERM = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=|<|>)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[\w\s.,-]*)\))?)\s*",
    re.ASCII,
)
_OPERATORS = {
    "=": "In",
    "==": "In",
    "!=": "NotIn",
    "<": "Lt",
    ">": "Gt",
    "in": "In",
    "notin": "NotIn",
    None: "Exists",
}
_MAX_SELECTOR_LENGTH = 4096


def parse_selector(text: str) -> Selector:
    """A selector as kubectl's --selector takes it."""
    if len(text) > _MAX_SELECTOR_LENGTH:
        raise ValueError(f"nodeSelector: is longer than {_MAX_SELECTOR_LENGTH} characters")
    requirements = []
    for part in re.split(r",(?![^()]*\))", text) if text.strip() else ():
        if not (term := _TERM.fullmatch(part)):
            raise ValueError(f"nodeSelector: cannot read {part[:80]!r}; write it like pool=web,tier in (a,b)")
        if term["absent"]:
            requirements.append(Requirement(term["absent"], "DoesNotExist"))
        else:
            operator = term["sign"] or term["set"]
            values = (term["value"] or term["values"] or "").split(",") if operator else ()
            requirements.append(Requirement(term["key"], _OPERATORS[operator], tuple(map(str.strip, values))))
            if not all(map(is_label_value, requirements[-1].values)):
                raise ValueError(f"nodeSelector: {part[:80]!r} has a value that no label can have")
    return Selector(tuple(requirements))


class LabelExpression(Request):
    """One of a label selector's `matchExpressions`."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError("values: In and NotIn need some, Exists and DoesNotExist take none")


class LabelFilter(Request):
    """A label selector in a policy."""

    match_labels: Labels = {}
    match_expressions: tuple[LabelExpression, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            Requirement(each.key, each.operator, each.values).accepts(labels.get(each.key))
            for each in self.match_expressions
        )


class NamespaceFilter(Request):
    """The namespaces to include, or to exclude."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.include and self.exclude:
            raise ValueError("give include or exclude, not both")

    def __contains__(self, name: str) -> bool:
        return name in self.include if self.include else name not in self.exclude


class DeschedulerPluginArgs(Request):
    """The base of every descheduler plugin's arguments."""

    api_version: str = ""
    kind: str = ""


class PodFilterArgs(DeschedulerPluginArgs):
    """The arguments that choose which pods a strategy may evict."""

    namespaces: NamespaceFilter = NamespaceFilter()
    label_selector: LabelFilter = LabelFilter()


class DuplicatesArgs(PodFilterArgs):
    """The arguments of RemoveDuplicates."""

    exclude_owner_kinds: tuple[str, ...] = ()


class TaintsArgs(PodFilterArgs):
    """The arguments of RemovePodsViolatingNodeTaints."""

    include_prefer_no_schedule: bool = False
    excluded_taints: tuple[str, ...] = ()
    included_taints: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.excluded_taints and self.included_taints:
            raise ValueError("give includedTaints or excludedTaints, not both")


class AffinityViolationArgs(PodFilterArgs):
    """The arguments of RemovePodsViolatingNodeAffinity."""

    node_affinity_type: tuple[
        Literal[
            "requiredDuringSchedulingIgnoredDuringExecution",
            "preferredDuringSchedulingIgnoredDuringExecution",
        ],
        ...,
    ] = ()

    def __post_init__(self) -> None:
        if not self.node_affinity_type:
            raise ValueError("nodeAffinityType: is required")


class SpreadArgs(PodFilterArgs):
    """The arguments of RemovePodsViolatingTopologySpreadConstraint."""

    constraints: tuple[Literal["DoNotSchedule", "ScheduleAnyway"], ...] = ()
    include_soft_constraints: bool = False
    topology_balance_node_fit: bool = True


class NodeLimit(Request):
    """The most pods to evict from one node."""

    node: Count | None = None


class UtilizationArgs(DeschedulerPluginArgs):
    """The arguments that both utilization strategies take."""

    thresholds: Thresholds = {}
    number_of_nodes: Count = 0
    evictable_namespaces: NamespaceFilter = NamespaceFilter()

    def __post_init__(self) -> None:
        if not self.thresholds:
            raise ValueError("thresholds: needs at least one resource")
        for name in self.thresholds:
            if not (name in (*NATIVE, "pods", "MetricResource") or is_scalar(name)):
                hint = did_you_mean(name, (*NATIVE, "pods"), 0.6)
                raise ValueError(f"thresholds.{name[:80]}: is not a resource{hint}")
        if self.evictable_namespaces.include:
            raise ValueError("evictableNamespaces: only exclude can be given")


class HighUtilizationArgs(UtilizationArgs):
    """The arguments of HighNodeUtilization."""

    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()


class LowUtilizationArgs(UtilizationArgs):
    """The arguments of LowNodeUtilization."""

    target_thresholds: Thresholds = {}
    use_deviation_thresholds: bool = False
    eviction_limits: NodeLimit = NodeLimit()
    metrics_utilization: dict[str, Any] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.thresholds.keys() != self.target_thresholds.keys():
            raise ValueError("targetThresholds: must name the same resources as thresholds")
        for name, low in () if self.use_deviation_thresholds else self.thresholds.items():
            if low > self.target_thresholds[name]:
                raise ValueError(f"thresholds.{name}: is above its target threshold")


class PriorityThreshold(Request):
    """The priority from which pods are protected, as a class or a number."""

    name: str = ""
    value: int | None = None

    def __post_init__(self) -> None:
        if self.name and self.value is not None:
            raise ValueError("give name or value, not both")


class StorageClassName(Request):
    """One entry of `protectedStorageClasses`."""

    name: str


class ClaimProtection(Request):
    """The storage classes whose claims protect a pod. Without any, all do."""

    protected_storage_classes: tuple[StorageClassName, ...] = ()


class ProtectionConfig(Request):
    """The settings of single protections."""

    pods_with_pvc: ClaimProtection = field(default=ClaimProtection(), name="PodsWithPVC")


class PodProtections(Request):
    """The protections that are turned off or on."""

    default_disabled: tuple[
        Literal["PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"], ...
    ] = ()
    extra_enabled: tuple[Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"], ...] = ()
    config: ProtectionConfig = ProtectionConfig()


class EvictorArgs(DeschedulerPluginArgs):
    """The arguments of DefaultEvictor."""

    node_selector: str = ""
    label_selector: LabelFilter = LabelFilter()
    namespace_label_selector: LabelFilter = LabelFilter()
    priority_threshold: PriorityThreshold = PriorityThreshold()
    node_fit: bool = False
    min_replicas: Count = 0
    min_pod_age: str = "0"
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = "Preferred"
    pod_protections: PodProtections = PodProtections()
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = field(default=False, name="ignorePodsWithoutPDB")

    def __post_init__(self) -> None:
        parse_selector(self.node_selector)
        try:
            nanoseconds(self.min_pod_age)
        except ValueError as error:
            raise ValueError(f"minPodAge: {error}") from None


class DeschedulerPluginConfig(Request):
    """One plugin's name and arguments."""

    name: str
    args: dict[str, Any] = {}


class DeschedulerPluginSet(Request):
    """The plugins that are enabled and disabled at one extension point."""

    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()


class DeschedulerPlugins(Request):
    """A profile's plugins, by extension point."""

    deschedule: DeschedulerPluginSet = DeschedulerPluginSet()
    balance: DeschedulerPluginSet = DeschedulerPluginSet()
    filter: DeschedulerPluginSet = DeschedulerPluginSet()
    pre_eviction_filter: DeschedulerPluginSet = DeschedulerPluginSet()
    presort: DeschedulerPluginSet = DeschedulerPluginSet()
    sort: DeschedulerPluginSet = DeschedulerPluginSet()


class DeschedulerProfile(Request):
    """One profile of a policy."""

    name: str = ""
    plugin_config: tuple[DeschedulerPluginConfig, ...] = ()
    plugins: DeschedulerPlugins = DeschedulerPlugins()


class DeschedulerPolicy(Request):
    """A whole policy: its profiles, its nodes and its limits."""

    api_version: str = API_VERSION
    kind: str = KIND
    profiles: tuple[DeschedulerProfile, ...] = ()
    node_selector: str = ""
    max_no_of_pods_to_evict_per_node: Count | None = None
    max_no_of_pods_to_evict_per_namespace: Count | None = None
    max_no_of_pods_to_evict_total: Count | None = None

    def __post_init__(self) -> None:
        parse_selector(self.node_selector)
