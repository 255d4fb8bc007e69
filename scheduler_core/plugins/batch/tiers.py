"""The levels of the network that a gang's wish to be together refers to."""

from typing import NamedTuple

from scheduler_core.network import Network, Tier
from scheduler_core.network.hierarchy import HyperNodes
from scheduler_core.objects.gangs import TopologyRequest
from scheduler_core.objects.topologies import HyperNode, KueueTopology
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints


class TopologyLevel(NamedTuple):
    """One level of the network, such as racks, with its domains."""

    name: str
    domains: dict[str, Ints]
    """Each domain's rows."""


class UnknownLevelError(Exception):
    """A gang asks for a topology level that the cluster does not have."""


def levels_for(state: ClusterState, wish: TopologyRequest) -> list[TopologyLevel]:
    """Tightest first. For a required wish they end at the widest that it allows."""
    tiers = _tiers_naming(state, wish.level) if isinstance(wish.level, str) else _numbered_tiers(state)
    if wish.required and isinstance(wish.level, str):
        names = [tier.name for tier in tiers]
        tiers = tiers[: names.index(wish.level) + 1] if wish.level in names else []
    elif wish.required and wish.level is not None:
        tiers = [tier for tier in tiers if tier.level <= int(wish.level)]
    if wish.required and not tiers:
        level = f" at level {wish.level}" if wish.level is not None else ""
        raise UnknownLevelError(f"must be in one topology domain, and the cluster has none{level}")
    return [TopologyLevel(tier.name, dict(tier.domains)) for tier in tiers]


def knows_level(state: ClusterState, name: str) -> bool:
    return any(tier.name == name and tier.domains for tier in _tiers_naming(state, name))


def _numbered_tiers(state: ClusterState) -> list[Tier]:
    catalog, table = state.catalog, state.nodes
    if not catalog.count(HyperNode):
        return Network(state).tiers()
    key = ("hypernode tiers", *catalog.version(HyperNode))
    return table.memo.get(key, lambda: HyperNodes(table, catalog.all(HyperNode)).tiers())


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
