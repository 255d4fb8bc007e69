"""An AppGroup's maxNetworkCost and network costs, by the rules of scheduler-plugins' NetworkOverhead."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from scheduler_core.network.app_groups import AppGroupRole, cost_entries
from scheduler_core.network.elements import NetworkAssumptions
from scheduler_core.network.rules import PlacedPod, TermFinder
from scheduler_core.objects.app_groups import Cost
from scheduler_core.objects.node import REGION, ZONE
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.view import NodeView

_SAME_ZONE, _UNKNOWN = 1, 100

_Place = tuple[str, str]
"""A region and a zone."""


class AppGroupCosts:
    """The network costs from each node to the pods that one pod's workload is connected to."""

    def __init__(
        self, rules: TermFinder, role: AppGroupRole, pod: str, assumptions: NetworkAssumptions
    ) -> None:
        def placed(other: AppGroupRole) -> list[PlacedPod]:
            return [each for each in rules.matching(other.pods) if each.key != pod]

        self._table = table = rules.state.nodes
        self._role = role
        self._entries: Mapping[tuple[str, str, str], Cost] = cost_entries(rules.state.catalog, assumptions)
        self._places, self._place_of = table.stable_memo.get("network places", lambda: _places(table))
        self.needed = [(peer, each.max_cost) for each in role.dependencies for peer in placed(each.on)]
        # Upstream's order places a workload before its dependencies, and then scores these as if alone.
        self._dependants = [] if self.needed else [peer for each in role.dependants for peer in placed(each)]

    def __bool__(self) -> bool:
        return bool(self.needed or self._dependants)

    def too_costly(self, nodes: NodeView) -> Mask:
        """Where more of the pods that it depends on are beyond their maxNetworkCost than within it."""
        votes = np.zeros(len(self._places), np.int64)
        groups = Counter((self._place_of.item(peer.row), limit) for peer, limit in self.needed)
        for (there, limit), count in groups.items():
            votes += [count * self._vote(here, self._places[there], limit) for here in self._places]
        column = votes[self._place_of]
        for peer, _ in self.needed:
            # A pod on the node itself is always near enough, even on a node without labels.
            column[peer.row] += 0 if any(self._places[self._place_of[peer.row]]) else 2
        shift = sum(nodes.shift(each.on.pods) for each in self._role.dependencies) if nodes.has_overlay else 0
        return nodes.take(column) + shift < 0

    def details(self, row: int) -> list[str]:
        here = self._places[self._place_of[row]]
        lines = []
        for peer, limit in self.needed:
            there = self._places[self._place_of[peer.row]]
            if peer.row != row and self._vote(here, there, limit) < 0:
                cost = self._cost(here, there) if any(there) else "unknown, as its node has no zone"
                lines.append(
                    f"AppGroup {self._role.group} allows a cost of {limit} to {peer.key}; it is {cost}"
                )
        return lines

    def column(self) -> Ints:
        """Per node, the sum of the costs to the pods."""
        peers: Sequence[PlacedPod] = [peer for peer, _ in self.needed] or self._dependants
        totals = np.zeros(len(self._places), np.int64)
        for number, count in Counter(self._place_of.item(peer.row) for peer in peers).items():
            ends = [(here, self._places[number]) for here in self._places]
            totals += [count * self._charge(*(pair if self.needed else pair[::-1])) for pair in ends]
        column = totals[self._place_of]
        for peer in peers:
            own = self._places[self._place_of[peer.row]]
            column[peer.row] -= self._charge(own, own)
        return column

    def _cost(self, here: _Place, there: _Place) -> int | None:
        key = (ZONE, here[1], there[1]) if here[0] == there[0] else (REGION, here[0], there[0])
        return self._entries[key].network_cost if key in self._entries else None

    def _vote(self, here: _Place, there: _Place, limit: int) -> int:
        if not any(there):
            return -1
        if here == there:
            return 1
        cost = self._cost(here, there)
        return 0 if cost is None else 1 if cost <= limit else -1

    def _charge(self, here: _Place, there: _Place) -> int:
        if not any(there):
            return _UNKNOWN
        cost = _SAME_ZONE if here == there else self._cost(here, there)
        return _UNKNOWN if cost is None else cost


def _places(table: NodeTable) -> tuple[list[_Place], Ints]:
    numbers: dict[_Place, int] = {}
    labelled = (info.node.metadata.labels for info in table.infos)
    of_node = [
        numbers.setdefault((each.get(REGION, ""), each.get(ZONE, "")), len(numbers)) for each in labelled
    ]
    return list(numbers), np.array(of_node, np.int64)
