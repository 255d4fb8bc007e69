"""What NetworkTopology's PreFilter works out for the later stages."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set

import numpy as np

from scheduler_core.network.app_groups import AppGroupRole, cost_entries
from scheduler_core.network.demand import NetworkDemand, Paths, UnmetNeed
from scheduler_core.network.elements import NetworkAssumptions
from scheduler_core.network.graph import graph_of
from scheduler_core.network.ledger import ledger_of
from scheduler_core.network.rules import PlacedPod, TermFinder, TermMatch
from scheduler_core.objects.app_groups import Cost
from scheduler_core.objects.node import REGION, ZONE
from scheduler_core.plugins.network_topology.filtering import FailureCodes, NetworkFailure, filter_codes
from scheduler_core.state.arrays import Column, Ints, Mask, numbered
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView

_SAME_ZONE, _UNKNOWN = 1, 100

_Place = tuple[str, str]
"""A region and a zone."""


class PreFilterState:
    """One pod's network rules, worked out against one state."""

    def __init__(
        self,
        rules: TermFinder,
        pod: PodInfo,
        term_matches: Sequence[TermMatch],
        assumptions: NetworkAssumptions,
    ) -> None:
        self._rules, self._pod, self._assumptions = rules, pod, assumptions
        self.term_matches = term_matches
        self.graph = graph_of(rules.state, assumptions)
        self.holds_bandwidth = any(matched.term.min_bandwidth_bps for matched in term_matches)
        self.ledger = ledger_of(rules.state, assumptions, pod.key) if self.holds_bandwidth else None
        self._version = self.ledger and self.ledger.version
        self.demand = NetworkDemand(rules, self.graph, self.ledger, term_matches, {pod.key})
        role = rules.role(pod)
        self.costs = AppGroupCosts(rules, role, pod.key, assumptions) if role else None
        self.code_table = FailureCodes()
        self._codes: Column | None = None
        self._overlay_codes: dict[tuple[int, frozenset[str], tuple[str, ...]], int] = {}
        self._involved: dict[str, bool] = {}

    @property
    def filters(self) -> bool:
        """Whether Filter must run. An `Any` term that is met now counts, as preemption may break it."""
        return any(matched.term.hard and matched.others for matched in self.term_matches) or bool(
            self.costs and self.costs.needed
        )

    def is_current(self) -> bool:
        """Whether the state's links and other pods are as they were."""
        ledger = self.ledger
        same_graph = self.graph is graph_of(self._rules.state, self._assumptions)
        return bool(
            ledger and same_graph and ledger.version is self._version and ledger.awaits_only(self._pod.key)
        )

    def codes(self, nodes: NodeView) -> Column:
        if self._codes is None:
            free = self.ledger.free if self.ledger else self.graph.capacity
            self._codes = filter_codes(self.demand, free, self.code_table)
        codes = nodes.take(self._codes)
        if nodes.has_overlay:
            codes = self._revised(nodes, codes.copy())
        if self.costs and self.costs.needed and (too_costly := self.costs.too_costly(nodes)).any():
            codes = np.where(too_costly, np.uint8(self.code_table.code(NetworkFailure("Cost"))), codes)
        return codes

    def _revised(self, nodes: NodeView, codes: Column) -> Column:
        """Solves again the nodes where an overlay adds or removes a pod that has network rules."""
        gone: dict[int, set[str]] = {}
        added: dict[int, list[PodInfo]] = {}
        for row, info, sign in nodes.overlay_pods():
            if sign > 0:
                added.setdefault(row, []).append(info)
            elif self._is_involved(info):
                gone.setdefault(row, set()).add(info.key)
        rows = nodes.row_numbers
        for position in np.flatnonzero(np.isin(rows, [*gone, *added])).tolist():
            row = rows.item(position)
            key = row, frozenset(gone.get(row, ())), tuple(each.key for each in added.get(row, ()))
            if key not in self._overlay_codes:
                found = self._solve_with_overlay(row, key[1], added.get(row, ()))
                self._overlay_codes[key] = self.code_table.code_of(found)
            codes[position] = self._overlay_codes[key]
        return codes

    def _is_involved(self, other: PodInfo) -> bool:
        if (involved := self._involved.get(other.key)) is None:
            involved = self._involved[other.key] = bool(
                (self.ledger and self.ledger.flows_of(other.key))
                or any(
                    matched.term.any_peer and matched.term.matches(other.identity)
                    for matched in self.term_matches
                )
            )
        return involved

    def _solve_with_overlay(self, row: int, gone: Set[str], added: Sequence[PodInfo]) -> Paths | UnmetNeed:
        rules, absent = self._rules, {self._pod.key, *gone}
        arrivals = [PlacedPod(each.key, row, each) for each in added]
        term_matches = [
            TermMatch(
                term, others + [each for each in arrivals if own and term.matches(each.info.identity)], own
            )
            for term, others, own in self.term_matches
        ]
        demand = NetworkDemand(rules, self.graph, self.ledger, term_matches, absent)
        # A nominated pod keeps the bandwidth that it will need, as it keeps its cpu.
        for nominee in added if self.ledger else ():
            rival = NetworkDemand(rules, self.graph, self.ledger, rules.term_matches(nominee), absent)
            rival.room = demand.room
            if not isinstance(paths := rival.solve(row), UnmetNeed):
                for need, route in paths:
                    demand.room.add(route, -need.bandwidth)
        return demand.solve(row)


class AppGroupCosts:
    """The network costs from each node to the pods that one pod's workload is connected to."""

    def __init__(
        self, rules: TermFinder, role: AppGroupRole, pod: str, assumptions: NetworkAssumptions
    ) -> None:
        def placed(other: AppGroupRole) -> list[PlacedPod]:
            return [each for each in rules.matching(other.pods) if each.key != pod]

        table = rules.state.nodes
        self._role = role
        self._entries: Mapping[tuple[str, str, str], Cost] = cost_entries(rules.state.catalog, assumptions)
        self._places, self._place_of = table.stable_memo.get("network places", lambda: _places(table))
        self.needed = [(peer, each.max_cost) for each in role.dependencies for peer in placed(each.on)]
        # Upstream's order places a workload before its dependencies, and then scores these as if alone.
        self._dependants = [] if self.needed else [peer for each in role.dependants for peer in placed(each)]

    def __bool__(self) -> bool:
        return bool(self.needed or self._dependants)

    def too_costly(self, nodes: NodeView) -> Mask:
        """The nodes from which more of its dependencies' pods exceed maxNetworkCost than do not."""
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
    labelled = (info.node.metadata.labels for info in table.infos)
    return numbered((each.get(REGION, ""), each.get(ZONE, "")) for each in labelled)
