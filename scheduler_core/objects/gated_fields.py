"""The fields of a pod that depend on the release: what its API server keeps, and what its scheduler reads."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.objects.pod import (
    Container,
    ContainerStatus,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    PodStatus,
    Resources,
)
from scheduler_core.objects.releases import Release
from scheduler_core.objects.requests import INFEASIBLE, container_limits, container_requests

_COMPARISON = "TaintTolerationComparisonOperators"


class GatedField(NamedTuple):
    """A field that an API server drops from a new pod while its gate is off."""

    gate: str
    path: str
    without: Callable[[PodSpec], PodSpec]


def _without_sidecars(spec: PodSpec) -> PodSpec:
    plain = (replace(each, restart_policy="") for each in spec.init_containers)
    return replace(spec, init_containers=tuple(plain))


def _without_spread_keys(spec: PodSpec) -> PodSpec:
    plain = (replace(each, match_label_keys=()) for each in spec.topology_spread_constraints)
    return replace(spec, topology_spread_constraints=tuple(plain))


def _without_spread_policies(spec: PodSpec) -> PodSpec:
    plain = (
        replace(each, node_affinity_policy="Honor", node_taints_policy="Ignore")
        for each in spec.topology_spread_constraints
    )
    return replace(spec, topology_spread_constraints=tuple(plain))


def _without_affinity_keys(spec: PodSpec) -> PodSpec:
    def plain(term: PodAffinityTerm) -> PodAffinityTerm:
        return replace(term, match_label_keys=(), mismatch_label_keys=())

    def side(terms: PodAffinity) -> PodAffinity:
        preferred = (
            replace(each, pod_affinity_term=plain(each.pod_affinity_term)) for each in terms.preferred
        )
        return PodAffinity(tuple(map(plain, terms.required)), tuple(preferred))

    attract, repel = side(spec.affinity.pod_affinity), side(spec.affinity.pod_anti_affinity)
    return replace(spec, affinity=replace(spec.affinity, pod_affinity=attract, pod_anti_affinity=repel))


_POD_LEVEL = GatedField("PodLevelResources", "resources", lambda spec: replace(spec, resources=Resources()))
_SPREAD_FIELDS = (
    GatedField(
        "MatchLabelKeysInPodTopologySpread", "topologySpreadConstraints.matchLabelKeys", _without_spread_keys
    ),
    GatedField(
        "NodeInclusionPolicyInPodTopologySpread",
        "topologySpreadConstraints.nodeAffinityPolicy and nodeTaintsPolicy",
        _without_spread_policies,
    ),
)
_DROPPED = (
    _POD_LEVEL,
    *_SPREAD_FIELDS,
    GatedField("DynamicResourceAllocation", "resourceClaims", lambda spec: replace(spec, resource_claims=())),
    GatedField("MatchLabelKeysInPodAffinity", "affinity.matchLabelKeys", _without_affinity_keys),
    GatedField("SidecarContainers", "initContainers.restartPolicy", _without_sidecars),
)


def as_stored(spec: PodSpec, release: Release) -> tuple[PodSpec, list[GatedField]]:
    """The spec as the release's API server stores it, and the fields that it drops."""
    dropped = []
    for field in _DROPPED:
        if not release.has(field.gate) and (kept := field.without(spec)) != spec:
            spec = kept
            dropped.append(field)
    return spec, dropped


class RefusedField(NamedTuple):
    """A value for which a release's API server refuses a new pod."""

    path: str
    why: str
    is_error: bool = False
    """Otherwise it only leaves the answer unknown, as Stowage accepted it before it told versions apart."""


def refused_fields(spec: PodSpec, release: Release) -> Iterator[RefusedField]:
    def lacking(path: str, subject: str, gate: str) -> RefusedField:
        return RefusedField(path, f"{subject} {release.lacks(gate)}", (gate, False) in release.overrides)

    for index, toleration in enumerate(spec.tolerations):
        if toleration.is_numeric and not release.has(_COMPARISON):
            why = f"{toleration.operator} {release.lacks(_COMPARISON)}"
            yield RefusedField(f"tolerations[{index}].operator", why, is_error=True)
    if release.has(_POD_LEVEL.gate) and not release.has("PodLevelRequestsMayBePartial"):
        for name in _missing_at_pod_level(spec, release):
            why = f"is required in Kubernetes {release}, as containers request it"
            yield RefusedField(f"resources.requests.{name}", why)
    for name in (*spec.resources.requests, *spec.resources.limits):
        if (
            name.startswith("hugepages-")
            and release.has(_POD_LEVEL.gate)
            and not release.has("PodLevelHugePages")
        ):
            yield RefusedField("resources", f"Kubernetes {release} takes only cpu and memory for a whole pod")
    gate = "UserNamespacesHostNetworkSupport"
    if spec.has_user_namespace_on_host_network and release.knows(gate) and not release.has(gate):
        yield lacking("hostNetwork", "with hostUsers: false, it", gate)
    # Without ContainerRestartRules the rules are dropped, which changes no placement.
    gate = "RestartAllContainersOnContainerExits"
    if release.has("ContainerRestartRules") and not release.has(gate) and spec.restarts_all_containers:
        in_init = PodSpec(init_containers=spec.init_containers).restarts_all_containers
        yield lacking("initContainers" if in_init else "containers", "the action RestartAllContainers", gate)


def _missing_at_pod_level(spec: PodSpec, release: Release) -> list[str]:
    """What containers request, and the pod's own requests lack even with their defaults."""
    requests, limits = spec.resources.requests, spec.resources.limits
    if not (requests or limits):
        return []
    wanted = [name for name, amount in (container_limits(spec) | container_requests(spec)).items() if amount]
    huge = [name for name in wanted if name.startswith("hugepages-") and release.has("PodLevelHugePages")]
    defaulted = ("cpu", "memory", *limits, *huge) if limits or huge else ()
    return [name for name in wanted if name not in requests and name not in defaulted]


def required_features(spec: PodSpec, release: Release) -> tuple[str, ...]:
    """What a node must have among its `declaredFeatures` to run the pod."""
    if not release.has("NodeDeclaredFeatures"):
        return ()
    required = ("RestartAllContainersOnContainerExits",) if spec.restarts_all_containers else ()
    if spec.has_user_namespace_on_host_network and release.has("HostNetworkUserNamespaceIsDeclared"):
        return (*required, "UserNamespacesHostNetworkSupport")
    return required


def as_scheduled(spec: PodSpec, release: Release) -> PodSpec:
    """The spec without what the release's scheduler does not read. It is run for every pod of a dump."""
    if spec.resources.requests:
        spec = _with_known_pod_level(spec, release)
    if spec.init_containers and not release.has("SidecarHostPorts"):
        spec = replace(spec, init_containers=tuple(map(_without_host_ports, spec.init_containers)))
    for field in _SPREAD_FIELDS if spec.topology_spread_constraints else ():
        spec = spec if release.has(field.gate) else field.without(spec)
    for each in spec.tolerations:
        if each.operator in ("Gt", "Lt") and not release.has(_COMPARISON):
            return replace(spec, tolerations=tuple(each for each in spec.tolerations if not each.is_numeric))
    return spec


def _with_known_pod_level(spec: PodSpec, release: Release) -> PodSpec:
    if not release.has(_POD_LEVEL.gate):
        return _POD_LEVEL.without(spec)
    if release.has("PodLevelHugePages"):
        return spec
    requests = {name: each for name, each in spec.resources.requests.items() if name in ("cpu", "memory")}
    return replace(spec, resources=replace(spec.resources, requests=requests))


def _without_host_ports(container: Container) -> Container:
    return replace(container, ports=()) if any(each.host_port for each in container.ports) else container


def resize_status(spec: PodSpec, status: PodStatus, release: Release) -> PodStatus | None:
    """The part of a status by which the release's scheduler counts a pod that is being resized."""
    pod_level = status.resources if spec.resources.requests else None
    if pod_level and not release.has("InPlacePodLevelResourcesVerticalScaling"):
        pod_level = None
    reported = status.container_statuses or status.init_container_statuses or pod_level
    if not (reported and release.has("InPlacePodVerticalScaling")):
        return None
    if not release.has("ResizeCountsAllocated"):
        actual = (ContainerStatus(each.name, each.resources) for each in status.container_statuses)
        conditions = (INFEASIBLE,) if status.resize == INFEASIBLE.reason else ()
        return PodStatus(conditions=conditions, container_statuses=tuple(actual))
    pending = status.condition(INFEASIBLE.type)
    return PodStatus(
        conditions=(pending,) if pending else (),
        container_statuses=status.container_statuses,
        init_container_statuses=status.init_container_statuses,
        resources=pod_level,
        allocated_resources=status.allocated_resources if pod_level else {},
    )
