"""`Demand.solve` for all nodes at once.

Latency is a cached column. For bandwidth, only links with less free than the pod could want matter. Bounds
settle most sites, and the exact search runs once for each of the rest.
"""

import numpy as np

from scheduler_core.network.demand import NetworkDemand, PeerNeed, UnmetNeed
from scheduler_core.network.graph import Graph
from scheduler_core.network.trees import NO_LINK, Floats
from scheduler_core.plugins.network_topology.distances import NOBODY, nearest, slowest_links, too_far_from
from scheduler_core.plugins.network_topology.objections import Blame, Objections
from scheduler_core.state.arrays import Column, Mask

_SOLVED_SINGLY = 8


def screen(demand: NetworkDemand, free: Floats, objections: Objections) -> Column:
    codes = _by_latency(demand, objections)
    wanted = [need for need in demand.every.values() if need.bandwidth]
    options = [
        [PeerNeed.of(term, each) for each in peers]
        for term, peers in demand.choices
        if term.min_bandwidth_bps
    ]
    most = sum(need.bandwidth for need in wanted) + sum(each[0].bandwidth for each in options)
    if most and free.min() < most:
        _Bandwidth(demand, free, objections, codes, most).run(wanted, options)
    return codes


def _by_latency(demand: NetworkDemand, objections: Objections) -> Column:
    graph = demand.graph
    codes = np.zeros(graph.size, np.uint8)
    if demand.every:
        strictest: dict[int, PeerNeed] = {}
        for need in demand.every.values():
            if need.limit < strictest.setdefault(need.peer.row, need).limit:
                strictest[need.peer.row] = need
        blame = _beyond_some(graph, {row: need.limit for row, need in strictest.items()})
        codes = objections.column(blame, "Latency", strictest) if blame.causes else codes
    for term, peers in demand.choices:
        needs = {peer.row: PeerNeed.of(term, peer) for peer in reversed(peers)}
        blame = _beyond_all(graph, tuple(needs), needs[peers[0].row].limit)
        if blame.causes:
            np.copyto(codes, objections.column(blame, "Latency", needs), where=codes == 0)
    return codes


def _beyond_some(graph: Graph, limits: dict[int, float]) -> Blame:
    def find() -> Blame:
        peers = too_far_from(graph, limits)
        return Blame.of(peers, slowest_links(graph, peers))

    return graph.memo.get(("beyond some", *limits.items()), find)


def _beyond_all(graph: Graph, rows: tuple[int, ...], limit: float) -> Blame:
    def find() -> Blame:
        found = nearest(graph, rows)
        peers = np.where(found.latency > limit, found.peer, NOBODY)
        return Blame.of(peers, slowest_links(graph, peers))

    return graph.memo.get(("beyond all", rows, limit), find)


class _Bandwidth:
    """Adds to `codes`. `most` is the most that the pod could put on any one link."""

    def __init__(
        self, demand: NetworkDemand, free: Floats, objections: Objections, codes: Column, most: int
    ) -> None:
        self._demand, self._graph, self._free = demand, demand.graph, free
        self._objections, self._codes, self._most = objections, codes, most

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
        # A node with a peer on it needs less than the others, so it stands for nobody else.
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
        """Rejects without a search the nodes that lack a path for even the needs at one peer's node."""
        graph, free = self._graph, self._free
        by_host: dict[int, list[PeerNeed]] = {}
        for need in wanted:
            by_host.setdefault(need.peer.row, []).append(need)
        for row, needs in by_host.items():
            need, uplink = max(needs, key=lambda each: each.bandwidth), graph.uplink.item(row)
            if free[uplink] < sum(each.bandwidth for each in needs):
                self._codes[nodes] = self._objections.code_for("Bandwidth", need, uplink)
                return
        for row, needs in by_host.items():
            need = max(needs, key=lambda each: each.bandwidth)
            tree = graph.tree(row)
            cut = nodes & tree.narrower(free, need.bandwidth)[graph.site_of]
            links = tree.lowest(free)[graph.site_of]
            for link in np.unique(links[cut]).tolist():
                self._codes[cut & (links == link)] = self._objections.code_for("Bandwidth", need, link)
            nodes = nodes & (self._codes == 0)

    def _blame_full_peers(self, nodes: Mask, needs: list[PeerNeed]) -> None:
        """Rejects the nodes for which every peer of an `Any` term that is near enough has a full uplink."""
        graph, by_row = self._graph, {need.peer.row: need for need in reversed(needs)}
        usable = tuple(row for row in by_row if self._free[graph.uplink[row]] >= needs[0].bandwidth)
        if usable:
            nodes = nodes & (nearest(graph, usable).latency > needs[0].limit)
        peers = nearest(graph, tuple(by_row)).peer
        for row in np.flatnonzero(np.bincount(peers[nodes])).tolist():
            code = self._objections.code_for("Bandwidth", by_row[row], graph.uplink.item(row))
            self._codes[nodes & (peers == row)] = code

    def _blame_uplinks(self, nodes: Mask, need: PeerNeed) -> None:
        """Finding each node's limiting link takes a search, so it is done only when they are few."""
        rows = np.flatnonzero(nodes)
        if len(rows) <= _SOLVED_SINGLY:
            self._codes[rows] = [self._code(row) for row in rows.tolist()]
        else:
            self._codes[rows] = self._objections.code_for("Bandwidth", need, NO_LINK)

    def _solve_by_kind(self, nodes: Mask) -> None:
        """Nodes of one site whose uplinks are equally fast, and wide enough, have one answer."""
        rows = np.flatnonzero(nodes)
        kinds = self._graph.kind_of[rows]
        sample = np.full(self._graph.size, -1)
        sample[kinds] = rows
        codes = np.zeros(self._graph.size, np.uint8)
        present = np.flatnonzero(sample >= 0)
        codes[present] = [self._code(row) for row in sample[present].tolist()]
        self._codes[rows] = codes[kinds]

    def _code(self, row: int) -> int:
        found = self._demand.solve(row)
        return self._objections.code_of(found) if isinstance(found, UnmetNeed) else 0
