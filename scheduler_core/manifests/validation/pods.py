"""Pod specs."""

import re
from functools import lru_cache

from scheduler_core.manifests.schema import nearest
from scheduler_core.manifests.source import Path, Report
from scheduler_core.manifests.validation import basics, network
from scheduler_core.objects import gpus
from scheduler_core.objects.limits import MAX_RULES
from scheduler_core.objects.pod import (
    Affinity,
    Container,
    Pod,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    PodStatus,
    PodTemplate,
    Resources,
    SpreadConstraint,
    Toleration,
    taint_number,
)
from scheduler_core.objects.quantity import ResourceList, milli
from scheduler_core.objects.requests import NATIVE, container_requests, is_extended, is_pod_level, is_scalar
from scheduler_core.objects.storage import ClaimSpec, Volume

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_COMMON_RESOURCES = (*NATIVE, "pods", "nvidia.com/gpu", "amd.com/gpu", "hugepages-2Mi", "hugepages-1Gi")
_ALIASES = {"gpu": "nvidia.com/gpu", "gpus": "nvidia.com/gpu", "mem": "memory", "ram": "memory"}
_REAL_NAMES = re.compile(r"hugepages-\d+[KMG]i|(?:nvidia|amd)\.com/\wgpu")
"""These are one letter away from a common name, and are no slip."""
_PHASES = ("", "Pending", "Running", "Succeeded", "Failed", "Unknown")
_BLANK = PodSpec()
_NO_STATUS = Pod().status


@lru_cache(maxsize=16384)
def _resource_warning(name: str, quantity: str) -> str | None:
    """A warning about a resource whose syntax is valid but which looks like a mistake."""
    if name in NATIVE or name == "pods":
        in_bytes = name in ("memory", "ephemeral-storage")
        if in_bytes and quantity.endswith("m") and 0 < milli(quantity) < 10**9:
            return f"`m` means thousandths of a byte; did you mean {quantity[:-1]}Mi?"
        return None
    if _REAL_NAMES.fullmatch(name):
        return None
    meant = _ALIASES.get(name.lower()) or nearest(name, _COMMON_RESOURCES, 0.94 if is_scalar(name) else 0.6)
    if is_scalar(name):
        return f"did you mean {meant}?" if meant not in (None, name) else None
    return "unknown resource, which the scheduler ignores" + (f"; did you mean {meant}?" if meant else "")


@lru_cache(maxsize=65536)
def _is_ordinary(name: str, quantity: str) -> bool:
    try:
        return name in NATIVE and milli(quantity) >= 0 and not (name != "cpu" and quantity.endswith("m"))
    except ValueError:
        return False


def check_resource_list(resources: ResourceList, path: Path, report: Report) -> None:
    before = report.refusals
    basics.check_rule_count(len(resources), path, report)
    basics.check_quantities(resources, path, report)
    if report.refusals == before and not report.stored:
        for name, quantity in resources.items():
            if remark := _resource_warning(name, quantity):
                report.warn((*path, name), remark)


def _are_ordinary(resources: Resources) -> bool:
    requests = resources.requests
    if len(requests) + len(resources.limits) > MAX_RULES:
        return False
    for name, quantity in requests.items():
        if not _is_ordinary(name, quantity):
            return False
    for name, quantity in resources.limits.items():
        if not _is_ordinary(name, quantity) or milli(requests.get(name, "0")) > milli(quantity):
            return False
    return True


def _check_resources(resources: Resources, path: Path, report: Report) -> None:
    before = report.refusals
    check_resource_list(resources.requests, (*path, "requests"), report)
    check_resource_list(resources.limits, (*path, "limits"), report)
    if report.refusals > before or report.stored:
        return
    for name, quantity in (resources.limits | resources.requests).items():
        at = (*path, "requests" if name in resources.requests else "limits", name)
        limit = resources.limits.get(name)
        if limit is not None and milli(quantity) > milli(limit):
            report.refuse(at, f"the request {quantity.strip()} is above the limit {limit.strip()}")
        elif is_extended(name) and milli(quantity) % 1000:
            report.refuse(at, "must be a whole number")
        elif (is_extended(name) or name.startswith("hugepages-")) and milli(limit or "-1") != milli(quantity):
            report.warn(at, "an API server would refuse this request unless the limit equals it")


def _check_containers(containers: tuple[Container, ...], path: Path, spec: PodSpec, report: Report) -> None:
    if len(containers) > MAX_RULES:
        basics.check_rule_count(len(containers), path, report)
    for index, container in enumerate(containers):
        if not _are_ordinary(container.resources):
            _check_resources(container.resources, (*path, index, "resources"), report)
        if len(container.name) > 63 or len(container.image) > 4096:
            basics.check_length(container.name, (*path, index, "name"), report, 63)
            basics.check_length(container.image, (*path, index, "image"), report, 4096)
        for number, port in enumerate(container.ports):
            if port.host_port or port.host_ip or not 0 < port.container_port < 65536:
                at = (*path, index, "ports", number)
                basics.check_range(port.container_port, (*at, "containerPort"), report, 1, 65535)
                basics.check_range(port.host_port, (*at, "hostPort"), report, 0, 65535)
                basics.check_length(port.host_ip, (*at, "hostIP"), report)
                if spec.host_network and port.host_port not in (0, port.container_port):
                    report.refuse_manifest((*at, "hostPort"), "must equal containerPort with hostNetwork")


def _check_container_names(spec: PodSpec, path: Path, report: Report) -> None:
    names = [each.name for each in (*spec.containers, *spec.init_containers) if each.name]
    if len(set(names)) < len(names):
        report.refuse((*path, "containers"), "two containers have the same name")


def check_tolerations(tolerations: tuple[Toleration, ...], path: Path, report: Report) -> None:
    for index, each in enumerate(tolerations):
        if each.key:
            basics.check_label_key(each.key, (*path, index, "key"), report)
        elif each.operator != "Exists":
            report.refuse((*path, index, "operator"), "must be Exists when there is no key")
        if each.operator == "Exists" and each.value:
            report.refuse((*path, index, "value"), "must be empty when the operator is Exists")
        if not each.is_numeric:
            basics.check_label_value(each.value, (*path, index, "value"), report)
        elif taint_number(each.value) is None:
            message = f"must be a whole number without leading zeros when the operator is {each.operator}"
            report.refuse((*path, index, "value"), message)
        if each.toleration_seconds is not None:
            at = (*path, index, "tolerationSeconds")
            basics.check_range(each.toleration_seconds, at, report, -(2**63), 2**63 - 1)
            if each.effect != "NoExecute":
                report.refuse(at, "needs the effect NoExecute")


def _check_label_keys(term: PodAffinityTerm | SpreadConstraint, path: Path, report: Report) -> None:
    basics.check_selector(term.label_selector, (*path, "labelSelector"), report)
    mismatched = term.mismatch_label_keys if isinstance(term, PodAffinityTerm) else ()
    for field, keys in (("matchLabelKeys", term.match_label_keys), ("mismatchLabelKeys", mismatched)):
        for index, key in enumerate(keys):
            basics.check_label_key(key, (*path, field, index), report)
        if keys and term.label_selector is None:
            report.refuse_manifest((*path, field), "needs a labelSelector")


def _check_pod_term(term: PodAffinityTerm, path: Path, report: Report) -> None:
    basics.check_label_key(term.topology_key, (*path, "topologyKey"), report)
    basics.check_selector(term.namespace_selector, (*path, "namespaceSelector"), report)
    _check_label_keys(term, path, report)
    for index, namespace in enumerate(term.namespaces):
        basics.check_name(namespace, (*path, "namespaces", index), report)


def _check_pod_affinity(affinity: PodAffinity, path: Path, report: Report) -> None:
    basics.check_rule_count(len(affinity.required) + len(affinity.preferred), path, report)
    for index, term in enumerate(affinity.required):
        _check_pod_term(term, (*path, _REQUIRED, index), report)
    for index, each in enumerate(affinity.preferred):
        basics.check_range(each.weight, (*path, _PREFERRED, index, "weight"), report, 1, 100)
        _check_pod_term(each.pod_affinity_term, (*path, _PREFERRED, index, "podAffinityTerm"), report)


def _check_affinity(affinity: Affinity, path: Path, report: Report) -> None:
    basics.check_rule_count(affinity.node_affinity.rule_count, (*path, "nodeAffinity"), report)
    basics.check_node_selector(affinity.node_affinity.required, (*path, "nodeAffinity", _REQUIRED), report)
    for index, each in enumerate(affinity.node_affinity.preferred):
        at = (*path, "nodeAffinity", _PREFERRED, index)
        basics.check_range(each.weight, (*at, "weight"), report, 1, 100)
        basics.check_node_term(each.preference, (*at, "preference"), report)
    _check_pod_affinity(affinity.pod_affinity, (*path, "podAffinity"), report)
    _check_pod_affinity(affinity.pod_anti_affinity, (*path, "podAntiAffinity"), report)


def _check_spread(constraints: tuple[SpreadConstraint, ...], path: Path, report: Report) -> None:
    basics.check_rule_count(len(constraints), path, report)
    seen = set()
    for index, each in enumerate(constraints):
        at = (*path, index)
        basics.check_range(each.max_skew, (*at, "maxSkew"), report, 1)
        basics.check_range(each.min_domains, (*at, "minDomains"), report, 1)
        basics.check_length(each.topology_key, (*at, "topologyKey"), report, basics.MAX_NAME + 64)
        _check_label_keys(each, at, report)
        if not each.topology_key:
            report.refuse((*at, "topologyKey"), "is required")
        if each.min_domains is not None and each.when_unsatisfiable != "DoNotSchedule":
            report.refuse_manifest((*at, "minDomains"), "needs whenUnsatisfiable: DoNotSchedule")
        if (each.topology_key, each.when_unsatisfiable) in seen:
            message = "repeats the topologyKey and whenUnsatisfiable of an earlier constraint"
            report.refuse_manifest(at, message)
        seen.add((each.topology_key, each.when_unsatisfiable))


def check_claim_spec(spec: ClaimSpec, path: Path, report: Report) -> None:
    basics.check_quantities(spec.resources.requests, (*path, "resources", "requests"), report)
    basics.check_selector(spec.selector, (*path, "selector"), report)
    basics.check_length(spec.volume_name, (*path, "volumeName"), report)
    if spec.storage_class_name:
        basics.check_name(spec.storage_class_name, (*path, "storageClassName"), report)


def _check_volumes(volumes: tuple[Volume, ...], path: Path, report: Report) -> None:
    for index, volume in enumerate(volumes):
        if source := volume.persistent_volume_claim:
            at = (*path, index, "persistentVolumeClaim", "claimName")
            if not (0 < len(source.claim_name) <= basics.MAX_NAME and source.claim_name.isprintable()):
                basics.check_name(source.claim_name, at, report)
        elif volume.ephemeral:
            basics.check_name(volume.name, (*path, index, "name"), report)
            at = (*path, index, "ephemeral", "volumeClaimTemplate")
            template = volume.ephemeral.volume_claim_template
            basics.check_labels(template.metadata.labels, (*at, "metadata", "labels"), report)
            check_claim_spec(template.spec, (*at, "spec"), report)


def _check_pod_level(spec: PodSpec, path: Path, report: Report) -> None:
    _check_resources(spec.resources, path, report)
    if report.refusals or report.stored:
        return
    needed = container_requests(spec)
    for field, resources in (("requests", spec.resources.requests), ("limits", spec.resources.limits)):
        for name, quantity in resources.items():
            if not is_pod_level(name):
                report.refuse(
                    (*path, field, name), "only cpu, memory and hugepages can be set for a whole pod"
                )
            elif milli(quantity) < needed.get(name, 0):
                report.refuse((*path, field, name), "is less than the containers request together")


def _check_references(spec: PodSpec, path: Path, report: Report) -> None:
    for field, name in (
        ("nodeName", spec.node_name),
        ("priorityClassName", spec.priority_class_name),
        ("runtimeClassName", spec.runtime_class_name),
    ):
        if name and not _is_known_name(name):
            basics.check_name(name, (*path, field), report)


_is_known_name = lru_cache(maxsize=65536)(basics.is_name)


def check_pod_spec(spec: PodSpec, path: Path, report: Report) -> None:
    """Runs for every pod of a dump, so it looks only at what is there."""
    if not spec.containers:
        report.refuse((*path, "containers"), "needs at least one container")
    _check_containers(spec.containers, (*path, "containers"), spec, report)
    if spec.init_containers:
        _check_containers(spec.init_containers, (*path, "initContainers"), spec, report)
    if not report.stored and (spec.init_containers or len(spec.containers) > 1):
        _check_container_names(spec, path, report)
    if spec.resources is not _BLANK.resources:
        _check_pod_level(spec, (*path, "resources"), report)
    if spec.overhead:
        check_resource_list(spec.overhead, (*path, "overhead"), report)
    if spec.node_selector:
        basics.check_rule_count(len(spec.node_selector), (*path, "nodeSelector"), report)
        basics.check_labels(spec.node_selector, (*path, "nodeSelector"), report)
    if spec.affinity is not _BLANK.affinity:
        _check_affinity(spec.affinity, (*path, "affinity"), report)
    if spec.tolerations and not report.stored:
        check_tolerations(spec.tolerations, (*path, "tolerations"), report)
    if spec.topology_spread_constraints:
        _check_spread(spec.topology_spread_constraints, (*path, "topologySpreadConstraints"), report)
    if spec.volumes:
        _check_volumes(spec.volumes, (*path, "volumes"), report)
    for index, gate in enumerate(spec.scheduling_gates):
        basics.check_label_key(gate.name, (*path, "schedulingGates", index, "name"), report)
    if spec.scheduling_gates and spec.node_name:
        report.refuse_manifest((*path, "nodeName"), "cannot be set while there are scheduling gates")
    _check_references(spec, path, report)
    if spec.priority:
        basics.check_range(spec.priority, (*path, "priority"), report, -basics.MAX_INT32 - 1)
    if len(spec.scheduler_name) > basics.MAX_NAME or not spec.scheduler_name.isprintable():
        basics.check_name(spec.scheduler_name, (*path, "schedulerName"), report)
    if spec.termination_grace_period_seconds != _BLANK.termination_grace_period_seconds:
        at = (*path, "terminationGracePeriodSeconds")
        basics.check_range(spec.termination_grace_period_seconds, at, report, -(2**63), 2**63 - 1)


def check_pod_status(status: PodStatus, report: Report) -> None:
    if status is _NO_STATUS:
        return
    if status.phase not in _PHASES:
        basics.check_choice(status.phase, _PHASES, ("status", "phase"), report)
    basics.check_time(status.start_time, ("status", "startTime"), report)
    if status.resources is not None:
        basics.check_quantities(status.allocated_resources, ("status", "allocatedResources"), report)
        basics.check_quantities(status.resources.requests, ("status", "resources", "requests"), report)
    if status.nominated_node_name:
        basics.check_name(status.nominated_node_name, ("status", "nominatedNodeName"), report)
    for field, statuses in (
        ("containerStatuses", status.container_statuses),
        ("initContainerStatuses", status.init_container_statuses),
    ):
        for index, each in enumerate(statuses):
            if each.resources is not None:
                at = ("status", field, index)
                basics.check_quantities(each.allocated_resources, (*at, "allocatedResources"), report)
                basics.check_quantities(each.resources.requests, (*at, "resources", "requests"), report)


def check_pod_annotations(annotations: dict[str, str], spec: PodSpec, path: Path, report: Report) -> None:
    """Checks the GPU and network annotations. `path` leads to the pod, or to its template."""
    if annotations and not report.refusals:
        # In a real cluster the annotation may be meant for another scheduler.
        tell = report.warn if report.stored else report.refuse
        for key, message in gpus.problems(annotations, spec):
            tell((*path, "metadata", "annotations", key), message)
    network.check_network_rules(annotations, path, report)


def check_template(template: PodTemplate, path: Path, report: Report) -> None:
    basics.check_labels(template.metadata.labels, (*path, "metadata", "labels"), report)
    basics.check_annotations(template.metadata.annotations, (*path, "metadata", "annotations"), report)
    check_pod_spec(template.spec, (*path, "spec"), report)
