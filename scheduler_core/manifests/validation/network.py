"""Links, network rules, and other schedulers' descriptions of a network."""

from collections.abc import Mapping

from scheduler_core.manifests.source import Path, Report
from scheduler_core.manifests.validation import basics
from scheduler_core.objects.app_groups import SORTING_ALGORITHMS, AppGroup, CostTopology
from scheduler_core.objects.links import LinkSpec, TopologyLink, bits_per_second
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.network_annotations import NETWORK_AFFINITY, network_rules
from scheduler_core.objects.node import HOSTNAME
from scheduler_core.objects.quantity import nanoseconds
from scheduler_core.objects.topologies import HyperNode, HyperNodeMember, KueueTopology, name_matcher

_MAX_LEVELS = 16
_MAX_LATENCY_NS = 60 * 10**9


def check_network_object(obj: KubeObject, report: Report) -> None:
    match obj:
        case TopologyLink():
            _check_ends(obj.spec, report)
            _check_figures(obj.spec, report)
        case KueueTopology():
            _check_levels([each.node_label for each in obj.spec.levels], report)
        case HyperNode():
            basics.check_range(obj.spec.tier, ("spec", "tier"), report)
            basics.check_length(obj.spec.tier_name, ("spec", "tierName"), report)
            for index, member in enumerate(obj.spec.members):
                _check_member(member, ("spec", "members", index, "selector"), report)
        case AppGroup():
            _check_app_group(obj, report)
        case CostTopology():
            _check_costs(obj, report)


def check_network_rules(annotations: Mapping[str, str], path: Path, report: Report) -> None:
    """Checks the network-affinity annotation. In a dump, a bad one is only a warning."""
    if NETWORK_AFFINITY not in annotations:
        return
    at = (*path, "metadata", "annotations", NETWORK_AFFINITY)
    try:
        rules = network_rules(annotations[NETWORK_AFFINITY])
    except ValueError as error:
        if report.stored:
            report.warn(at, f"{error}; a pending pod with it is not placed, a placed one has no rules")
        else:
            report.refuse(at, str(error))
        return
    for index, rule in enumerate(() if report.stored else rules):
        basics.check_selector(rule.label_selector, (*at, index, "labelSelector"), report)
        for namespace in rule.namespaces:
            basics.check_name(namespace, (*at, index, "namespaces"), report)


def _check_ends(spec: LinkSpec, report: Report) -> None:
    if len(spec.ends) != 2:
        report.refuse(("spec", "ends"), f"a link has two ends, not {len(spec.ends)}")
    elif spec.ends[0] == spec.ends[1]:
        report.refuse(("spec", "ends"), "the two ends are the same")
    for index, end in enumerate(spec.ends):
        at = ("spec", "ends", index)
        if sum(map(bool, (end.node, end.switch, end.label))) != 1 or bool(end.label) != bool(end.value):
            report.refuse(at, "must be exactly one of: a node, a switch, or a label with its value")
        elif end.label:
            basics.check_label_key(end.label, (*at, "label"), report)
            basics.check_label_value(end.value, (*at, "value"), report)
        elif end.node:
            basics.check_name(end.node, (*at, "node"), report)
        elif len(end.switch) > basics.MAX_NAME or not end.switch.isprintable():
            report.refuse((*at, "switch"), f"must be at most {basics.MAX_NAME} printable characters")


def _check_figures(spec: LinkSpec, report: Report) -> None:
    if not spec.latency:
        report.refuse(("spec", "latency"), "is required; write it like 20us")
    elif basics.check_figure(nanoseconds, spec.latency, ("spec", "latency"), report) >= _MAX_LATENCY_NS:
        report.refuse(("spec", "latency"), "must be under a minute; `m` is minutes, and `ms` milliseconds")
    if not spec.bandwidth:
        report.refuse(("spec", "bandwidth"), "is required; write it like 25G")
    else:
        basics.check_figure(bits_per_second, spec.bandwidth, ("spec", "bandwidth"), report)


def _check_levels(labels: list[str], report: Report) -> None:
    if not 1 <= len(labels) <= _MAX_LEVELS:
        report.refuse(("spec", "levels"), f"must list from 1 to {_MAX_LEVELS} levels")
    for index, label in enumerate(labels[:_MAX_LEVELS]):
        at = ("spec", "levels", index, "nodeLabel")
        basics.check_label_key(label, at, report)
        if label in labels[:index]:
            report.refuse(at, "repeats an earlier level")
        elif label == HOSTNAME and index < len(labels) - 1:
            report.refuse(at, f"{HOSTNAME} can only be the last level")


def _check_member(member: HyperNodeMember, path: Path, report: Report) -> None:
    selector = member.selector
    choices = (selector.exact_match, selector.regex_match, selector.label_match)
    if sum(each is not None for each in choices) != 1:
        report.refuse(path, "must have exactly one of exactMatch, regexMatch and labelMatch")
    elif selector.regex_match:
        try:
            name_matcher(selector.regex_match.pattern)
        except ValueError as error:
            report.refuse((*path, "regexMatch", "pattern"), str(error))
    elif selector.label_match is not None and member.type != "Node":
        report.refuse_manifest((*path, "labelMatch"), "selects only members of type Node")
    basics.check_selector(selector.label_match, (*path, "labelMatch"), report)


def _check_app_group(group: AppGroup, report: Report) -> None:
    if group.spec.topology_sorting_algorithm not in SORTING_ALGORITHMS:
        message = f"is not one of {', '.join(SORTING_ALGORITHMS)}, so the first is used"
        report.warn(("spec", "topologySortingAlgorithm"), message)
    for index, member in enumerate(group.spec.workloads):
        at: Path = ("spec", "workloads", index)
        named = [(at, member.workload)]
        for number, dependency in enumerate(member.dependencies):
            place = (*at, "dependencies", number)
            named.append((place, dependency.workload))
            basics.check_range(dependency.max_network_cost, (*place, "maxNetworkCost"), report)
            basics.check_figure(
                bits_per_second, dependency.min_bandwidth or None, (*place, "minBandwidth"), report
            )
        for place, workload in named:
            if not workload.label:
                report.refuse((*place, "workload", "selector"), "is required")
            basics.check_label_value(workload.label, (*place, "workload", "selector"), report)


def _check_costs(topology: CostTopology, report: Report) -> None:
    for index, weights in enumerate(topology.spec.weights):
        if not weights.entries():
            report.warn(
                ("spec", "weights", index), "has no costs under topologyList, originList and costList"
            )
        for (_, origin, destination), cost in weights.entries().items():
            at = ("spec", "weights", index, f"{origin} to {destination}")
            basics.check_range(cost.network_cost, (*at, "networkCost"), report)
            if cost.bandwidth_capacity:
                basics.check_figure(
                    bits_per_second, cost.bandwidth_capacity, (*at, "bandwidthCapacity"), report
                )
