"""The strategies that repair a broken rule: a taint, an affinity, a network need or a spread."""

from collections.abc import Hashable, Iterator

import numpy as np

from scheduler_core.inspection.spread import StatedConstraint, stated_by
from scheduler_core.network import BrokenRule
from scheduler_core.objects.node import Taint
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.rebalance.mover import Mover
from scheduler_core.planning.rebalance.policy import (
    AffinityViolationArgs,
    PodFilterArgs,
    SpreadArgs,
    TaintsArgs,
)
from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy, open_to, placed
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

    def complaint(self, info: PodInfo, row: int) -> str | None:
        taints = self._untolerated(info, row)
        return f"it does not tolerate {taints[0]}" if taints else None

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        return [len(self._untolerated(info, row))]

    def _untolerated(self, info: PodInfo, row: int) -> list[Taint]:
        return [
            taint
            for taint in self.state.nodes.node(row).spec.taints
            if self._counts(taint) and not any(each.covers(taint) for each in info.pod.spec.tolerations)
        ]

    def _counts(self, taint: Taint) -> bool:
        args, names = self.args, {taint.key, f"{taint.key}={taint.value}"}
        return (
            (
                taint.effect == "NoSchedule"
                or (taint.effect == "PreferNoSchedule" and args.include_prefer_no_schedule)
            )
            and names.isdisjoint(args.excluded_taints)
            and not (args.included_taints and names.isdisjoint(args.included_taints))
        )


class NodeAffinityStrategy(RebalanceStrategy):
    """Moves pods off nodes that do not match their node affinity."""

    name = "RemovePodsViolatingNodeAffinity"
    args_type = AffinityViolationArgs
    args: AffinityViolationArgs

    def complaint(self, info: PodInfo, row: int) -> str | None:
        if self._is_barred(info, row):
            return "its node no longer matches its selector or required affinity"
        return "another node matches its preferred affinity better" if self._regret(info, row) else None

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
        weights = table.memo.get(
            ("preferred weights", preferred),
            lambda: np.sum(
                [each.weight * table.matching_term(each.preference) for each in preferred], axis=0
            ),
        )
        return max(int(weights[open_to(table, info)].max(initial=0) - weights[row]), 0)


class PodAntiAffinityStrategy(RebalanceStrategy):
    """Moves pods away from pods that they must avoid."""

    name = "RemovePodsViolatingInterPodAntiAffinity"

    def complaint(self, info: PodInfo, row: int) -> str | None:
        term = next(self._broken(info, row), None)
        return f"anti-affinity to {term.selector} is broken in its {term.topology_key}" if term else None

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        return [len(list(self._broken(info, row)))]

    def _broken(self, info: PodInfo, row: int) -> Iterator[AffinityTerm]:
        """Its own terms, and other pods' terms against it."""
        for term in info.shape.terms:
            if term.role == "forbidden" and self._has_company(
                info, row, term, targets_of(self.state, [term])
            ):
                yield term
        for term in _concerning(self.state, info, "forbidden"):
            if self._has_company(info, row, term, Exactly(term)):
                yield term

    def _has_company(self, info: PodInfo, row: int, term: AffinityTerm, query: IndexQuery) -> bool:
        near = self.state.nodes.domains(term.topology_key).around(self.state.columns.count(query))[row]
        return bool(near > sum(map(query.accepts, info.index_entries)))


class PodAffinityStrategy(RebalanceStrategy):
    """Moves pods that are not near the pods that they need."""

    name = "RemovePodsViolatingInterPodAffinity"

    def complaint(self, info: PodInfo, row: int) -> str | None:
        term = next((each for each in _required(info) if self._bare(each)[row]), None)
        return f"no pod with {term.selector} is left in its {term.topology_key}" if term else None

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        """For its own terms and for those that it satisfies, the pods with no matching pod near."""
        terms = sorted({*_required(info), *_concerning(self.state, info, "required")}, key=repr)
        return [int(self.state.columns.count(Exactly(term)) @ self._bare(term)) for term in terms]

    def _bare(self, term: AffinityTerm) -> Mask:
        counts = self.state.columns.count(targets_of(self.state, [term]))
        bare: Mask = self.state.nodes.domains(term.topology_key).around(counts) == 0
        return bare


def _required(info: PodInfo) -> list[AffinityTerm]:
    return [term for term in info.shape.terms if term.role == "required"]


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

    def __init__(self, mover: Mover, args: PodFilterArgs, processed: Mask) -> None:
        super().__init__(mover, args, processed)
        self._scheduler = mover.scheduler
        self._version: object = None
        self._broken: list[BrokenRule] = []

    def complaint(self, info: PodInfo, row: int) -> str | None:
        rules = self._broken_around(info)
        return next((each.message for each in rules if info.key in (each.pod, each.peer)), None)

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        return [len(self._broken_around(info))]

    def _broken_around(self, info: PodInfo) -> list[BrokenRule]:
        """All the cluster's broken rules, or none for a pod that has no part in any rule."""
        index_keys = NetworkTerm.keys_concerning(info.identity)
        entries = (
            *info.network_terms,
            *(entry for index_key in index_keys for entry in self.state.pod_index.entries_at(index_key)),
        )
        if not any(isinstance(each, NetworkTerm) and each.hard for each in entries):
            return []
        if self._version != (version := self.state.catalog.version(Pod)):
            self._version, self._broken = version, network_of(self.state, self._scheduler).broken_rules()
        return self._broken


class TopologySpreadStrategy(RebalanceStrategy):
    """Moves pods that break a spread constraint. Like the descheduler, it ignores minDomains."""

    name = "RemovePodsViolatingTopologySpreadConstraint"
    point = "balance"
    args_type = SpreadArgs
    args: SpreadArgs

    def __init__(self, mover: Mover, args: SpreadArgs, processed: Mask) -> None:
        super().__init__(mover, args, processed)
        self.rules = self._stated()
        self._by_key: dict[Hashable, list[StatedConstraint]] = {}
        for each in self.rules:
            for anchor in each.rule.selector.anchors or (None,):
                self._by_key.setdefault((each.holder.identity.namespace, anchor), []).append(each)
        self._counting: dict[PodIdentity, list[StatedConstraint]] = {}

    def complaint(self, info: PodInfo, row: int) -> str | None:
        for each in self._rules_counting(info):
            spread = each.on(self.state)
            if spread.reach.nodes[row]:
                counts, domain = spread.per_domain[spread.reach.domains], spread.domains.of_node[row]
                own, least, allowed = spread.per_domain[domain], counts.min(), spread.constraint.max_skew
                # Taking pods from a domain at or below the mean only makes work for later moves.
                if own > least + allowed and own > counts.mean():
                    place = f"{spread.constraint.topology_key}={spread.domains.values[domain]}"
                    return f"{place} has {own} of {spread.selector} against {least}; maxSkew is {allowed}"
        return None

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        return [_excess(each.on(self.state)) for each in self._rules_counting(info)]

    def _stated(self) -> list[StatedConstraint]:
        actions = {*(self.args.constraints or (HARD,)), *[SOFT] * self.args.include_soft_constraints}
        stated = stated_by(placed(self.state), sorted(actions))
        return list(
            {(each.counted, each.reach, each.rule.constraint.max_skew): each for each in stated}.values()
        )

    def _rules_counting(self, info: PodInfo) -> list[StatedConstraint]:
        identity = info.identity
        if identity not in self._counting:
            self._counting[identity] = [
                each
                for anchor in (None, *identity.label_items)
                for each in self._by_key.get((identity.namespace, anchor), ())
                if each.rule.selector.matches(identity.labels)
            ]
        return self._counting[identity]


def _excess(spread: Spread) -> int:
    counts = spread.per_domain[spread.reach.domains]
    return (
        int(np.clip(counts - counts.min() - spread.constraint.max_skew, 0, None).sum()) if counts.size else 0
    )
