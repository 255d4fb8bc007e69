"""The filter's codes for one pod. Each names a peer and a link, as long as the message stays readable."""

from typing import NamedTuple

import numpy as np

from scheduler_core.framework.plugin import Rejection
from scheduler_core.network.demand import PeerNeed, UnmetNeed
from scheduler_core.network.graph import Graph
from scheduler_core.network.trees import NO_LINK
from scheduler_core.objects.links import readable_bandwidth, readable_latency
from scheduler_core.state.arrays import Column, Ints

_LINKS_NAMED = 8
_PEERS_NAMED = 16
_IN_GENERAL = {
    "NoPath": "node(s) had no network path to a peer",
    "Latency": "node(s) were too far from a network peer",
    "Bandwidth": "node(s) had too little bandwidth free to a network peer",
    "Cost": "node(s) exceeded the maxNetworkCost of most of the pod's AppGroup dependencies",
}


class Objection(NamedTuple):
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


class Blame(NamedTuple):
    """Why nodes fail, with peers by their rows so that it holds for any pod with peers there."""

    of_node: Column
    """Per node, 0 or else one more than its place in `causes`."""
    causes: list[tuple[int, int, bool]]
    """The peer's row, the link, and whether there is a path. The most frequent come first."""

    @staticmethod
    def of(peers: Ints, links: Ints) -> "Blame":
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
        return Blame(
            index, [(value // width, max(value % width - 2, NO_LINK), value % width != 1) for value in places]
        )


class Objections:
    def __init__(self) -> None:
        self._codes: dict[Objection, int] = {}

    def __getitem__(self, code: int) -> Objection:
        return list(self._codes)[code - 1]

    def code(self, objection: Objection) -> int:
        if objection not in self._codes and len(self._codes) >= _LINKS_NAMED:
            objection = objection._replace(link=NO_LINK)
        if objection not in self._codes and len(self._codes) >= _PEERS_NAMED:
            objection = Objection(objection.kind)
        return self._codes.setdefault(objection, len(self._codes) + 1)

    def code_for(self, kind: str, need: PeerNeed, link: int) -> int:
        figure = {"Latency": need.limit, "Bandwidth": need.bandwidth}.get(kind, 0)
        return self.code(Objection(kind, need.peer.key, figure, link))

    def code_of(self, obstacle: UnmetNeed) -> int:
        return self.code_for(obstacle.kind, obstacle.need, obstacle.link)

    def column(self, blame: Blame, kind: str, needs: dict[int, PeerNeed]) -> Column:
        codes = [
            self.code_for(kind if joined else "NoPath", needs[row], link)
            for row, link, joined in blame.causes
        ]
        column: Column = np.array([0, *codes], np.uint8).take(blame.of_node)
        return column
