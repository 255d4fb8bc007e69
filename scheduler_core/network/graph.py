"""The network prepared for searching. It never changes, so forks share it and its cached trees.

Most nodes have one link, their uplink, and no path passes through them. They are left out of the *core* that
is searched. Nodes that enter the core at the same vertices, their *gateways*, form a *site* and share one
shortest-path tree, so a fabric of 5,000 nodes in 250 racks is searched as 250 sites.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from scheduler_core.network.elements import NetworkAssumptions, NetworkDomain, Tier, Vertex
from scheduler_core.network.trees import NO_LINK, CoreGraph, PathTree, Route, components
from scheduler_core.network.wiring import SOURCE_KINDS, Wiring, wire
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats, Ints, Memo, cache_capacity, numbered

_GRAPHS_KEPT = 4
_TREE_CELLS = 1_000_000


def graph_of(state: ClusterState, assumptions: NetworkAssumptions) -> "Graph":
    table, catalog = state.nodes, state.catalog
    graphs = table.stable_memo.get("network graphs", lambda: Memo(_GRAPHS_KEPT))
    key = (assumptions, *catalog.version(*SOURCE_KINDS))
    return graphs.get(key, lambda: Graph(table.names, wire(table, catalog, assumptions)))


class Graph:
    """The network as arrays. Nodes go by row, links by number; arrays over links end with NO_LINK's entry."""

    def __init__(self, nodes: Sequence[str], wiring: Wiring) -> None:
        self.wiring = wiring
        self.links = wiring.links
        self.size = len(nodes)
        self.number_of = {Vertex("node", name): row for row, name in enumerate(nodes)}
        ends = [
            self.number_of.setdefault(end, len(self.number_of)) for each in self.links for end in each.ends
        ]
        self.vertices = list(self.number_of)
        self.ends: Ints = np.array(ends, np.int64).reshape(-1, 2)
        self.latency: Floats = np.array([*(each.latency_ns for each in self.links), 0], np.float64)
        self.capacity: Floats = np.array([*(each.bandwidth_bps for each in self.links), np.inf], np.float64)
        self.memo = Memo(cache_capacity(self.size) // 4)
        self.gateways = self._find_gateways()
        """Per node, the vertices at which its paths may begin."""
        self.uplink = self._find_uplinks()
        self.uplink_latency: Floats = self.latency[self.uplink]
        self.uplink_hops: Floats = (self.uplink != NO_LINK).astype(np.float64)
        self._build_core()

    @cached_property
    def link_numbers(self) -> dict[str, int]:
        return {link.name: number for number, link in enumerate(self.links)}

    @cached_property
    def kind_of(self) -> Ints:
        """Per node, a number shared by the nodes that have the same latency to every other."""
        speeds = np.unique(self.uplink_latency, return_inverse=True)[1]
        return np.unique(self.site_of * self.size + speeds, return_inverse=True)[1]

    def tree(self, row: int) -> PathTree:
        """The shortest paths from a node's site."""
        site = self.site_of.item(row)
        return self._trees.get(site, lambda: PathTree(self.core, site))

    def latencies(self, row: int) -> Floats:
        """The latency from one node to each node; infinite where there is no path."""
        column: Floats = self.tree(row).latency[self.site_of] + self.uplink_latency + self.uplink_latency[row]
        column[row] = 0
        return column

    def latency_between(self, row: int, peer: int) -> float:
        if row == peer:
            return 0
        inner = self.tree(peer).latency.item(self.site_of.item(row))
        return inner + self.uplink_latency.item(row) + self.uplink_latency.item(peer)

    def route(self, row: int, peer: int, width_of: Callable[[int], float]) -> Route | None:
        """Of the paths of least latency, the one whose narrowest link is widest."""
        if row == peer:
            return ()
        inner = self.tree(peer).widest_route(self.site_of.item(row), width_of)
        return None if inner is None else self.with_uplinks(row, inner, peer)

    def with_uplinks(self, row: int, inner: Route, peer: int) -> Route:
        first, last = self.uplink.item(row), self.uplink.item(peer)
        route = inner if first == NO_LINK else (first, *inner)
        return route if last == NO_LINK else (*route, last)

    def is_route(self, row: int, peer: int, links: Route) -> bool:
        """Whether these links, in this order, are a path of least latency."""
        if row == peer:
            return not links
        start, end = self.uplink.item(row) != NO_LINK, len(links) - (self.uplink.item(peer) != NO_LINK)
        inner = links[start:end]
        return self.with_uplinks(row, inner, peer) == links and self.tree(peer).has_route(
            self.site_of.item(row), inner
        )

    def _find_gateways(self) -> list[list[int]]:
        """In each connected part, a node enters at itself, or else at its smallest domain."""
        if not self.wiring.members:
            return [[row] for row in range(self.size)]
        part = components(len(self.vertices), self.ends).tolist()
        linked = set(self.ends.ravel().tolist())
        gateways = [{part[row]: row} if row in linked else {} for row in range(self.size)]
        for domain, rows in sorted(self.wiring.members.items(), key=lambda each: (len(each[1]), each[0])):
            vertex = self.number_of[domain]
            for row in rows.tolist():
                gateways[row].setdefault(part[vertex], vertex)
        return [list(each.values()) or [row] for row, each in enumerate(gateways)]

    def _find_uplinks(self) -> Ints:
        degree = np.bincount(self.ends.ravel(), minlength=len(self.vertices))
        hanging = np.zeros(len(self.vertices), np.bool_)
        hanging[: self.size] = [len(each) == 1 for each in self.gateways]
        hanging &= degree == 1
        uplink = np.full(self.size, NO_LINK)
        for own, other in (self.ends.T, self.ends.T[::-1]):
            numbers = np.flatnonzero(hanging[own] & ~hanging[other])
            uplink[own[numbers]] = numbers
        return uplink

    def _build_core(self) -> None:
        hanging = np.flatnonzero(self.uplink != NO_LINK)
        inner = np.delete(np.arange(len(self.links)), self.uplink[hanging])
        gateways = [tuple(each) for each in self.gateways]
        switches = self.ends[self.uplink[hanging]].sum(axis=1) - hanging
        for row, switch in zip(hanging.tolist(), switches.tolist(), strict=True):
            gateways[row] = (switch,)
        sites, self.site_of = numbered(gateways)
        self.core = CoreGraph(sites, inner, self.ends[inner], self.latency)
        self._trees = Memo(max(_TREE_CELLS // (self.core.size + len(inner) + len(sites) + 1), 32))


def switch_tiers(graph: Graph) -> list[Tier]:
    """The tiers of switches. A tier is a distance from the nearest node; a domain, the nodes below one."""
    neighbours: defaultdict[int, list[int]] = defaultdict(list)
    for one, other in _joins(graph):
        neighbours[one].append(other)
        neighbours[other].append(one)
    below = {row: {row} for row in range(graph.size)}
    seen, tiers = set(below), list[Tier]()
    while True:
        above: defaultdict[int, set[int]] = defaultdict(set)
        for vertex, rows in below.items():
            for other in neighbours[vertex]:
                if other not in seen:
                    above[other] |= rows
        if not above:
            return tiers
        # The spines of one fabric have the same nodes below them, and are one domain.
        names: defaultdict[tuple[int, ...], list[str]] = defaultdict(list)
        for vertex in sorted(above, key=graph.vertices.__getitem__):
            names[tuple(sorted(above[vertex]))].append(graph.vertices[vertex].name)
        domains = [NetworkDomain("+".join(each), np.array(rows)) for rows, each in names.items()]
        tiers.append(Tier(f"tier-{len(tiers) + 1}", len(tiers) + 1, domains))
        seen.update(above)
        below = above


def _joins(graph: Graph) -> Iterator[tuple[int, int]]:
    """The ends of each link in order, then each node with the domains that it enters by."""
    yield from graph.ends.tolist()
    for row, gateways in enumerate(graph.gateways):
        yield from ((row, gateway) for gateway in gateways if gateway != row)


def cut_off_rows(graph: Graph, links: list[int], vertices: list[int]) -> Ints:
    """The rows that lose their way to the largest remainder of the part that they were in."""
    size = len(graph.vertices)
    joins = graph.memo.get("joins", lambda: np.array(list(_joins(graph)), np.int64).reshape(-1, 2))
    before = graph.memo.get("parts", lambda: components(size, joins)[: graph.size])
    working = np.isin(joins, vertices).sum(axis=1) == 0
    working[links] = False
    after = components(size, joins[working])[: graph.size]
    failed = np.isin(np.arange(graph.size), vertices)
    remainder = np.bincount(after, ~failed)[after]
    # Per former part, the row whose remainder is largest comes first.
    order = np.lexsort((-remainder, before))
    parts, firsts = np.unique(before[order], return_index=True)
    leaders = order[firsts][np.searchsorted(parts, before)]
    # When nothing is left but single nodes, none of them is the network.
    alone = (remainder[leaders] <= 1) & (np.bincount(before)[before] > 1)
    return np.flatnonzero((after != after[leaders]) | alone | failed)
