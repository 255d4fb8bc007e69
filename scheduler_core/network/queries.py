"""Questions about one cluster's network."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler_core.network import wiring
from scheduler_core.network.demand import BrokenRule, broken_rules
from scheduler_core.network.elements import (
    DEFAULT_ASSUMPTIONS,
    Link,
    NetworkAssumptions,
    NetworkPath,
    Tier,
    Vertex,
)
from scheduler_core.network.graph import cut_off_rows, graph_of, switch_tiers
from scheduler_core.network.ledger import BandwidthLedger, ledger_of
from scheduler_core.network.rules import TermFinder
from scheduler_core.network.trees import Route
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.topologies import HyperNode, KueueTopology
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats


class HeldBandwidth(NamedTuple):
    """The bandwidth that one pair of pods holds along its path."""

    source: str
    target: str
    bandwidth_bps: int
    links: list[Link]
    recorded: bool
    """False for a path that was not reserved here, or was worked out again after a link changed."""


class LinkUsage(NamedTuple):
    """A link, and how much of its bandwidth is held."""

    link: Link
    held_bps: int

    @property
    def free_bps(self) -> int:
        return max(self.link.bandwidth_bps - self.held_bps, 0)

    @property
    def utilisation(self) -> float:
        """The share that is held. It is above 1 for a link that is oversubscribed."""
        return self.held_bps / max(self.link.bandwidth_bps, 1)


class CutOff(NamedTuple):
    """What a failure of some links or vertices cuts off."""

    nodes: list[str]
    """Those that failed, or can no longer reach the largest part of what they could reach."""
    pods: list[str]
    """The pods on them."""
    holds: list[HeldBandwidth]
    """The pairs whose path uses what failed, whether or not they have another."""


class Network:
    """Answers questions about one state's network. Make another after the state changes.

    An unknown name is an InputError.
    """

    def __init__(self, state: ClusterState, assumptions: NetworkAssumptions = DEFAULT_ASSUMPTIONS) -> None:
        self._state, self._assumptions = state, assumptions
        self._graph = graph = graph_of(state, assumptions)
        self.vertices: Sequence[Vertex] = graph.vertices
        """The nodes first, in the order of their rows."""
        self.links: Sequence[Link] = graph.links
        self.source: str = graph.wiring.source
        """`links` when they are given; otherwise `hypernodes`, `kueue` or `labels`."""
        self.dangling_links: Sequence[str] = graph.wiring.dangling
        """TopologyLinks that count for nothing, as the node or label value at one end is gone."""

    def link(self, name: str) -> Link:
        return self.links[self._link_number(name)]

    def links_at(self, vertex: Vertex) -> list[Link]:
        return self._links_by_end.get(vertex, [])

    def members(self, domain: Vertex) -> list[str]:
        """The nodes of a label domain."""
        rows = self._graph.wiring.members.get(domain)
        if rows is None:
            derived = (
                each for tier in self._graph.wiring.tiers or self.label_tiers() for each in tier.domains
            )
            rows = next((each.rows for each in derived if each.name == domain.name), None)
        return [] if rows is None else self._names(rows)

    def path(self, source: str, target: str) -> NetworkPath | None:
        """The path of least latency between two nodes, or None. Ties go to the most free bandwidth."""
        graph, free = self._graph, self._ledger.free
        row, peer = self._row(source), self._row(target)
        route = graph.route(row, peer, free.item)
        if route is None:
            return None
        links = [self.links[each] for each in route]
        return NetworkPath(
            [self.vertices[each] for each in self._vertices_along(row, route, peer)],
            links,
            sum(each.latency_ns for each in links),
            min((each.bandwidth_bps for each in links), default=None),
            min((max(int(free[each]), 0) for each in route), default=None),
        )

    def latencies(self, node: str) -> Floats:
        """Nanoseconds from a node to each row; infinite where there is no path."""
        return self._graph.latencies(self._row(node))

    def within(self, node: str, latency_ns: int) -> list[tuple[str, int]]:
        """The other nodes within a latency of one, each with its own, nearest first."""
        latencies, names = self.latencies(node), self._state.nodes.names
        rows = np.flatnonzero(latencies <= latency_ns)
        rows = rows[np.argsort(latencies[rows], kind="stable")]
        return [(names[row], int(latencies[row])) for row in rows.tolist() if names[row] != node]

    def usage(self, link: str) -> LinkUsage:
        number = self._link_number(link)
        return LinkUsage(
            self.links[number], self.links[number].bandwidth_bps - int(self._ledger.free[number])
        )

    def holds(self, *, link: str | None = None, pod: str | None = None) -> list[HeldBandwidth]:
        """The bandwidth held by all pairs of pods, or only over one link, or only by one pod."""
        holds = self._holds if link is None else self._holds_by_link.get(self.link(link).name, [])
        return [each for each in holds if pod is None or pod in (each.source, each.target)]

    def cut_off(self, failed: Iterable[Vertex | Link]) -> CutOff:
        parts = list(failed)
        links = [each for each in parts if isinstance(each, Link)]
        vertices = [each for each in parts if isinstance(each, Vertex)]
        numbers = [self._link_number(each.name) for each in links]
        nodes = self._names(cut_off_rows(self._graph, numbers, list(map(self._vertex_number, vertices))))
        pods = sorted(info.key for node in nodes for info in self._state.node_pods(node).pods)
        lost = links + [link for vertex in vertices for link in self.links_at(vertex)]
        holds = {hold[:2]: hold for link in lost for hold in self.holds(link=link.name)}
        return CutOff(nodes, pods, [holds[pair] for pair in sorted(holds)])

    def broken_rules(self, pod: str | None = None) -> list[BrokenRule]:
        """The broken rules of all placed pods, or of the pod with this key."""
        rules = TermFinder(self._state)
        pods = rules.with_terms() if pod is None else filter(None, [rules.placed(pod)])
        return list(broken_rules(rules, self._ledger, pods))

    def tiers(self) -> list[Tier]:
        """The graph's tiers, narrowest first: from its switches, or from what it was derived from."""
        graph = self._graph
        if self.source != "links":
            return graph.wiring.tiers
        return graph.memo.get("tiers", lambda: switch_tiers(graph))

    def label_tiers(self, levels: Sequence[str] = ()) -> list[Tier]:
        """The tiers of these labels (widest first) or of all known ones. The result is narrowest first."""
        table = self._state.nodes

        def find() -> list[Tier]:
            address = wiring.kueue_address if levels else wiring.address
            return wiring.address_tiers([address(info.node, levels) for info in table.infos])

        return table.stable_memo.get(("label tiers", *levels), find)

    def kueue_tiers(self, topology: str) -> list[Tier]:
        found = self._state.get(KueueTopology, topology)
        if found is None:
            raise _unknown("Topology", topology)
        return self.label_tiers([each.node_label for each in found.spec.levels])

    def hyper_node_tiers(self) -> list[Tier]:
        table, catalog = self._state.nodes, self._state.catalog
        return self._graph.memo.get("hyper", lambda: wiring.HyperNodes(table, catalog.all(HyperNode)).tiers())

    @cached_property
    def _ledger(self) -> BandwidthLedger:
        return ledger_of(self._state, self._assumptions)

    @cached_property
    def _holds(self) -> list[HeldBandwidth]:
        return [
            HeldBandwidth(source, target, bandwidth, [self.links[each] for each in route], recorded)
            for source, target, bandwidth, route, recorded in self._ledger.flows()
        ]

    @cached_property
    def _holds_by_link(self) -> dict[str, list[HeldBandwidth]]:
        return grouped((link.name, hold) for hold in self._holds for link in hold.links)

    @cached_property
    def _links_by_end(self) -> dict[Vertex, list[Link]]:
        return grouped((end, link) for link in self.links for end in link.ends)

    def _vertices_along(self, row: int, route: Route, peer: int) -> list[int]:
        graph = self._graph
        if row == peer:
            return [row]
        first = graph.ends[route[0]].tolist() if route else graph.gateways[peer]
        walk = [row, next(gateway for gateway in graph.gateways[row] if gateway in first)]
        for link in route:
            walk.append(int(graph.ends[link].sum()) - walk[-1])
        return list(dict.fromkeys([*walk, peer]))

    def _names(self, rows: Iterable[int]) -> list[str]:
        return [self._state.nodes.names[row] for row in rows]

    def _row(self, node: str) -> int:
        return self._vertex_number(Vertex("node", node))

    def _vertex_number(self, vertex: Vertex) -> int:
        if vertex not in self._graph.number_of:
            raise _unknown(vertex.kind, vertex.name)
        return self._graph.number_of[vertex]

    def _link_number(self, name: str) -> int:
        if name not in self._graph.link_numbers:
            raise _unknown("link", name)
        return self._graph.link_numbers[name]


def _unknown(kind: str, name: str) -> InputError:
    return InputError(Problem(f"the cluster's network has no {kind} named {name[:253]!r}"))
