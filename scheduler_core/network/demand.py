"""What a pod's hard network terms require of its node, and whether a node meets them."""

from collections.abc import Iterable, Iterator, Sequence, Set
from math import inf
from typing import Literal, NamedTuple

from scheduler_core.network.elements import Link
from scheduler_core.network.graph import Graph
from scheduler_core.network.ledger import BandwidthLedger
from scheduler_core.network.rules import PlacedPod, TermFinder, TermMatch
from scheduler_core.network.trees import NO_LINK, Route
from scheduler_core.objects.links import readable_bandwidth, readable_latency
from scheduler_core.state.arrays import Floats
from scheduler_core.state.index_entries import NetworkTerm

ANY_LATENCY = 2.0**64
"""The limit of a term without maxLatency, which still needs a path."""

_SEARCH_STEPS = 2000


class PeerNeed(NamedTuple):
    """The highest latency and the least bandwidth that a pod needs to one peer."""

    peer: PlacedPod
    limit: float
    bandwidth: int

    @staticmethod
    def of(term: NetworkTerm, peer: PlacedPod) -> "PeerNeed":
        limit = ANY_LATENCY if term.max_latency_ns is None else term.max_latency_ns
        return PeerNeed(peer, limit, term.min_bandwidth_bps)


class UnmetNeed(NamedTuple):
    """Why a need cannot be met from some node."""

    kind: Literal["NoPath", "Latency", "Bandwidth"]
    need: PeerNeed
    link: int = NO_LINK
    """The slowest link, or the one with least room."""
    found: float = 0
    """The path's latency, or what the link has left for this pair."""

    def explain(self, graph: Graph) -> str:
        peer = f"{self.need.peer.key} on {self.need.peer.info.pod.spec.node_name}"
        if self.kind == "NoPath":
            return f"no network path leads to {peer}"
        link = graph.links[self.link]
        if self.kind == "Latency":
            found, limit, part = map(readable_latency, (self.found, self.need.limit, link.latency_ns))
            return f"{peer} is {found} away, and at most {limit} is allowed; the slowest is {link} at {part}"
        amounts = self.need.bandwidth, max(self.found, 0), link.bandwidth_bps
        wanted, left, whole = map(readable_bandwidth, amounts)
        return f"needs {wanted} to {peer}, and {link} has {left} of its {whole} left for it"


Paths = list[tuple[PeerNeed, Route]]


class FreeBandwidth(dict[int, float]):
    """A scratch copy of each link's free bandwidth."""

    def __init__(self, free: Floats) -> None:
        self._free = free

    def __missing__(self, link: int) -> float:
        return self._free.item(link)

    def add(self, route: Route, bandwidth: int) -> None:
        for link in route:
            self[link] += bandwidth

    def fork(self) -> "FreeBandwidth":
        fork = FreeBandwidth(self._free)
        fork.update(self)
        return fork


def too_far(graph: Graph, row: int, need: PeerNeed) -> UnmetNeed | None:
    latency = graph.latency_between(row, need.peer.row)
    if latency <= need.limit:
        return None
    if latency == inf:
        return UnmetNeed("NoPath", need)
    route = graph.route(row, need.peer.row, graph.capacity.item) or ()
    return UnmetNeed("Latency", need, max(reversed(route), key=graph.latency.item), latency)


def unserved(
    graph: Graph,
    ledger: BandwidthLedger | None,
    room: FreeBandwidth,
    owner: PlacedPod,
    term: NetworkTerm,
    peers: Sequence[PlacedPod],
) -> UnmetNeed | None:
    """Why none of the peers meets a placed pod's `Any` term, if there are peers and none does."""
    flows = ledger.flows_of(owner.key) if ledger else {}
    first = None
    for peer in _by_nearness(graph, owner.row, peers):
        need = PeerNeed.of(term, peer)
        if flow := flows.get(peer.key):
            need = PeerNeed(peer, need.limit, max(need.bandwidth - flow.bandwidth_bps, 0))
        obstacle = too_far(graph, owner.row, need) or _PathSearch(graph, owner.row, room).blocked(need)
        if obstacle is None:
            return None
        first = first or obstacle
    return first


def _by_nearness(graph: Graph, row: int, peers: Sequence[PlacedPod]) -> list[PlacedPod]:
    return sorted(peers, key=lambda each: (graph.latency_between(row, each.row), each.row != row))


class NetworkDemand:
    """All that one pod's hard terms require.

    `ledger` may be None when no term asks for bandwidth. Pods in `absent` are treated as gone.
    """

    def __init__(
        self,
        rules: TermFinder,
        graph: Graph,
        ledger: BandwidthLedger | None,
        term_matches: Sequence[TermMatch],
        absent: Set[str],
    ) -> None:
        self.graph = graph
        self.room = FreeBandwidth(ledger.free if ledger else graph.capacity)
        self.every: dict[str, PeerNeed] = {}
        """By peer. Several terms about one pair are one need, so the pair reserves once."""
        self.choices: list[tuple[NetworkTerm, list[PlacedPod]]] = []
        """The pod's `Any` terms that have peers."""
        for flow in {flow for key in absent for flow in ledger.flows_of(key).values()} if ledger else ():
            self.room.add(flow.route, flow.bandwidth_bps)
        for term, others, own in term_matches:
            if not term.hard:
                continue
            others = [each for each in others if each.key not in absent]
            if term.any_peer and own:
                self.choices += [(term, others)] if others else []
                continue
            if term.any_peer:
                peers = [each for each in rules.matching(term.peers) if each.key not in absent]
                others = [each for each in others if self._is_waiting(ledger, each, term, peers)]
            for other in others:
                _merge(self.every, PeerNeed.of(term, other))

    def _is_waiting(
        self, ledger: BandwidthLedger | None, owner: PlacedPod, term: NetworkTerm, peers: list[PlacedPod]
    ) -> bool:
        """Whether no other peer meets the `Any` term. Only then must an arriving peer meet it."""
        peers = [each for each in peers if each.key != owner.key]
        return not peers or unserved(self.graph, ledger, self.room, owner, term, peers) is not None

    def solve(self, row: int) -> Paths | UnmetNeed:
        """The paths that the pod would hold from a node, or what stands in the way."""
        graph = self.graph
        for need in self.every.values():
            if obstacle := too_far(graph, row, need):
                return obstacle
        options = []
        for term, peers in self.choices:
            needs = [PeerNeed.of(term, each) for each in _by_nearness(graph, row, peers)]
            if obstacle := too_far(graph, row, needs[0]):
                return obstacle
            if term.min_bandwidth_bps:
                options.append(
                    [each for each in needs if graph.latency_between(row, each.peer.row) <= each.limit]
                )
        wanted = {key: need for key, need in self.every.items() if need.bandwidth}
        return _PathSearch(graph, row, self.room).run(wanted, options)


def _merge(needs: dict[str, PeerNeed], need: PeerNeed) -> None:
    if other := needs.get(need.peer.key):
        need = PeerNeed(need.peer, min(need.limit, other.limit), max(need.bandwidth, other.bandwidth))
    needs[need.peer.key] = need


class _PathSearch:
    """Finds paths that fit together. Each need takes the widest, and if that fails the ties are tried.

    Packing flows onto equal paths is NP-hard, so the search among ties gives up after a number of steps.
    """

    def __init__(self, graph: Graph, row: int, room: FreeBandwidth) -> None:
        self._graph, self._row, self._room = graph, row, room
        self._steps_left = _SEARCH_STEPS

    def blocked(self, need: PeerNeed) -> UnmetNeed | None:
        """Why the need cannot be met even on its own, or None."""
        found = self._greedily([need]) if need.bandwidth else []
        return found if isinstance(found, UnmetNeed) else None

    def run(self, wanted: dict[str, PeerNeed], options: Sequence[Sequence[PeerNeed]]) -> Paths | UnmetNeed:
        """Finds paths for `wanted` and for one need from each option list, preferring earlier ones."""
        found = self._fit(wanted)
        if isinstance(found, UnmetNeed) or not options:
            return found
        first = None
        for option in options[0]:
            _merge(merged := dict(wanted), option)
            found = self.run(merged, options[1:])
            if not isinstance(found, UnmetNeed):
                return found
            first = first or found
            if len(options) > 1 and not self._step():
                break
        return first or found

    def _fit(self, wanted: dict[str, PeerNeed]) -> Paths | UnmetNeed:
        needs = sorted(wanted.values(), key=lambda need: (-need.bandwidth, need.peer.key))
        found = self._greedily(needs)
        if isinstance(found, UnmetNeed) and len(needs) > 1 and not self.blocked(found.need):
            return self._among_ties(needs) or found
        return found

    def _greedily(self, needs: Sequence[PeerNeed]) -> Paths | UnmetNeed:
        room, paths = self._room.fork(), []
        for need in needs:
            route = self._graph.route(self._row, need.peer.row, room.__getitem__) or ()
            for link in route:
                if room[link] < need.bandwidth:
                    narrowest = min(route, key=room.__getitem__)
                    return UnmetNeed("Bandwidth", need, narrowest, room[narrowest])
            room.add(route, -need.bandwidth)
            paths.append((need, route))
        return paths

    def _among_ties(self, needs: Sequence[PeerNeed]) -> Paths | None:
        graph, row, room = self._graph, self._row, self._room.fork()
        site, paths, open_ = graph.site_of.item(row), [], []
        # What has no choice is taken first, which settles most hopeless cases without a search.
        for need in needs:
            if need.peer.row != row and graph.tree(need.peer.row).has_choice(site):
                open_.append(need)
                room.add(graph.with_uplinks(row, (), need.peer.row), -need.bandwidth)
            else:
                paths.append((need, graph.route(row, need.peer.row, room.__getitem__) or ()))
                room.add(paths[-1][1], -need.bandwidth)
        if any(room[link] < 0 for need, route in paths for link in route) or any(
            room[link] < 0 for need in open_ for link in graph.with_uplinks(row, (), need.peer.row)
        ):
            return None
        inner = self._backtrack(open_, room)
        if inner is None:
            return None
        return paths + [
            (need, graph.with_uplinks(row, each, need.peer.row))
            for need, each in zip(open_, inner, strict=True)
        ]

    def _backtrack(self, needs: Sequence[PeerNeed], room: FreeBandwidth) -> list[Route] | None:
        chosen: list[Route] = []
        untried: list[Iterator[Route]] = []
        while len(chosen) < len(needs):
            need = needs[len(chosen)]
            if len(untried) == len(chosen):
                untried.append(self._routes(need, room))
            if (route := next(untried[-1], None)) is not None:
                room.add(route, -need.bandwidth)
                chosen.append(route)
            elif chosen and self._step():
                untried.pop()
                room.add(chosen[-1], needs[len(chosen) - 1].bandwidth)
                chosen.pop()
            else:
                return None
        return chosen

    def _routes(self, need: PeerNeed, room: FreeBandwidth) -> Iterator[Route]:
        site = self._graph.site_of.item(self._row)
        return self._graph.tree(need.peer.row).routes(
            site, lambda link: room[link] >= need.bandwidth and self._step()
        )

    def _step(self) -> bool:
        self._steps_left -= 1
        return self._steps_left > 0


class BrokenRule(NamedTuple):
    """A hard network term of a placed pod that is not met."""

    pod: str
    """The pod that has the term."""
    peer: str
    """For `match: Any`, the nearest."""
    kind: Literal["NoPath", "Latency", "Bandwidth"]
    link: Link | None
    """The slowest link of the path, or the most oversubscribed."""
    rule: str
    message: str


def broken_rules(
    rules: TermFinder, ledger: BandwidthLedger, pods: Iterable[PlacedPod]
) -> Iterator[BrokenRule]:
    graph = ledger.graph
    for pod in pods:
        for term in rules.terms_of(pod.info):
            for obstacle in _obstacles(rules, ledger, pod, term) if term.hard else ():
                link = None if obstacle.link == NO_LINK else graph.links[obstacle.link]
                peer = obstacle.need.peer.key
                yield BrokenRule(pod.key, peer, obstacle.kind, link, str(term), obstacle.explain(graph))


def _obstacles(
    rules: TermFinder, ledger: BandwidthLedger, pod: PlacedPod, term: NetworkTerm
) -> list[UnmetNeed]:
    graph, room = ledger.graph, FreeBandwidth(ledger.free)
    peers = [each for each in rules.matching(term.peers) if each.key != pod.key]
    found = [
        too_far(graph, pod.row, need) or _oversubscribed(ledger, pod, need)
        for need in (PeerNeed.of(term, each) for each in peers)
    ]
    obstacles = [each for each in found if each]
    if not term.any_peer:
        return obstacles
    others = [peer for peer, obstacle in zip(peers, found, strict=True) if not obstacle]
    if short := unserved(graph, ledger, room, pod, term, others):
        obstacles.append(short)
    elif others:
        return []
    return sorted(obstacles, key=lambda each: graph.latency_between(pod.row, each.need.peer.row))[:1]


def _oversubscribed(ledger: BandwidthLedger, pod: PlacedPod, need: PeerNeed) -> UnmetNeed | None:
    flow = ledger.flows_of(pod.key).get(need.peer.key)
    if not (need.bandwidth and flow and flow.route):
        return None
    link = min(flow.route, key=ledger.free.item)
    free = ledger.free.item(link)
    return UnmetNeed("Bandwidth", need, link, free + flow.bandwidth_bps) if free < 0 else None
