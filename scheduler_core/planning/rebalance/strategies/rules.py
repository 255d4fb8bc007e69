"""The strategies that repair a broken rule: a taint, an affinity, a network need or a spread."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.inspection.load import placed_pods
from scheduler_core.inspection.spread import StatedConstraint, stated_by
from scheduler_core.network import BrokenRule
from scheduler_core.objects.node import Taint
from scheduler_core.objects.pod import Pod, PodSpec
from scheduler_core.objects.selectors import SelectorIndex
from scheduler_core.planning.rebalance.policy import AffinityViolationArgs, SpreadArgs, TaintsArgs
from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy, open_to
from scheduler_core.plugins.inter_pod_affinity import targets_of
from scheduler_core.plugins.network_topology import network_of
from scheduler_core.plugins.spread_rules import HARD, SOFT, Spread
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.index_entries import AffinityTerm, Exactly, IndexQuery, NetworkTerm, PodIdentity
from scheduler_core.state.pod_info import PodInfo


class NodeTaintsStrategy(RebalanceStrategy):
    """Moves pods off nodes whose taints they do not tolerate."""

    name = "RemovePodsViolatingNodeTaints"
    args_type = TaintsArgs
    args: TaintsArgs

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        for taint in self.state.nodes.node(row).spec.taints:
            if self._counts(taint) and not any(each.covers(taint) for each in info.pod.spec.tolerations):
                yield f"it does not tolerate {taint}"

    def _counts(self, taint: Taint) -> bool:
        args, names = self.args, {taint.key, f"{taint.key}={taint.value}"}
        effects = ("NoSchedule", "PreferNoSchedule") if args.include_prefer_no_schedule else ("NoSchedule",)
        included = not args.included_taints or not names.isdisjoint(args.included_taints)
        return taint.effect in effects and included and names.isdisjoint(args.excluded_taints)


class NodeAffinityStrategy(RebalanceStrategy):
    """Moves pods off nodes that do not match their node affinity."""

    name = "RemovePodsViolatingNodeAffinity"
    args_type = AffinityViolationArgs
    args: AffinityViolationArgs

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        if self._is_barred(info, row):
            yield "its node no longer matches its selector or required affinity"
        elif self._regret(info, row):
            yield "another node matches its preferred affinity better"

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[float]:
        return [np.inf if self._is_barred(info, row) else self._regret(info, row)]

    def _checks(self, kind: str) -> bool:
        return any(each.startswith(kind) for each in self.args.node_affinity_type)

    def _is_barred(self, info: PodInfo, row: int) -> bool:
        return not self.state.nodes.allowed_for(info.shape)[row] and self._checks("required")

    def _regret(self, info: PodInfo, row: int) -> int:
        """The preferred weight that the best node has over this one."""
        table, preferred = self.state.nodes, info.shape.spec.affinity.node_affinity.preferred
        if not (preferred and self._checks("preferred")):
            return 0
        matches = (each.weight * table.matching_term(each.preference) for each in preferred)
        weights = table.memo.get(("preferred weights", preferred), lambda: np.sum(list(matches), axis=0))
        return max(int(weights[open_to(table, info)].max(initial=0) - weights[row]), 0)


class PodAntiAffinityStrategy(RebalanceStrategy):
    """Moves pods away from pods that they must avoid."""

    name = "RemovePodsViolatingInterPodAntiAffinity"

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        """Its own terms, and other pods' terms against it."""
        terms: list[tuple[AffinityTerm, IndexQuery]]
        terms = [(term, targets_of(self.state, [term])) for term in _own_terms(info, "forbidden")]
        terms += [(term, Exactly(term)) for term in _concerning(self.state, info, "forbidden")]
        for term, query in terms:
            near = self.state.nodes.domains(term.topology_key).around(self.state.columns.count(query))[row]
            if near > sum(map(query.accepts, info.index_entries)):
                yield f"anti-affinity to {term.selector} is broken in its {term.topology_key}"


class PodAffinityStrategy(RebalanceStrategy):
    """Moves pods that are not near the pods that they need."""

    name = "RemovePodsViolatingInterPodAffinity"

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        for term in _own_terms(info, "required"):
            if self._bare(term)[row]:
                yield f"no pod with {term.selector} is left in its {term.topology_key}"

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        """For its own terms and for those that it satisfies, the pods with no matching pod near."""
        terms = sorted({*_own_terms(info, "required"), *_concerning(self.state, info, "required")}, key=repr)
        return [int(self.state.columns.count(Exactly(term)) @ self._bare(term)) for term in terms]

    def _bare(self, term: AffinityTerm) -> Mask:
        counts = self.state.columns.count(targets_of(self.state, [term]))
        bare: Mask = self.state.nodes.domains(term.topology_key).around(counts) == 0
        return bare


def _own_terms(info: PodInfo, role: str) -> list[AffinityTerm]:
    return [term for term in info.shape.terms if term.role == role]


def _concerning(state: ClusterState, info: PodInfo, role: str) -> list[AffinityTerm]:
    """The placed pods' terms that match this pod."""
    found = [
        entry
        for index_key in info.identity.term_keys
        for entry in state.pod_index.entries_at(index_key)
        if isinstance(entry, AffinityTerm)
        and entry.role == role
        and entry.matches(info.identity, state.namespace_labels(info.identity.namespace))
    ]
    return sorted(found, key=repr) if len(found) > 1 else found


class NetworkAffinityStrategy(RebalanceStrategy):
    """Moves pods whose latency or bandwidth needs are not met. Either pod of a pair may move."""

    name = "RemovePodsViolatingNetworkAffinity"

    def prepare(self) -> None:
        self._version: object = None
        self._broken: list[BrokenRule] = []

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        return (each.message for each in self._broken_around(info) if info.key in (each.pod, each.peer))

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        return [len(self._broken_around(info))]

    def _broken_around(self, info: PodInfo) -> list[BrokenRule]:
        """All the cluster's broken rules, or none for a pod that has no part in any rule."""
        index_keys = NetworkTerm.keys_concerning(info.identity)
        others = (entry for index_key in index_keys for entry in self.state.pod_index.entries_at(index_key))
        if not any(isinstance(each, NetworkTerm) and each.hard for each in (*info.network_terms, *others)):
            return []
        if self._version != (version := self.state.catalog.version(Pod)):
            self._version, self._broken = version, network_of(self.state, self.scheduler).broken_rules()
        return self._broken


class TopologySpreadStrategy(RebalanceStrategy):
    """Moves pods that break a spread constraint. Like the descheduler, it ignores minDomains."""

    name = "RemovePodsViolatingTopologySpreadConstraint"
    point = "balance"
    args_type = SpreadArgs
    args: SpreadArgs

    def prepare(self) -> None:
        actions = {*(self.args.constraints or (HARD,)), *[SOFT] * self.args.include_soft_constraints}
        stated = stated_by(placed_pods(self.state), sorted(actions))
        distinct = {(each.counted, each.reach, each.rule.constraint.max_skew): each for each in stated}
        self.rules = list(distinct.values())
        self._index = SelectorIndex(
            (each.holder.identity.namespace, each.rule.selector, each) for each in self.rules
        )
        self._counting: dict[PodIdentity, list[StatedConstraint]] = {}

    def in_order(self, pods: list[PodInfo]) -> list[PodInfo]:
        """As in the descheduler, pods that choose their nodes go last, whatever their priority."""
        return sorted(pods, key=lambda info: _chooses_nodes(info.shape.spec)) if self.rules else pods

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        for each in self._rules_counting(info):
            spread = each.on(self.state)
            if spread.reach.nodes[row]:
                counts, domain = spread.per_domain[spread.reach.domains], spread.domains.of_node[row]
                own, least, allowed = spread.per_domain[domain], counts.min(), spread.constraint.max_skew
                # Taking pods from a domain at or below the mean only makes work for later moves.
                if own > least + allowed and own > counts.mean():
                    place = f"{spread.constraint.topology_key}={spread.domains.values[domain]}"
                    yield f"{place} has {own} of {spread.selector} against {least}; maxSkew is {allowed}"

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        return [_excess(each.on(self.state)) for each in self._rules_counting(info)]

    def _rules_counting(self, info: PodInfo) -> list[StatedConstraint]:
        identity = info.identity
        if identity not in self._counting:
            self._counting[identity] = self._index.matching(identity.namespace, identity.labels)
        return self._counting[identity]


def _chooses_nodes(spec: PodSpec) -> bool:
    return bool(spec.node_selector or spec.affinity.node_affinity.terms)


def _excess(spread: Spread) -> int:
    counts = spread.per_domain[spread.reach.domains]
    allowed = counts.min() + spread.constraint.max_skew if counts.size else 0
    return int(np.maximum(counts - allowed, 0).sum())
