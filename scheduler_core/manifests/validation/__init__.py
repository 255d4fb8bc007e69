"""Refuses what an API server would refuse and the engine could not work with."""

import re

from scheduler_core.manifests.source import Path, Report
from scheduler_core.manifests.validation import basics, network, pods
from scheduler_core.manifests.validation.batch import check_batch_object
from scheduler_core.manifests.validation.devices import check_device_object
from scheduler_core.objects import autoscalers, policy, storage, workloads
from scheduler_core.objects.devices import DEVICE_KINDS
from scheduler_core.objects.limits import MAX_REPLICAS
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import milli
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.workloads import DaemonSet, Deployment, StatefulSet

_HIGHEST_USER_PRIORITY = 1_000_000_000
_PERCENTAGE = re.compile(r"(?:100|0?\d?\d)%", re.ASCII)
_ANY_PERCENTAGE = re.compile(r"\d{1,9}%", re.ASCII)
_QUOTA_SCOPES = (
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
)


def check_object(obj: KubeObject, report: Report) -> None:
    match obj:
        case Pod():
            pods.check_pod_spec(obj.spec, ("spec",), report)
            pods.check_pod_status(obj.status, report)
            pods.check_pod_annotations(obj.metadata.annotations, obj.spec, (), report)
        case Node():
            _check_node(obj, report)
        case workloads.Workload():
            _check_workload(obj, report)
        case policy.PriorityClass():
            _check_priority_class(obj, report)
        case policy.PodDisruptionBudget():
            _check_budget(obj, report)
        case autoscalers.HorizontalPodAutoscaler() | autoscalers.ScaledObject():
            _check_autoscaler(obj, report)
        case policy.Service():
            basics.check_labels(obj.spec.selector, ("spec", "selector"), report)
        case policy.ResourceQuota():
            _check_resource_quota(obj.spec, report)
        case policy.LimitRange():
            _check_limit_range(obj, report)
        case policy.RuntimeClass():
            pods.check_resource_list(obj.overhead.pod_fixed, ("overhead", "podFixed"), report)
            basics.check_labels(obj.scheduling.node_selector, ("scheduling", "nodeSelector"), report)
            pods.check_tolerations(obj.scheduling.tolerations, ("scheduling", "tolerations"), report)
        case storage.PersistentVolumeClaim():
            pods.check_claim_spec(obj.spec, ("spec",), report)
        case storage.PersistentVolume():
            basics.check_quantities(obj.spec.capacity, ("spec", "capacity"), report)
            basics.check_node_selector(
                obj.spec.node_affinity.required, ("spec", "nodeAffinity", "required"), report
            )
        case storage.CSINode():
            for index, driver in enumerate(obj.spec.drivers):
                basics.check_range(
                    driver.allocatable.count, ("spec", "drivers", index, "allocatable", "count"), report
                )
        case storage.CSIStorageCapacity():
            basics.check_selector(obj.node_topology, ("nodeTopology",), report)
            basics.check_figure(milli, obj.capacity, ("capacity",), report)
            basics.check_figure(milli, obj.maximum_volume_size, ("maximumVolumeSize",), report)
        case _ if isinstance(obj, DEVICE_KINDS):
            check_device_object(obj, report)
        case _:
            network.check_network_object(obj, report)
            check_batch_object(obj, report)


def _check_node(node: Node, report: Report) -> None:
    status = node.status
    pods.check_resource_list(status.capacity, ("status", "capacity"), report)
    pods.check_resource_list(status.allocatable, ("status", "allocatable"), report)
    basics.check_rule_count(len(node.spec.taints), ("spec", "taints"), report)
    seen = set()
    for index, taint in enumerate(node.spec.taints):
        basics.check_label_key(taint.key, ("spec", "taints", index, "key"), report)
        basics.check_label_value(taint.value, ("spec", "taints", index, "value"), report)
        if (taint.key, taint.effect) in seen:
            report.refuse(("spec", "taints", index), "repeats the key and effect of an earlier taint")
        seen.add((taint.key, taint.effect))
    for index, image in enumerate(status.images):
        if not 0 <= image.size_bytes < 2**63:
            report.refuse(("status", "images", index, "sizeBytes"), "is out of range")
    basics.check_length(status.node_info.kubelet_version, ("status", "nodeInfo", "kubeletVersion"), report)


def _check_priority_class(obj: policy.PriorityClass, report: Report) -> None:
    if not obj.name.startswith("system-"):
        basics.check_range(obj.value, ("value",), report, -basics.MAX_INT32 - 1, _HIGHEST_USER_PRIORITY)
    elif obj.name not in policy.SYSTEM_PRIORITIES:
        report.refuse_manifest(("metadata", "name"), "names that start with `system-` are reserved")
    elif obj.value != policy.SYSTEM_PRIORITIES[obj.name]:
        report.refuse(("value",), f"must be {policy.SYSTEM_PRIORITIES[obj.name]} for this built-in class")


def _check_budget(budget: policy.PodDisruptionBudget, report: Report) -> None:
    spec = budget.spec
    basics.check_selector(spec.selector, ("spec", "selector"), report)
    if spec.min_available is not None and spec.max_unavailable is not None:
        report.refuse(("spec",), "minAvailable and maxUnavailable cannot both be set")
    for field, value in (("minAvailable", spec.min_available), ("maxUnavailable", spec.max_unavailable)):
        _check_number_or_percentage(value, ("spec", field), report, up_to_100=True)
    if budget.status is not None:
        basics.check_range(budget.status.disruptions_allowed, ("status", "disruptionsAllowed"), report)


def _check_autoscaler(autoscaler: autoscalers.Autoscaler, report: Report) -> None:
    least, most = autoscaler.bounds
    unit = "ReplicaCount" if isinstance(autoscaler, autoscalers.ScaledObject) else "Replicas"
    _check_count(least, ("spec", f"min{unit}"), report)
    basics.check_range(most, ("spec", f"max{unit}"), report)
    if not most and isinstance(autoscaler, autoscalers.HorizontalPodAutoscaler):
        report.refuse_manifest(("spec", "maxReplicas"), "is required, and must be at least 1")
    elif most < least:
        report.refuse_manifest(("spec", f"max{unit}"), f"must be at least min{unit}")


def _check_number_or_percentage(value: int | str | None, path: Path, report: Report, up_to_100: bool) -> None:
    if not isinstance(value, str):
        basics.check_range(value, path, report)
    elif not (_PERCENTAGE if up_to_100 else _ANY_PERCENTAGE).fullmatch(value):
        limit = " up to 100%" if up_to_100 else ""
        report.refuse(path, f"must be a whole number without quotes, or a percentage{limit}")


def _check_limit_range(obj: policy.LimitRange, report: Report) -> None:
    for index, item in enumerate(obj.spec.limits):
        for field, resources in (
            ("default", item.default),
            ("defaultRequest", item.default_request),
            ("min", item.min),
            ("max", item.max),
            ("maxLimitRequestRatio", item.max_limit_request_ratio),
        ):
            basics.check_quantities(resources, ("spec", "limits", index, field), report)
        if item.type not in ("Container", "Pod", "PersistentVolumeClaim") and "/" not in item.type:
            report.refuse_unless_newer(
                ("spec", "limits", index, "type"), "must be Container, Pod or PersistentVolumeClaim"
            )


def _check_resource_quota(spec: policy.QuotaSpec, report: Report) -> None:
    basics.check_quantities(spec.hard, ("spec", "hard"), report)
    for index, scope in enumerate(spec.scopes):
        basics.check_choice(scope, _QUOTA_SCOPES, ("spec", "scopes", index), report)
    for index, each in enumerate(spec.scope_selector.match_expressions):
        at = ("spec", "scopeSelector", "matchExpressions", index)
        basics.check_choice(each.scope_name, _QUOTA_SCOPES, (*at, "scopeName"), report)
        basics.check_choice(
            each.operator, ("In", "NotIn", "Exists", "DoesNotExist"), (*at, "operator"), report
        )


def _check_count(count: int | None, path: Path, report: Report) -> None:
    if count is not None and count > MAX_REPLICAS:
        report.refuse(path, f"is above the limit of {MAX_REPLICAS:,} pods for one workload")
    else:
        basics.check_range(count, path, report, 0, MAX_REPLICAS)


def _check_job(spec: workloads.JobSpec, path: Path, report: Report) -> None:
    basics.check_range(spec.completions, (*path, "completions"), report)
    basics.check_range(spec.backoff_limit, (*path, "backoffLimit"), report)
    basics.check_range(spec.backoff_limit_per_index, (*path, "backoffLimitPerIndex"), report)
    basics.check_range(spec.max_failed_indexes, (*path, "maxFailedIndexes"), report)
    for index, rule in enumerate(spec.pod_failure_policy.rules if spec.pod_failure_policy else ()):
        at = (*path, "podFailurePolicy", "rules", index)
        if rule.on_exit_codes:
            operator = rule.on_exit_codes.operator
            basics.check_choice(operator, ("In", "NotIn"), (*at, "onExitCodes", "operator"), report)
        if (rule.on_exit_codes is None) == (not rule.on_pod_conditions):
            report.refuse_manifest(at, "needs either onExitCodes or onPodConditions")
    at_once = (
        spec.parallelism if spec.completions is None else min(spec.parallelism, max(spec.completions, 0))
    )
    _check_count(at_once, (*path, "parallelism"), report)


def _check_workload(workload: workloads.Workload, report: Report) -> None:
    at: Path = ("spec",)
    if isinstance(workload, workloads.CronJob):
        at = ("spec", "jobTemplate", "spec")
        _check_job(workload.spec.job_template.spec, at, report)
    elif isinstance(workload, workloads.Job):
        _check_job(workload.spec, at, report)
        basics.check_range(workload.status.succeeded, ("status", "succeeded"), report)
        basics.check_range(workload.status.failed, ("status", "failed"), report)
    elif isinstance(workload, workloads.Replicated | workloads.DaemonSet):
        _check_pod_selector(workload, report)
    if isinstance(workload, workloads.Replicated):
        _check_count(workload.spec.replicas, ("spec", "replicas"), report)
    if isinstance(workload, workloads.StatefulSet):
        _check_stateful_set(workload, report)
    if isinstance(workload, workloads.Deployment | workloads.StatefulSet | workloads.DaemonSet):
        _check_strategy(workload, report)
    if isinstance(workload, workloads.StatefulSet | workloads.Job):
        # Its name becomes a label on its pods.
        basics.check_length(workload.name, ("metadata", "name"), report, 63)
    template = workload.template
    pods.check_template(template, (*at, "template"), report)
    pods.check_pod_annotations(template.metadata.annotations, template.spec, (*at, "template"), report)


def _check_pod_selector(workload: workloads.Replicated | workloads.DaemonSet, report: Report) -> None:
    selector, path = workload.spec.selector, ("spec", "selector")
    if isinstance(selector, dict):
        basics.check_labels(selector, path, report)
    elif selector in (None, LabelSelector()):
        report.warn(path, "an API server would refuse a workload without one; the template's labels are used")
    else:
        basics.check_selector(selector, path, report)
    if not workload.pod_selector.matches(workload.template.metadata.labels):
        report.refuse_manifest(path, "does not match the labels in spec.template.metadata.labels")


def _check_stateful_set(workload: workloads.StatefulSet, report: Report) -> None:
    basics.check_range(workload.spec.ordinals.start, ("spec", "ordinals", "start"), report)
    for index, template in enumerate(workload.spec.volume_claim_templates):
        at = ("spec", "volumeClaimTemplates", index)
        basics.check_name(template.metadata.name, (*at, "metadata", "name"), report)
        basics.check_length(template.metadata.name, (*at, "metadata", "name"), report, 63)
        basics.check_labels(template.metadata.labels, (*at, "metadata", "labels"), report)
        pods.check_claim_spec(template.spec, (*at, "spec"), report)


def _check_strategy(workload: Deployment | StatefulSet | DaemonSet, report: Report) -> None:
    if isinstance(workload, Deployment):
        at, limits = ("spec", "strategy", "rollingUpdate"), workload.spec.strategy.rolling_update
    else:
        at, limits = ("spec", "updateStrategy", "rollingUpdate"), workload.spec.update_strategy.rolling_update
    basics.check_range(limits.partition, (*at, "partition"), report)
    for field, value in (("maxSurge", limits.max_surge), ("maxUnavailable", limits.max_unavailable)):
        _check_number_or_percentage(value, (*at, field), report, up_to_100=False)
    if limits.max_surge in (0, "0%") and limits.max_unavailable in (0, "0%"):
        report.refuse_manifest((*at, "maxUnavailable"), "may not be 0 when maxSurge is 0")
