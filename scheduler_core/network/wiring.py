"""A cluster's links: those that are given, or else those implied by its labels or HyperNodes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np

from scheduler_core.network.app_groups import cost_entries
from scheduler_core.network.elements import Link, LinkSpeed, NetworkAssumptions, NetworkDomain, Tier, Vertex
from scheduler_core.objects.app_groups import CostTopology
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.links import LinkEnd, TopologyLink, bits_per_second
from scheduler_core.objects.node import BETA_REGION, BETA_ZONE, HOSTNAME, REGION, ZONE, Node
from scheduler_core.objects.quantity import nanoseconds
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.topologies import HyperNode, KueueTopology, MemberSelector, name_matcher
from scheduler_core.state.arrays import Ints
from scheduler_core.state.nodes import NodeTable

Address = tuple[tuple[str, str], ...]
"""Labels with their values, widest first. A domain is its whole address: rack-1 may be in two zones."""

_TOPOGRAPH = re.compile(r"fabric\.topograph\.run/tier-(\d{1,3})")
_FABRICS = (
    [f"network.topology.nvidia.com/{tier}" for tier in ("core", "spine", "leaf")],
    [f"topology.k8s.aws/network-node-layer-{layer}" for layer in range(1, 5)],
    [f"cloud.google.com/gce-topology-{tier}" for tier in ("block", "subblock", "host")],
    [f"oci.oraclecloud.com/host.{tier}_id" for tier in ("network_block", "rack")],
)
SOURCE_KINDS = (TopologyLink, HyperNode, KueueTopology, CostTopology)
"""With the nodes, all that a graph is made from."""

_ROOT = Vertex("switch", "core")
_SIZES = {REGION: "region", ZONE: "zone"}


def geography(node: Node) -> Address:
    labels = node.metadata.labels
    found = (
        (key, labels.get(key) or labels.get(old)) for key, old in ((REGION, BETA_REGION), (ZONE, BETA_ZONE))
    )
    return tuple((key, value) for key, value in found if value)


def address(node: Node, levels: Sequence[str] = ()) -> Address:
    """The node's domains by the given labels, or else by known ones, under its region and zone."""
    labels = node.metadata.labels
    keys = [key for key in levels if key != HOSTNAME] if levels else _fabric_labels(tuple(labels))
    own = tuple((key, labels[key]) for key in keys if labels.get(key))
    if REGION in keys:
        return own
    return tuple(each for each in geography(node) if each[0] not in keys) + own


@lru_cache(maxsize=1024)
def _fabric_labels(keys: tuple[str, ...]) -> list[str]:
    numbered = sorted((-int(match[1]), key) for key in keys if (match := _TOPOGRAPH.fullmatch(key)))
    racks = sorted(key for key in keys if key.rpartition("/")[2] == "rack")
    for fabric in ([key for _, key in numbered], *_FABRICS, racks[:1]):
        if present := [key for key in fabric if key in keys]:
            return present
    return []


def kueue_levels(table: NodeTable, catalog: Catalog) -> tuple[str, ...]:
    """The levels of the Kueue Topology that describes the most nodes, if one describes any."""
    best: tuple[int, tuple[str, ...]] = 0, ()
    for topology in catalog.all(KueueTopology):
        levels = tuple(each.node_label for each in topology.spec.levels if each.node_label != HOSTNAME)
        if levels:
            covered = int(np.all([table.domains(key).present for key in levels], axis=0).sum())
            best = max(best, (covered, levels), key=lambda each: each[0])
    return best[1]


def domain_names(addresses: Iterable[Address]) -> dict[Address, str]:
    """Names each domain `label=value`, adding the wider domains' values where that is ambiguous."""
    domains = dict.fromkeys(
        each[:end] for each in dict.fromkeys(addresses) for end in range(1, len(each) + 1)
    )
    uses = Counter(each[-1] for each in domains)
    names, taken = {}, Counter[str]()
    for each in sorted(domains):
        steps = each if uses[each[-1]] > 1 else each[-1:]
        name = f"{each[-1][0]}={'/'.join(value for _, value in steps)}"
        taken[name] += 1
        names[each] = name if taken[name] == 1 else f"{name}#{taken[name]}"
    return names


def address_tiers(addresses: Sequence[Address]) -> list[Tier]:
    """The tiers that the rows' addresses form, narrowest first."""
    names = domain_names(addresses)
    rows: defaultdict[Address, list[int]] = defaultdict(list)
    depth: dict[str, int] = {}
    for row, each in enumerate(addresses):
        for end, (key, _) in enumerate(each, 1):
            rows[each[:end]].append(row)
            depth[key] = max(depth.get(key, 0), end)
    keys = sorted(depth, key=lambda key: (key == REGION, -depth[key], key == ZONE, key))
    domains = grouped((each[-1][0], NetworkDomain(names[each], np.array(rows[each]))) for each in names)
    return [Tier(key, level, domains[key]) for level, key in enumerate(keys, 1)]


def kueue_address(node: Node, levels: Sequence[str]) -> Address:
    """The node's domains by exactly these labels. As in Kueue, it has none unless it has them all."""
    labels = node.metadata.labels
    return tuple((key, labels[key]) for key in levels) if all(key in labels for key in levels) else ()


class HyperNodes:
    """The tree of Volcano's HyperNodes. A member is skipped if it is missing or its tier is not lower."""

    def __init__(self, table: NodeTable, objects: Sequence[HyperNode]) -> None:
        self.objects = {each.name: each for each in sorted(objects, key=lambda each: each.spec.tier)}
        self.own_rows: dict[str, list[int]] = {}
        self.children: dict[str, list[str]] = {}
        self.rows: dict[str, set[int]] = {}
        """Its own nodes and its descendants'."""
        for name, each in self.objects.items():
            own: set[int] = set()
            below: set[str] = set()
            for member in each.spec.members:
                if member.type == "Node":
                    own.update(_selected_rows(table, member.selector))
                else:
                    below.update(_selected_names(self.rows, member.selector))
            self.own_rows[name] = sorted(own)
            self.children[name] = sorted(key for key in below if self.objects[key].spec.tier < each.spec.tier)
            self.rows[name] = own.union(*(self.rows[child] for child in self.children[name]))

    def tiers(self) -> list[Tier]:
        tiers: dict[int, Tier] = {}
        for name, each in self.objects.items():
            if self.rows[name]:
                tier = tiers.setdefault(each.spec.tier, Tier(tier_name(each), each.spec.tier, []))
                tier.domains.append(NetworkDomain(name, np.array(sorted(self.rows[name]))))
        return list(tiers.values())


def tier_name(hyper_node: HyperNode) -> str:
    return hyper_node.spec.tier_name or f"tier-{hyper_node.spec.tier}"


def _selected_names(names: Mapping[str, object], selector: MemberSelector) -> list[str]:
    if selector.exact_match:
        return [selector.exact_match.name] if selector.exact_match.name in names else []
    return list(filter(name_matcher(selector.regex_match.pattern), names)) if selector.regex_match else []


def _selected_rows(table: NodeTable, selector: MemberSelector) -> list[int]:
    if selector.label_match is None:
        return [table.row_of[name] for name in _selected_names(table.row_of, selector)]
    rows: list[int] = np.flatnonzero(table.selected(Selector.of(selector.label_match))).tolist()
    return rows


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
            self._addresses = [geography(node) for node in nodes]
        else:
            kueue = () if assumptions.levels else kueue_levels(table, catalog)
            self._addresses = [address(node, assumptions.levels or kueue) for node in nodes]
            self.wiring = Wiring("kueue" if kueue else "labels", tiers=address_tiers(self._addresses))
        names = domain_names(self._addresses)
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
        parents = grouped(
            (row, Vertex("switch", name)) for name, own in hyper.own_rows.items() for row in own
        )
        for row, name in enumerate(self._table.names):
            for parent in parents.get(row) or [self._at(self._addresses[row])]:
                yield _uplink(Vertex("node", name), parent, figures)

    def _hyper_links(self, hyper: HyperNodes) -> Iterator[Link]:
        parents = grouped(
            (child, Vertex("switch", name)) for name, own in hyper.children.items() for child in own
        )
        for name, each in hyper.objects.items():
            if rows := hyper.rows[name]:
                size = "block" if hyper.children[name] else "rack"
                figures = self._assumptions.uplink(size, tier_name(each))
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
