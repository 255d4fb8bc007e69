"""A cluster's links: those that are given, or else those that its hierarchy implies."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from scheduler_core.network import hierarchy
from scheduler_core.network.app_groups import cost_entries
from scheduler_core.network.elements import Link, LinkSpeed, NetworkAssumptions, Tier, Vertex
from scheduler_core.network.hierarchy import Address, HyperNodes
from scheduler_core.objects.app_groups import CostTopology
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.links import LinkEnd, TopologyLink, bits_per_second
from scheduler_core.objects.node import REGION, ZONE
from scheduler_core.objects.quantity import nanoseconds
from scheduler_core.objects.topologies import HyperNode, KueueTopology
from scheduler_core.state.arrays import Ints
from scheduler_core.state.nodes import NodeTable

SOURCE_KINDS = (TopologyLink, HyperNode, KueueTopology, CostTopology)
"""With the nodes, all that a graph is made from."""

_ROOT = Vertex("switch", "core")
_SIZES = {REGION: "region", ZONE: "zone"}


@dataclass
class Wiring:
    """A cluster's links, and where they came from."""

    source: Literal["links", "hypernodes", "kueue", "labels"]
    links: list[Link] = field(default_factory=list)
    members: dict[Vertex, Ints] = field(default_factory=dict)
    """For given links, the rows of each domain that they name."""
    dangling: list[str] = field(default_factory=list)
    """Given links that are left out, because the node or domain at one end is gone."""
    tiers: list[Tier] = field(default_factory=list)
    """For derived links, the hierarchy that they follow."""


def wire(table: NodeTable, catalog: Catalog, assumptions: NetworkAssumptions) -> Wiring:
    if catalog.count(TopologyLink):
        return _given(table, catalog.all(TopologyLink))
    return _LinkDeriver(table, catalog, assumptions).wiring


def _given(table: NodeTable, links: list[TopologyLink]) -> Wiring:
    wiring = Wiring("links")
    for link in links:
        spec = link.spec
        if not all(_exists(table, end) for end in spec.ends):
            wiring.dangling.append(link.name)
            continue
        one, other = map(Vertex.of, spec.ends)
        wiring.links.append(
            Link(link.name, (one, other), nanoseconds(spec.latency), bits_per_second(spec.bandwidth))
        )
        for end in spec.ends:
            if end.label and (vertex := Vertex.of(end)) not in wiring.members:
                domains = table.domains(end.label)
                wiring.members[vertex] = np.flatnonzero(domains.of_node == domains.number_of[end.value])
    return wiring


def _exists(table: NodeTable, end: LinkEnd) -> bool:
    if end.label:
        return end.value in table.domains(end.label).number_of
    return bool(end.switch) or end.node in table.row_of


class _LinkDeriver:
    """Derives links from labels or HyperNodes: each node and domain is linked to the domain around it."""

    def __init__(self, table: NodeTable, catalog: Catalog, assumptions: NetworkAssumptions) -> None:
        self._table, self._assumptions = table, assumptions
        nodes = [info.node for info in table.infos]
        hyper = HyperNodes(table, () if assumptions.levels else catalog.all(HyperNode))
        if tiers := hyper.tiers():
            self.wiring = Wiring("hypernodes", tiers=tiers)
            self._addresses = [hierarchy.geography(node) for node in nodes]
        else:
            kueue = () if assumptions.levels else hierarchy.kueue_levels(table, catalog)
            self._addresses = [hierarchy.address(node, assumptions.levels or kueue) for node in nodes]
            self.wiring = Wiring(
                "kueue" if kueue else "labels", tiers=hierarchy.address_tiers(self._addresses)
            )
        names = hierarchy.domain_names(self._addresses)
        self._domains = {each: Vertex("domain", name) for each, name in names.items()}
        tops = [each for each in names if len(each) == 1]
        rootless = len(tops) == 1 and all(self._addresses)
        self._root = _ROOT if _ROOT.name not in hyper.objects else Vertex("switch", "(core)")
        self.wiring.links = [
            *self._node_links(hyper),
            *self._hyper_links(hyper),
            *self._domain_links(rootless),
            *self._costed_links(catalog),
        ]

    def _at(self, address: Address) -> Vertex:
        return self._domains.get(address, self._root)

    def _node_links(self, hyper: HyperNodes) -> Iterator[Link]:
        figures = self._assumptions.uplink("node")
        parents: dict[int, list[Vertex]] = {}
        for name, rows in hyper.own_rows.items():
            for row in rows:
                parents.setdefault(row, []).append(Vertex("switch", name))
        for row, name in enumerate(self._table.names):
            for parent in parents.get(row) or [self._at(self._addresses[row])]:
                yield _uplink(Vertex("node", name), parent, figures)

    def _hyper_links(self, hyper: HyperNodes) -> Iterator[Link]:
        parents: dict[str, list[Vertex]] = {}
        for name, children in hyper.children.items():
            for child in children:
                parents.setdefault(child, []).append(Vertex("switch", name))
        for name, each in hyper.objects.items():
            if rows := hyper.rows[name]:
                size = "block" if hyper.children[name] else "rack"
                figures = self._assumptions.uplink(size, hierarchy.tier_name(each))
                shared = _common_start({self._addresses[row] for row in rows})
                for parent in parents.get(name) or [self._at(shared)]:
                    yield _uplink(Vertex("switch", name), parent, figures)

    def _domain_links(self, rootless: bool) -> Iterator[Link]:
        parents = {each[:-1] for each in self._domains}
        for each, vertex in self._domains.items():
            if len(each) > 1 or not rootless:
                key = each[-1][0]
                size = _SIZES.get(key) or ("block" if each in parents else "rack")
                yield _uplink(vertex, self._at(each[:-1]), self._assumptions.uplink(size, key))

    def _costed_links(self, catalog: Catalog) -> Iterator[Link]:
        """A NetworkTopology's bandwidthCapacity joins two zones or regions directly."""
        by_label = {each[-1]: vertex for each, vertex in self._domains.items()}
        capacities: dict[tuple[str, str, str], int] = {}
        for (key, *values), cost in cost_entries(catalog, self._assumptions).items():
            one, other = sorted(values)
            known = key in _SIZES and (key, one) in by_label and (key, other) in by_label
            if known and one != other and cost.bandwidth_capacity:
                capacity = bits_per_second(cost.bandwidth_capacity)
                capacities[key, one, other] = min(capacity, capacities.get((key, one, other), capacity))
        for (key, one, other), capacity in sorted(capacities.items()):
            # Shorter than the way through their parent, so that it is taken, and than any two such links.
            latency = self._assumptions.uplink(_SIZES[key], key).latency_ns * 3 // 2
            ends = by_label[key, one], by_label[key, other]
            yield Link(f"{_SIZES[key]}={one}~{other}", ends, latency, capacity, True)


def _common_start(addresses: set[Address]) -> Address:
    first, last = min(addresses), max(addresses)
    return next(first[:end] for end in range(len(first), -1, -1) if first[:end] == last[:end])


def _uplink(child: Vertex, parent: Vertex, figures: LinkSpeed) -> Link:
    return Link(f"{_short(child)}~{_short(parent)}", (child, parent), *figures, assumed=True)


def _short(vertex: Vertex) -> str:
    if vertex.kind == "domain":
        label, _, value = vertex.name.partition("=")
        return f"{label.rpartition('/')[2]}={value}"
    return vertex.name if vertex.kind == "node" else f"switch={vertex.name}"
