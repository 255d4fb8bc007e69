"""What NetworkTopology's PreFilter works out for the later stages."""

from collections.abc import Sequence, Set

import numpy as np

from scheduler_core.network.demand import NetworkDemand, Paths, UnmetNeed
from scheduler_core.network.elements import NetworkAssumptions
from scheduler_core.network.graph import graph_of
from scheduler_core.network.ledger import ledger_of
from scheduler_core.network.rules import PlacedPod, TermFinder, TermMatch
from scheduler_core.plugins.network_topology.costs import AppGroupCosts
from scheduler_core.plugins.network_topology.filtering import FailureCodes, NetworkFailure, filter_codes
from scheduler_core.state.arrays import Column
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView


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
        """An `Any` term that is met now may bind the pod once preemption has taken a peer away."""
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
                self._overlay_codes[key] = (
                    self.code_table.code_of(found) if isinstance(found, UnmetNeed) else 0
                )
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
        term_matches = [
            TermMatch(
                term,
                [*others, *(PlacedPod(each.key, row, each) for each in added if term.matches(each.identity))],
                own,
            )
            if own
            else TermMatch(term, others, own)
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
