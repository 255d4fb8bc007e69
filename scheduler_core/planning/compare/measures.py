"""The figures by which placements are compared."""

from collections import Counter
from itertools import chain

import numpy as np

from scheduler_core.controllers.evictions import follows_node
from scheduler_core.inspection.load import free_room, loads, requested_share, uncordoned
from scheduler_core.inspection.spread import distribution, pods_per_node
from scheduler_core.inspection.workloads import WorkloadIndex
from scheduler_core.objects.cluster_version import (
    release_of,
)
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.node import ZONE
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.question import (
    Result,
    distinct,
)
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PODS, PodInfo
from scheduler_core.state.view import NodeView

_SIZES_WEIGHED = 256
_DIGITS = 4


class ResourceMeasures(Result):
    """How well one resource is used under one configuration."""

    resource: str
    utilization: float
    """Requested over allocatable, on the nodes in use."""
    imbalance: float
    """The standard deviation of that share over all open nodes that have the resource."""
    fragmentation: float
    """The share of what is free that lies on nodes too full for a pod like these."""


class NodeShares(Result):
    """How full one node is under one configuration."""

    node: str
    zone: str | None
    pods: int
    requested: dict[str, float]
    """By resource, the share of its allocatable."""


class ConfigMeasures(Result):
    """What the cluster looks like once one configuration has placed the pods."""

    name: str
    placed: int
    unplaced: int
    preemptions: int
    victims: int
    elsewhere: int
    """Pods that it puts on another node than the first configuration does."""
    nodes_used: int
    """Those with a pod that is not a daemon's."""
    zone_skew: int
    """Of the workload where it is greatest: its pods in the fullest zone, less those in the emptiest."""
    most_on_a_node: int
    """The most replicas of one workload that share a node."""
    resources: list[ResourceMeasures]
    nodes: list[NodeShares]
    kubernetes_version: str = "1.34"


def measure(name: str, state: ClusterState, answer: WhatIfResult) -> ConfigMeasures:
    """All but `elsewhere`, which needs the first configuration's answer."""
    table, placements = state.nodes, answer.placements
    asked = [each.subject for each in placements if each.subject and not follows_node(each.subject)]
    node_pods = [[each.pod for each in state.node_pods(node).pods] for node in table.names]
    used = np.array([not all(map(follows_node, pods)) for pods in node_pods], np.bool_)
    sizes = Counter(tuple(sorted(PodInfo(pod).shape.requests.items())) for pod in asked)
    resources = distinct(["cpu", "memory"], (key for size in sizes for key, amount in size if amount))
    nodes = NodeView(state)
    shares = {each: requested_share(state, each) for each in resources}
    placed = [each for each in placements if each.node]
    zone_skew, most_on_a_node = _skews(state, asked, node_pods)
    return ConfigMeasures(
        name,
        placed=len(placed),
        unplaced=len(placements) - len(placed),
        preemptions=sum(each.outcome == "preempts" for each in placements),
        victims=sum(len(each.victims) for each in placements),
        elsewhere=0,
        kubernetes_version=str(release_of(state.catalog)),
        nodes_used=int(used.sum()),
        zone_skew=zone_skew,
        most_on_a_node=most_on_a_node,
        resources=[_of_resource(nodes, each, used, sizes) for each in resources],
        nodes=[
            NodeShares(
                node.name,
                node.zone or None,
                len(node_pods[row]),
                {each: round(float(shares[each][row]), _DIGITS) for each in resources},
            )
            for row, node in enumerate(nodes.nodes())
        ],
    )


def _of_resource(
    nodes: NodeView, resource: str, used: Mask, sizes: Counter[tuple[tuple[str, int], ...]]
) -> ResourceMeasures:
    state = nodes.state
    (in_use,) = loads(state, [resource], np.flatnonzero(used))
    allocatable, is_open = nodes.allocatable(resource), uncordoned(state.nodes)
    shares = requested_share(state, resource)[is_open & (allocatable > 0)]
    free = free_room(allocatable, nodes.requested(resource), is_open).astype(float)
    wanting = Counter({size: count for size, count in sizes.items() if dict(size).get(resource)})
    weighed = wanting.most_common(_SIZES_WEIGHED)
    unusable = sum(count * free[~_has_room(nodes, size)].sum() for size, count in weighed)
    return ResourceMeasures(
        resource,
        utilization=_share(in_use.requested, in_use.allocatable),
        imbalance=round(float(shares.std()), _DIGITS) if shares.size else 0,
        fragmentation=_share(unusable, free.sum() * sum(count for _, count in weighed)),
    )


def _has_room(nodes: NodeView, size: tuple[tuple[str, int], ...]) -> Mask:
    room = np.ones(len(nodes), np.bool_)
    for resource, amount in (*size, (PODS, 1)):
        if amount:
            room &= nodes.allocatable(resource) - nodes.requested(resource) >= amount
    return room


def _share(part: float, whole: float) -> float:
    return round(float(part / whole), _DIGITS) if whole else 0


def _skews(state: ClusterState, asked: list[Pod], node_pods: list[list[Pod]]) -> tuple[int, int]:
    """The largest zone skew, and the most replicas on one node, of the workloads asked about."""
    workload_of = WorkloadIndex(state.catalog).name_of
    samples = {workload: pod for pod in asked if (workload := workload_of(pod))}
    everyone = chain.from_iterable(node_pods)
    placed = grouped((workload, pod) for pod in everyone if (workload := workload_of(pod)) in samples)
    zone_skew, most_on_a_node = 0, 0
    for workload, pods in placed.items():
        per_node = pods_per_node(state, pods)
        zone_skew = max(zone_skew, distribution(state, PodInfo(samples[workload]), per_node, ZONE).skew)
        most_on_a_node = max(most_on_a_node, int(per_node.max()))
    return zone_skew, most_on_a_node
