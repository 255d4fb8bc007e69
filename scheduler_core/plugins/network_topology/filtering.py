"""The filter: `NetworkDemand.solve` for all nodes at once.

Latency is a cached column. For bandwidth, only links with less free than the pod could want matter. Bounds
settle most sites, and the exact search runs once for each of the rest.
"""

from typing import NamedTuple

import numpy as np

from scheduler_core.framework.plugin import Rejection
from scheduler_core.network.demand import NetworkDemand, Paths, PeerNeed, UnmetNeed
from scheduler_core.network.graph import Graph
from scheduler_core.network.trees import NO_LINK
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.links import readable_bandwidth, readable_latency
from scheduler_core.plugins.network_topology.distances import NOBODY, nearest, slowest_links, too_far_from
from scheduler_core.state.arrays import Column, Floats, Ints, Mask

_LINKS_NAMED = 8
_PEERS_NAMED = 16
_IN_GENERAL = {
    "NoPath": "node(s) had no network path to a peer",
    "Latency": "node(s) were too far from a network peer",
    "Bandwidth": "node(s) had too little bandwidth free to a network peer",
    "Cost": "node(s) exceeded the maxNetworkCost of most of the pod's AppGroup dependencies",
}
_SOLVED_SINGLY = 8


class NetworkFailure(NamedTuple):
    """One reason for rejecting nodes, with the peer and the link that are to blame."""

    kind: str
    peer: str = ""
    figure: float = 0
    link: int = NO_LINK

    def rejection(self, graph: Graph) -> Rejection:
        # Evicting a node's own pods frees bandwidth, but brings no peer nearer.
        return Rejection.of(
            f"Network{self.kind}", self._message(graph), unresolvable=self.kind != "Bandwidth"
        )

    def _message(self, graph: Graph) -> str:
        if not self.peer:
            return _IN_GENERAL[self.kind]
        if self.kind == "NoPath":
            return f"node(s) had no network path to {self.peer}"
        limit = "" if self.link == NO_LINK else f" (limited by {graph.links[self.link]})"
        if self.kind == "Latency":
            return f"node(s) were more than {readable_latency(self.figure)} from {self.peer}{limit}"
        return f"node(s) didn't have {readable_bandwidth(self.figure)} free to {self.peer}{limit}"


class FailureCauses(NamedTuple):
    """Why each node fails. Peers are given by row, so it holds for any pod with peers on those nodes."""

    of_node: Column
    """Per node, 0 or else one more than its place in `causes`."""
    causes: list[tuple[int, int, bool]]
    """The peer's row, the link, and whether there is a path. The most frequent come first."""

    @staticmethod
    def of(peers: Ints, links: Ints) -> "FailureCauses":
        rows = np.flatnonzero(peers >= 0)
        width = int(links.max(initial=0)) + 3
        pairs = peers[rows] * width + links[rows] + 2
        values, inverse, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        # Rare causes lose their link, or there could be one for each node.
        rare = order[_LINKS_NAMED:]
        values[rare] -= np.where(values[rare] % width > 1, values[rare] % width, 0)
        places = dict.fromkeys(values[order].tolist(), 0)
        places = {value: place for place, value in enumerate(places, 1)}
        index = np.zeros(len(peers), np.intp)
        index[rows] = np.array([places[value] for value in values.tolist()], np.intp)[inverse]
        return FailureCauses(
            index, [(value // width, max(value % width - 2, NO_LINK), value % width != 1) for value in places]
        )


class FailureCodes:
    """Numbers one pod's failures as filter codes. Past a limit it names no more links or peers."""

    def __init__(self) -> None:
        self._codes: dict[NetworkFailure, int] = {}

    def __getitem__(self, code: int) -> NetworkFailure:
        return list(self._codes)[code - 1]

    def code(self, failure: NetworkFailure) -> int:
        if failure not in self._codes and len(self._codes) >= _LINKS_NAMED:
            failure = failure._replace(link=NO_LINK)
        if failure not in self._codes and len(self._codes) >= _PEERS_NAMED:
            failure = NetworkFailure(failure.kind)
        return self._codes.setdefault(failure, len(self._codes) + 1)

    def code_for(self, kind: str, need: PeerNeed, link: int) -> int:
        figure = {"Latency": need.limit, "Bandwidth": need.bandwidth}.get(kind, 0)
        return self.code(NetworkFailure(kind, need.peer.key, figure, link))

    def code_of(self, solved: Paths | UnmetNeed) -> int:
        """The code for a result of `NetworkDemand.solve`, which is 0 if it found paths."""
        return self.code_for(solved.kind, solved.need, solved.link) if isinstance(solved, UnmetNeed) else 0

    def column(self, blame: FailureCauses, kind: str, needs: dict[int, PeerNeed]) -> Column:
        codes = [
            self.code_for(kind if joined else "NoPath", needs[row], link)
            for row, link, joined in blame.causes
        ]
        column: Column = np.array([0, *codes], np.uint8).take(blame.of_node)
        return column


def filter_codes(demand: NetworkDemand, free: Floats, code_table: FailureCodes) -> Column:
    codes = _by_latency(demand, code_table)
    wanted = [need for need in demand.every.values() if need.bandwidth]
    options = [
        [PeerNeed.of(term, each) for each in peers]
        for term, peers in demand.choices
        if term.min_bandwidth_bps
    ]
    most = sum(need.bandwidth for need in wanted) + sum(each[0].bandwidth for each in options)
    if most and free.min() < most:
        _BandwidthFilter(demand, free, code_table, codes, most).run(wanted, options)
    return codes


def _by_latency(demand: NetworkDemand, code_table: FailureCodes) -> Column:
    graph = demand.graph
    codes = np.zeros(graph.size, np.uint8)
    if demand.every:
        strictest: dict[int, PeerNeed] = {}
        for need in demand.every.values():
            if need.limit < strictest.setdefault(need.peer.row, need).limit:
                strictest[need.peer.row] = need
        blame = _beyond_some(graph, {row: need.limit for row, need in strictest.items()})
        codes = code_table.column(blame, "Latency", strictest) if blame.causes else codes
    for term, peers in demand.choices:
        needs = {peer.row: PeerNeed.of(term, peer) for peer in reversed(peers)}
        blame = _beyond_all(graph, tuple(needs), needs[peers[0].row].limit)
        if blame.causes:
            np.copyto(codes, code_table.column(blame, "Latency", needs), where=codes == 0)
    return codes


def _beyond_some(graph: Graph, limits: dict[int, float]) -> FailureCauses:
    def find() -> FailureCauses:
        peers = too_far_from(graph, limits)
        return FailureCauses.of(peers, slowest_links(graph, peers))

    return graph.memo.get(("beyond some", *limits.items()), find)


def _beyond_all(graph: Graph, rows: tuple[int, ...], limit: float) -> FailureCauses:
    def find() -> FailureCauses:
        found = nearest(graph, rows)
        peers = np.where(found.latency > limit, found.peer, NOBODY)
        return FailureCauses.of(peers, slowest_links(graph, peers))

    return graph.memo.get(("beyond all", rows, limit), find)


class _BandwidthFilter:
    """Adds the nodes that lack bandwidth to `codes`. `most` is the most that the pod could put on a link."""

    def __init__(
        self, demand: NetworkDemand, free: Floats, code_table: FailureCodes, codes: Column, most: int
    ) -> None:
        self._demand, self._graph, self._free = demand, demand.graph, free
        self._code_table, self._codes, self._most = code_table, codes, most

    def run(self, wanted: list[PeerNeed], options: list[list[PeerNeed]]) -> None:
        graph, codes = self._graph, self._codes
        peers = [*wanted, *(need for each in options for need in each)]
        hosts = list({need.peer.row for need in peers})
        own = self._free[graph.uplink]
        cramped = own < self._most
        doubtful = self._doubtful(wanted, options, hosts)
        if doubtful is None and not cramped.any():
            return
        open_ = codes == 0
        # A node with a peer on it needs less than the others, so it is solved on its own.
        alone = [
            row for row in hosts if open_[row] and (cramped[row] or (doubtful is not None and doubtful[row]))
        ]
        open_[hosts] = False
        least = max([sum(need.bandwidth for need in wanted), *(each[0].bandwidth for each in options)])
        starved = open_ & (own < least)
        self._blame_uplinks(starved, (wanted or options[0])[0])
        open_ &= ~starved
        for row in (*alone, *np.flatnonzero(open_ & cramped).tolist()):
            codes[row] = self._code(row)
        if doubtful is not None:
            doubtful &= open_ & ~cramped
            self._blame_bottlenecks(doubtful, wanted)
            for needs in options:
                self._blame_full_peers(doubtful & (codes == 0), needs)
            self._solve_by_kind(doubtful & (codes == 0))

    def _doubtful(
        self, wanted: list[PeerNeed], options: list[list[PeerNeed]], hosts: list[int]
    ) -> Mask | None:
        """The nodes that might lack bandwidth beyond their own uplink. None if there are none."""
        graph, free = self._graph, self._free
        loads = dict.fromkeys(hosts, sum(each[0].bandwidth for each in options))
        for need in wanted:
            loads[need.peer.row] += need.bandwidth
        full = {row for row, load in loads.items() if free[graph.uplink[row]] < load}
        if any(need.peer.row in full for need in wanted):
            return np.ones(graph.size, np.bool_)
        doubtful = None
        if graph.core.links.size and free[graph.core.links].min() < self._most:
            trees = {graph.tree(row) for row in hosts if row not in full}
            narrow = np.zeros(graph.core.site_count, np.bool_)
            for tree in trees:
                narrow |= tree.narrower(free, self._most)
            doubtful = narrow[graph.site_of] if narrow.any() else None
        for needs in options if full else ():
            rows = tuple({need.peer.row: None for need in needs if need.peer.row not in full})
            stranded = (
                nearest(graph, rows).latency > needs[0].limit if rows else np.ones(graph.size, np.bool_)
            )
            doubtful = stranded if doubtful is None else doubtful | stranded
        return doubtful

    def _blame_bottlenecks(self, nodes: Mask, wanted: list[PeerNeed]) -> None:
        """Rejects, with no search, the nodes that cannot meet even the needs at one peer's node."""
        graph, free = self._graph, self._free
        by_host = grouped((need.peer.row, need) for need in wanted)
        for row, needs in by_host.items():
            need, uplink = max(needs, key=lambda each: each.bandwidth), graph.uplink.item(row)
            if free[uplink] < sum(each.bandwidth for each in needs):
                self._codes[nodes] = self._code_table.code_for("Bandwidth", need, uplink)
                return
        for row, needs in by_host.items():
            need = max(needs, key=lambda each: each.bandwidth)
            tree = graph.tree(row)
            cut = nodes & tree.narrower(free, need.bandwidth)[graph.site_of]
            links = tree.lowest(free)[graph.site_of]
            for link in np.unique(links[cut]).tolist():
                self._codes[cut & (links == link)] = self._code_table.code_for("Bandwidth", need, link)
            nodes = nodes & (self._codes == 0)

    def _blame_full_peers(self, nodes: Mask, needs: list[PeerNeed]) -> None:
        """Rejects the nodes for which every peer of an `Any` term that is near enough has a full uplink."""
        graph, by_row = self._graph, {need.peer.row: need for need in reversed(needs)}
        usable = tuple(row for row in by_row if self._free[graph.uplink[row]] >= needs[0].bandwidth)
        if usable:
            nodes = nodes & (nearest(graph, usable).latency > needs[0].limit)
        peers = nearest(graph, tuple(by_row)).peer
        for row in np.flatnonzero(np.bincount(peers[nodes])).tolist():
            code = self._code_table.code_for("Bandwidth", by_row[row], graph.uplink.item(row))
            self._codes[nodes & (peers == row)] = code

    def _blame_uplinks(self, nodes: Mask, need: PeerNeed) -> None:
        """Rejects nodes whose own uplink is too full. It names the link only if they are few."""
        rows = np.flatnonzero(nodes)
        if len(rows) <= _SOLVED_SINGLY:
            self._codes[rows] = [self._code(row) for row in rows.tolist()]
        else:
            self._codes[rows] = self._code_table.code_for("Bandwidth", need, NO_LINK)

    def _solve_by_kind(self, nodes: Mask) -> None:
        """Solves one node for each site and uplink speed, as the others have the same answer."""
        rows = np.flatnonzero(nodes)
        kinds = self._graph.kind_of[rows]
        sample = np.full(self._graph.size, -1)
        sample[kinds] = rows
        codes = np.zeros(self._graph.size, np.uint8)
        present = np.flatnonzero(sample >= 0)
        codes[present] = [self._code(row) for row in sample[present].tolist()]
        self._codes[rows] = codes[kinds]

    def _code(self, row: int) -> int:
        return self._code_table.code_of(self._demand.solve(row))
