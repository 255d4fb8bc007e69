"""The topology domains in which to try a gang whose pods want to be together, best first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.filtering import evaluate_filter, run_pre_filters
from scheduler_core.framework.plugin import PluginError, Reads
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.network import Network, Tier
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_claims import is_owner
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.membership import TopologyRequest
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.topologies import HyperNode, KueueTopology
from scheduler_core.plugins.batch.trial import equivalence_key
from scheduler_core.plugins.dynamic_resources import DynamicResources
from scheduler_core.plugins.dynamic_resources.extended import backed_by_devices, from_devices
from scheduler_core.plugins.dynamic_resources.plan import DevicePlan
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Mask
from scheduler_core.state.pod_info import PODS
from scheduler_core.state.view import NodeView

_PLENTY = 2**31

TopologyLevel = dict[str, Ints]
"""One level of the network, such as racks: the rows of each of its domains, by name."""


class UnknownLevelError(Exception):
    """A gang asks for a topology level that the cluster does not have."""


def levels_for(state: ClusterState, wish: TopologyRequest) -> list[TopologyLevel]:
    """The levels to search, tightest first. For a required topology they end at the widest one allowed."""
    tiers = _tiers_naming(state, wish.level) if isinstance(wish.level, str) else _numbered_tiers(state)
    if wish.required and isinstance(wish.level, str):
        names = [tier.name for tier in tiers]
        tiers = tiers[: names.index(wish.level) + 1] if wish.level in names else []
    elif wish.required and wish.level is not None:
        tiers = [tier for tier in tiers if tier.level <= int(wish.level)]
    if wish.required and not tiers:
        level = f" at level {wish.level}" if wish.level is not None else ""
        raise UnknownLevelError(f"must be in one topology domain, and the cluster has none{level}")
    return [dict(tier.domains) for tier in tiers]


def knows_level(state: ClusterState, name: str) -> bool:
    return any(tier.name == name and tier.domains for tier in _tiers_naming(state, name))


def _numbered_tiers(state: ClusterState) -> list[Tier]:
    network = Network(state)
    return network.hyper_node_tiers() if state.catalog.count(HyperNode) else network.tiers()


def _tiers_naming(state: ClusterState, name: str) -> list[Tier]:
    """A Kueue Topology's, or else the network's, or else those of the labels on the nodes."""
    network = Network(state)
    for topology in state.catalog.all(KueueTopology):
        if any(level.node_label == name for level in topology.spec.levels):
            return network.kueue_tiers(topology.name)
    for tiers in (_numbered_tiers(state), network.tiers(), network.label_tiers()):
        if any(tier.name == name for tier in tiers):
            return tiers
    return network.label_tiers([name])


class NodeDomain(NamedTuple):
    """Nodes in which a gang is tried, such as a rack."""

    name: str
    nodes: Mask


class GangCapacity:
    """An upper bound, per node, on how many pods of each of a gang's shapes it could take.

    It is exact for identical pods that ask only for resources, numbers of devices and kinds of node.
    """

    def __init__(self, state: ClusterState, scheduler: Scheduler, pods: Sequence[Pod], emptied: bool) -> None:
        alike = grouped((equivalence_key(state.catalog, pod.nominated_to("")), pod) for pod in pods)
        self._copies = np.array([_copies(state, scheduler, each[0], emptied) for each in alike.values()])
        self._counts = np.array([len(each) for each in alike.values()])

    def in_nodes(self, rows: Ints) -> float:
        """How many pods these nodes could take, with shapes in the same proportions as in the gang."""
        return float((self._copies[:, rows].sum(axis=1) * (self._counts.sum() / self._counts)).min())

    def could_hold(self, rows: Ints, count: int) -> bool:
        return bool(np.minimum(self._copies[:, rows].sum(axis=1), self._counts).sum() >= count)


def _copies(state: ClusterState, scheduler: Scheduler, pod: Pod, emptied: bool) -> Column:
    """How many copies of the pod each node could take. With `emptied`, its pods are taken to be evicted."""
    cycle = Cycle(state, pod, scheduler.profile_named(pod.spec.scheduler_name), scheduler.seed)
    nodes = NodeView(state)
    copies = np.full(len(nodes), _PLENTY)
    try:
        copies *= run_pre_filters(cycle).passed()
        # Only what reads no other node's pods is sure to stay true as the members arrive.
        for plugin in cycle.filters:
            lasting = plugin.reads is Reads.NODES or (plugin.reads is not Reads.CLUSTER and not emptied)
            if lasting and (codes := evaluate_filter(cycle, plugin, nodes)) is not None:
                copies *= codes == 0
    except PluginError:
        return copies
    fit = cycle.profile.plugins.get(NodeResourcesFit.name)
    wanted = fit.wanted(cycle.info.shape) if isinstance(fit, NodeResourcesFit) else [(PODS, 1)]
    backed, release = backed_by_devices(state.catalog, pod), release_of(state.catalog)
    for resource, amount in wanted:
        free = nodes.allocatable(resource) - (0 if emptied else nodes.requested(resource))
        most = free.clip(0) // amount
        if resource in backed:
            most = np.where(from_devices(state.nodes, resource, release), _PLENTY, most)
        copies = np.minimum(copies, most)
    if plan := cycle.notes.get(DynamicResources.name):
        for claim in plan.claims:
            if (outside := plan.out_of_reach(claim)) is not None and claim.status.reserved_for:
                copies *= ~outside
        for row in np.flatnonzero(copies).tolist():
            copies[row] = min(copies[row], _copies_by_devices(plan, pod, row, emptied))
    return copies.clip(max=1) if _one_per_node(cycle) else copies


def _copies_by_devices(plan: DevicePlan, pod: Pod, row: int, emptied: bool) -> int:
    """It leaves out constraints, counters and fallbacks, which only the trial can judge."""
    node, wanted, most = plan.devices.nodes[row], plan.wanted_at(row), _PLENTY
    needed: Counter[int] = Counter()
    for each, *fallbacks in wanted.requests:
        eligible = each.eligibility(node)
        free = eligible.selected & ~eligible.tainted & ~(0 if emptied else plan.devices.usage[row].taken)
        if fallbacks or each.spec.admin_access or free & node.shareable:
            continue
        if not is_owner(pod, wanted.claims[each.claim]):
            continue  # The pods share it, so it is allocated only once.
        if each.takes_all:
            most = min(most, int(free > 0))
        else:
            needed[free] += each.spec.count
    return min([most, *(free.bit_count() // count for free, count in needed.items() if count)])


def _one_per_node(cycle: Cycle) -> bool:
    info, table = cycle.info, cycle.table
    labels = cycle.state.namespace_labels(info.identity.namespace)
    return bool(info.shape.host_ports) or any(
        term.role == "forbidden"
        and table.domains(term.topology_key).everywhere
        and term.matches(info.identity, labels)
        for term in info.shape.terms
    )


@dataclass
class DomainSearch:
    """Lists the domains to try for a gang."""

    levels: Sequence[TopologyLevel]
    """From tightest to widest."""
    room: GangCapacity
    taken: set[int]
    """The rows of the gang's placed pods."""
    node_count: int

    def whole_domains(self, count: int) -> Iterator[tuple[int, NodeDomain]]:
        """Single domains that might hold `count` pods, with their level: lowest tier first, then tightest."""
        for depth, level in enumerate(self.levels):
            able = [
                (self.room.in_nodes(rows), name)
                for name, rows in level.items()
                if self.room.could_hold(rows, count) and self._holds_the_placed(rows)
            ]
            for _, name in sorted(able):
                rows = level[name]
                if len(packed := self._packed(rows, depth, count)) < len(rows):
                    yield depth, NodeDomain(name, self._mask(packed))
                yield depth, NodeDomain(name, self._mask(rows))

    def fewest_domains(self, count: int) -> Iterator[NodeDomain]:
        """For a gang that no single domain holds. The last is the whole cluster."""
        everything = np.arange(self.node_count)
        if self.levels:
            widest = self.levels[-1]
            roomiest = sorted(widest.values(), key=lambda rows: -self.room.in_nodes(rows))
            yield NodeDomain("", self._mask(self._packed(everything, len(self.levels), count)))
            # The bound can overestimate a domain, so more are added until a trial succeeds.
            for number in range(2, len(roomiest) + 1):
                if self.room.could_hold(rows := np.concatenate(roomiest[:number]), count):
                    yield NodeDomain("", self._mask(rows))
        yield NodeDomain("", self._mask(everything))

    def roomiest(self) -> NodeDomain | None:
        level = self.levels[-1]
        open_ = [name for name, rows in level.items() if self._holds_the_placed(rows)]
        name = max(open_, key=lambda each: self.room.in_nodes(level[each]), default=None)
        return None if name is None else NodeDomain(name, self._mask(level[name]))

    def _packed(self, rows: Ints, depth: int, count: float) -> Ints:
        """The fewest domains below `depth` that hold the pods: the roomiest first, then the best fit."""
        if not depth:
            return rows
        inside = self._mask(rows)
        parts = [each[inside[each]] for each in self.levels[depth - 1].values() if inside[each].any()]
        parts.sort(key=lambda each: (self.taken.isdisjoint(each.tolist()), -self.room.in_nodes(each)))
        rooms, chosen = [self.room.in_nodes(each) for each in parts], list[Ints]()
        for index, part in enumerate(parts):
            if rooms[index] >= count:
                in_use = not self.taken.isdisjoint(part.tolist())
                tightest = max(each for each in range(index, len(parts)) if rooms[each] >= count)
                last = index if in_use else tightest
                return np.concatenate([*chosen, self._packed(parts[last], depth - 1, count)])
            chosen.append(part)
            count -= rooms[index]
        return rows

    def _holds_the_placed(self, rows: Ints) -> bool:
        return not self.taken or self.taken.issubset(rows.tolist())

    def _mask(self, rows: Ints) -> Mask:
        mask = np.zeros(self.node_count, np.bool_)
        mask[rows] = True
        return mask
