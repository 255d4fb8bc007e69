"""What a cluster looks like once one configuration has placed the pods."""

from collections import Counter, defaultdict

import numpy as np

from scheduler_core.objects.node import ZONE
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import Answer
from scheduler_core.planning.owners import Owners
from scheduler_core.planning.question import Result
from scheduler_core.planning.scenarios.upheaval import follows_node
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PODS, PodInfo
from scheduler_core.state.view import NodeView

_SIZES_WEIGHED = 256
_DIGITS = 4


class ResourceMeasures(Result):
    resource: str
    utilization: float
    """Requested over allocatable, on the nodes in use."""
    imbalance: float
    """The standard deviation of that share over all open nodes that have the resource."""
    fragmentation: float
    """The share of what is free that lies on nodes too full for a pod like these."""


class NodeLoad(Result):
    node: str
    zone: str | None
    pods: int
    requested: dict[str, float]
    """By resource, the share of its allocatable."""


class Measures(Result):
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
    nodes: list[NodeLoad]


def measure(name: str, state: ClusterState, answer: Answer, baseline: Answer) -> Measures:
    table, placements = state.nodes, answer.placements
    asked = [each.subject for each in placements if each.subject and not follows_node(each.subject)]
    node_pods = [[each.pod for each in state.node_pods(node).pods] for node in table.names]
    used = np.array([not all(map(follows_node, pods)) for pods in node_pods], np.bool_)
    sizes = Counter(tuple(sorted(PodInfo(pod).shape.requests.items())) for pod in asked)
    resources = list(
        dict.fromkeys(["cpu", "memory", *(key for size in sizes for key, amount in size if amount)])
    )
    nodes = NodeView(state)
    shares = {each: nodes.requested(each) / np.maximum(nodes.allocatable(each), 1) for each in resources}
    first_choice = {each.pod: each.node for each in baseline.placements}
    placed = [each for each in placements if each.node]
    zone_skew, most_on_a_node = _skews(state, asked, node_pods)
    return Measures(
        name,
        placed=len(placed),
        unplaced=len(placements) - len(placed),
        preemptions=sum(each.outcome == "preempts" for each in placements),
        victims=sum(len(each.victims) for each in placements),
        elsewhere=sum(first_choice.get(each.pod) not in (None, each.node) for each in placed),
        nodes_used=int(used.sum()),
        zone_skew=zone_skew,
        most_on_a_node=most_on_a_node,
        resources=[_of_resource(nodes, each, used, sizes) for each in resources],
        nodes=[
            NodeLoad(
                node.name,
                node.metadata.labels.get(ZONE),
                len(node_pods[row]),
                {each: round(float(shares[each][row]), _DIGITS) for each in resources},
            )
            for row, node in enumerate(nodes.nodes())
        ],
    )


def _of_resource(
    nodes: NodeView, resource: str, used: Mask, sizes: Counter[tuple[tuple[str, int], ...]]
) -> ResourceMeasures:
    allocatable, requested = (
        nodes.allocatable(resource).astype(float),
        nodes.requested(resource).astype(float),
    )
    open_ = np.array([not node.spec.unschedulable for node in nodes.nodes()], np.bool_) & (allocatable > 0)
    free = np.maximum(allocatable - requested, 0) * open_
    wanting = Counter({size: count for size, count in sizes.items() if dict(size).get(resource)})
    weighed = wanting.most_common(_SIZES_WEIGHED)
    unusable = sum(count * free[~_has_room(nodes, size)].sum() for size, count in weighed)
    return ResourceMeasures(
        resource,
        utilization=_share(requested[used].sum(), allocatable[used].sum()),
        imbalance=round(float((requested[open_] / allocatable[open_]).std()), _DIGITS) if open_.any() else 0,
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
    """Over the workloads asked about, their earlier pods included, and the zones that their pods may use."""
    owners, table = Owners(state.catalog), state.nodes
    samples = {owner: pod for pod in asked if (owner := owners.of(pod))}
    rows: defaultdict[str, list[int]] = defaultdict(list)
    for row, pods in enumerate(node_pods):
        for owner in map(owners.of, pods):
            if owner in samples:
                rows[owner].append(row)
    zones, zone_skew, most_on_a_node = table.domains(ZONE), 0, 0
    for owner, own_rows in rows.items():
        per_node = np.bincount(own_rows, minlength=table.size)
        eligible = zones.totals(table.allowed_for(PodInfo(samples[owner]).shape) & zones.present) > 0
        per_zone = zones.totals(per_node)[eligible]
        zone_skew = max(zone_skew, int(np.ptp(per_zone)) if per_zone.size else 0)
        most_on_a_node = max(most_on_a_node, int(per_node.max()))
    return zone_skew, most_on_a_node
