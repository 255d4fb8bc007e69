"""What the API server does to a new pod: defaults, what webhooks are seen to add, and admission plugins."""

from collections.abc import Hashable

from msgspec.structs import replace

from scheduler_core.controllers import evidence, injection, naming, optional_plugins, samples
from scheduler_core.controllers.label_keys import has_label_keys, with_label_keys
from scheduler_core.controllers.optional_plugins import NamespaceRules
from scheduler_core.controllers.priority_classes import default_of
from scheduler_core.controllers.transaction import CatalogTransaction, once_per_transaction
from scheduler_core.manifests.source import printable
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.gated_fields import as_stored, refused_fields
from scheduler_core.objects.injection import Injection
from scheduler_core.objects.meta import KubeObject, Labels, ObjectMeta
from scheduler_core.objects.pod import (
    DEFAULT_SCHEDULER,
    Container,
    PodSpec,
    PodTemplate,
    PreemptionPolicy,
    Resources,
    Toleration,
)
from scheduler_core.objects.policy import (
    SYSTEM_PRIORITIES,
    LimitItem,
    LimitRange,
    LimitRangeSpec,
    PriorityClass,
    RuntimeClass,
)
from scheduler_core.objects.quantity import from_milli, milli
from scheduler_core.objects.requests import (
    Amounts,
    container_limits,
    container_requests,
    is_pod_level,
    thousandths,
)
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.workloads import Workload

_DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{state}", "Exists", "", "NoExecute", 300)
    for state in ("not-ready", "unreachable")
)


class RejectedError(Exception):
    """An API server would not create the pod."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field}: {message}")
        self.field = field
        """Relative to the pod's spec."""
        self.message = message

    @property
    def as_obstacle(self) -> str:
        return f"the API server refuses its pods: {self}"


class NamespacePolicyError(RejectedError):
    """A namespace's node selector or toleration whitelist forbids the pod. Its workload is still stored."""


def admit(
    txn: CatalogTransaction,
    spec: PodSpec,
    namespace: str,
    labels: Labels,
    owner: Workload | None = None,
    annotations: dict[str, str] | None = None,
) -> PodSpec:
    """Applies the API server's defaults and admission to a pod's spec. Raises RejectedError.

    Admitting a spec twice changes nothing more. Replicas get the very same spec object.
    `owner` is the workload whose template the spec comes from. `annotations` are those of a pod without one.
    """
    added = _injection(txn, spec, namespace, labels, owner, annotations or {})
    known = txn.memo.get(key := (id(spec), namespace, id(added)))
    if known is None:
        admitted = _admit(txn, spec, namespace, added)
        # The originals are held as well, so that their ids are not reused.
        known = (admitted, has_label_keys(admitted), spec, added)
        if not spec.node_name:
            txn.memo[key] = known
    return with_label_keys(known[0], labels, release_of(txn)) if known[1] else known[0]


def admit_again(txn: CatalogTransaction, spec: PodSpec, namespace: str, owner: Workload | None) -> PodSpec:
    """A copy of an admitted pod meets today's webhooks, LimitRanges, rules and classes. Raises RejectedError.

    A class counts as gone only if it is sure to have been there, or the dump has others of its kind.
    """
    added = _injection(txn, spec, namespace, {}, owner, {}) if owner else injection.NOTHING
    spec = _with_injection_and_limits(txn, spec, namespace, added)
    made_here = owner is not None and naming.made_here(owner)
    if spec.priority_class_name and (made_here or _is_listed(txn, PriorityClass)):
        _, priority, policy = _priority_of(txn, spec.priority_class_name)
        spec = replace(spec, priority=priority, preemption_policy=policy)
    spec, _ = _with_optional_plugins(txn, spec, namespace, added)
    if spec.runtime_class_name and (made_here or _is_listed(txn, RuntimeClass)):
        spec = _with_runtime_class(txn, replace(spec, overhead={}))
    return spec


@once_per_transaction
def _is_listed(txn: CatalogTransaction, kind: type[KubeObject]) -> bool:
    return not all(map(naming.made_here, txn.base.all(kind)))


def _injection(
    txn: CatalogTransaction,
    spec: PodSpec,
    namespace: str,
    labels: Labels,
    owner: Workload | None,
    annotations: dict[str, str],
) -> Injection:
    key: Hashable
    if owner is not None:
        key = (_injection, owner.ref)
    elif spec.node_name or spec.priority is not None or not samples.has_real_workloads(txn):
        return injection.NOTHING  # A pod with a node or a priority has been through the webhooks already.
    else:
        key = (_injection, namespace, spec.host_network, *labels.items(), None, *annotations.items())
    if key not in txn.memo:
        pod = (
            owner.template if owner else PodTemplate(ObjectMeta(labels=labels, annotations=annotations), spec)
        )
        txn.memo[key] = evidence.injection_for(txn, namespace, pod, owner)
    return txn.memo[key]  # type: ignore[no-any-return]


def _admit(txn: CatalogTransaction, spec: PodSpec, namespace: str, added: Injection) -> PodSpec:
    spec = _with_injection_and_limits(txn, _with_defaults(_without_gated_fields(txn, spec)), namespace, added)
    class_name, priority, policy = _priority_of(txn, spec.priority_class_name)
    if spec.priority not in (None, priority):
        message = f"must be left out or be {priority}: a pod's priority comes from its priorityClassName"
        raise RejectedError("priority", message)
    if spec.preemption_policy not in (None, policy):
        raise RejectedError("preemptionPolicy", f"must be left out or be {policy}, as its PriorityClass says")
    spec = replace(
        spec,
        priority_class_name=class_name,
        priority=priority,
        preemption_policy=policy,
        tolerations=_with_default_tolerations(spec.tolerations),
        scheduler_name=spec.scheduler_name or DEFAULT_SCHEDULER,
        restart_policy=spec.restart_policy or "Always",
    )
    spec, rules = _with_optional_plugins(txn, spec, namespace, added)
    if spec.runtime_class_name or spec.overhead:
        spec = _with_runtime_class(txn, spec)
    if rules.whitelist:
        _check_whitelist(spec, namespace, rules.whitelist)
    return spec


def _without_gated_fields(txn: CatalogTransaction, spec: PodSpec) -> PodSpec:
    """Drops or refuses what is behind a feature gate that is off."""
    release = release_of(txn)
    for path, why, is_error in refused_fields(spec, release):
        if is_error:
            raise RejectedError(path, why)
        txn.findings.warn(message := f"an API server is likely to refuse spec.{path}: {why}")
        txn.findings.doubt(Unknown("unmodelled-field", "Pod", message))
    spec, dropped = as_stored(spec, release)
    for field in dropped:
        txn.findings.warn(
            f"the API server drops spec.{field.path} from new pods: it {release.lacks(field.gate)}"
        )
        # Without its claims the pod fits anywhere, and only a user can be sure that the gate is off.
        if field.path == "resourceClaims" and field.gate not in dict(release.overrides):
            why = (
                f"spec.resourceClaims {release.lacks(field.gate)}; give {field.gate}=true or false as a gate"
            )
            txn.findings.doubt(Unknown("unmodelled-field", "ResourceClaim", why))
    return spec


def _with_injection_and_limits(
    txn: CatalogTransaction, spec: PodSpec, namespace: str, added: Injection
) -> PodSpec:
    if added is not injection.NOTHING and (changed := injection.injected(spec, added)) != spec:
        spec = changed
        txn.findings.warn(
            f"new pods in namespace {namespace} get what admission added to the running ones: "
            + printable(injection.describe(added), limit=400)
        )
    if limits := _limits_in(txn, namespace):
        spec = _enforce_limits(spec, limits)
    return spec


def _with_optional_plugins(
    txn: CatalogTransaction, spec: PodSpec, namespace: str, added: Injection
) -> tuple[PodSpec, NamespaceRules]:
    plugins = optional_plugins.plugin_states(txn, namespace, spec, added.plugins)
    rules = optional_plugins.rules_in_force(txn, namespace, *[name for name in plugins if not plugins[name]])
    if any(rules):
        spec = _with_namespace_rules(spec, namespace, rules)
    if plugins.get(optional_plugins.EXTENDED_RESOURCES):
        spec = replace(spec, tolerations=spec.tolerations + optional_plugins.unwritten_tolerations(spec))
    return spec, rules


def _with_namespace_rules(spec: PodSpec, namespace: str, rules: NamespaceRules) -> PodSpec:
    """PodNodeSelector, or OpenShift's project selector, and PodTolerationRestriction."""
    if rules.malformed:
        field = "nodeSelector" if rules.malformed.endswith("selector") else "tolerations"
        raise RejectedError(field, f"the annotation {rules.malformed} of Namespace {namespace} is malformed")
    for key, value in rules.node_selector.items():
        if spec.node_selector.get(key, value) != value:
            message = f"conflicts with the node selector of Namespace {namespace}, which sets {value}"
            raise NamespacePolicyError(f"nodeSelector.{key}", message)
    added = rules.tolerations
    if (added or rules.whitelist) and not optional_plugins.is_best_effort(spec):
        added += (optional_plugins.MEMORY_PRESSURE,)
    return replace(
        spec,
        node_selector=spec.node_selector | rules.node_selector,
        tolerations=_merged(spec.tolerations, added),
    )


def _check_whitelist(spec: PodSpec, namespace: str, whitelist: tuple[Toleration, ...]) -> None:
    for each in spec.tolerations:
        if not any(_includes(allowed, each) for allowed in whitelist):
            taint = printable(each.key) or "every taint"
            message = f"the toleration of {taint} is not on the whitelist of Namespace {namespace}"
            raise NamespacePolicyError("tolerations", message)


@once_per_transaction
def _limits_in(txn: CatalogTransaction, namespace: str) -> list[LimitItem]:
    return [item for each in txn.all(LimitRange, namespace) for item in each.spec.limits]


@once_per_transaction
def _priority_of(txn: CatalogTransaction, name: str) -> tuple[str, int, PreemptionPolicy]:
    if name in SYSTEM_PRIORITIES:
        return name, SYSTEM_PRIORITIES[name], "PreemptLowerPriority"
    if name:
        found = txn.get(PriorityClass, name)
        if found is None:
            raise RejectedError("priorityClassName", f"no PriorityClass with name {name} was found")
    else:
        found = default_of(txn.all(PriorityClass)) or PriorityClass()
    return found.name, found.value, found.preemption_policy


def _with_runtime_class(txn: CatalogTransaction, spec: PodSpec) -> PodSpec:
    name = spec.runtime_class_name
    runtime = txn.get(RuntimeClass, name) if name else RuntimeClass()
    if runtime is None:
        raise RejectedError("runtimeClassName", f"no RuntimeClass with name {name} was found")
    overhead, scheduling = runtime.overhead.pod_fixed, runtime.scheduling
    if spec.overhead and thousandths(spec.overhead) != thousandths(overhead):
        raise RejectedError("overhead", "must be left out or equal the overhead of the pod's RuntimeClass")
    for key, value in scheduling.node_selector.items():
        if spec.node_selector.get(key, value) != value:
            raise RejectedError(
                f"nodeSelector.{key}", f"conflicts with RuntimeClass {name}, which sets {value}"
            )
    return replace(
        spec,
        overhead=overhead,
        node_selector=spec.node_selector | scheduling.node_selector,
        tolerations=_merged(spec.tolerations, scheduling.tolerations),
    )


def _with_defaults(spec: PodSpec) -> PodSpec:
    host_network = spec.host_network
    for container in spec.containers + spec.init_containers:
        if container.resources.limits or host_network:
            spec = spec.map_containers(lambda each: _defaulted(each, host_network))
            break
    return _with_pod_level_defaults(spec) if spec.resources.limits or spec.resources.requests else spec


def _defaulted(container: Container, host_network: bool) -> Container:
    limits, ports = container.resources.limits, container.ports
    if host_network:
        ports = tuple(replace(each, host_port=each.host_port or each.container_port) for each in ports)
    return replace(container, resources=Resources(limits | container.resources.requests, limits), ports=ports)


def _with_pod_level_defaults(spec: PodSpec) -> PodSpec:
    requests, limits = dict(spec.resources.requests), dict(spec.resources.limits)
    for name, amount in container_limits(spec).items():
        if name.startswith("hugepages-") and name not in requests:
            limits.setdefault(name, from_milli(amount))
    if limits:
        for name, amount in container_requests(spec).items():
            if name in ("cpu", "memory"):
                requests.setdefault(name, from_milli(amount))
        requests = {name: each for name, each in limits.items() if is_pod_level(name)} | requests
    return replace(spec, resources=Resources(requests, limits))


def _with_default_tolerations(tolerations: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    if not tolerations:
        return _DEFAULT_TOLERATIONS
    keys = {each.key for each in tolerations if each.effect in ("", "NoExecute")}
    return tolerations + tuple(each for each in _DEFAULT_TOLERATIONS if not keys & {"", each.key})


def _includes(wide: Toleration, narrow: Toleration) -> bool:
    if wide.toleration_seconds is not None and wide.effect == "NoExecute":
        seconds = narrow.toleration_seconds
        if seconds is None or seconds > wide.toleration_seconds:
            return False
    same_value = narrow.operator == "Equal" and wide.value == narrow.value and not wide.is_numeric
    return wide == narrow or (
        (wide.key == narrow.key or (not wide.key and wide.operator == "Exists"))
        and wide.effect in ("", narrow.effect)
        and (wide.operator == "Exists" or same_value)
    )


def _merged(first: tuple[Toleration, ...], second: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    """Joins two lists of tolerations, leaving out any that another one includes."""
    both = list(dict.fromkeys(first + second)) if second else []
    kept: list[Toleration] = []
    for index, each in enumerate(both):
        if not any(_includes(other, each) for other in kept + both[index + 1 :]):
            kept.append(each)
    return tuple(kept) or first


def with_limit_defaults(limit_range: LimitRange) -> LimitRange:
    items = (
        replace(
            each,
            default=each.max | each.default,
            default_request=each.min | each.max | each.default | each.default_request,
        )
        if each.type == "Container"
        else each
        for each in limit_range.spec.limits
    )
    return replace(limit_range, spec=LimitRangeSpec(tuple(items)))


def _enforce_limits(spec: PodSpec, items: list[LimitItem]) -> PodSpec:
    """The LimitRanger admission plugin."""
    per_container = [each for each in items if each.type == "Container"]
    spec = spec.map_containers(lambda each: _with_container_defaults(each, per_container))
    for field, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        for index, container in enumerate(containers):
            requests = thousandths(container.resources.requests)
            limits = thousandths(container.resources.limits)
            at = f"{field}[{index}].resources"
            for name, limit in limits.items():
                if requests.get(name, 0) > limit:
                    default = container.resources.limits[name]
                    raise RejectedError(
                        at, f"the {name} request is above the LimitRange's default limit of {default}"
                    )
            for item in per_container:
                _check_limit(item, requests, limits, at)
    for item in items:
        if item.type == "Pod":
            requests = container_requests(spec) | thousandths(spec.resources.requests)
            limits = container_limits(spec) | thousandths(spec.resources.limits)
            _check_limit(item, requests, limits, "containers")
    return spec


def _with_container_defaults(container: Container, items: list[LimitItem]) -> Container:
    requests, limits = container.resources.requests, container.resources.limits
    for item in items:
        requests, limits = item.default_request | requests, item.default | limits
    return replace(container, resources=Resources(requests, limits))


def _check_limit(item: LimitItem, requests: Amounts, limits: Amounts, field: str) -> None:
    rule = f"a LimitRange says that for each {item.type.lower()}"
    for name, least in item.min.items():
        if name not in requests or min(requests[name], limits.get(name, requests[name])) < milli(least):
            raise RejectedError(field, f"{rule} the {name} request must be at least {least}")
    for name, most in item.max.items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > milli(most):
            raise RejectedError(field, f"{rule} the {name} limit must be set, and be at most {most}")
    for name, ratio in item.max_limit_request_ratio.items():
        request, limit = requests.get(name), limits.get(name)
        if not request or not limit or limit * 1000 > request * milli(ratio):
            raise RejectedError(
                field, f"{rule} the {name} limit must be set, and at most {ratio} times the request"
            )
