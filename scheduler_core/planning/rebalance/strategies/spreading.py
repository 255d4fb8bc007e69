"""Replicas that crowd one node, and pods that crowd one domain."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from scheduler_core.inspection.spread import StatedConstraint, stated_by
from scheduler_core.planning.rebalance.mover import Mover
from scheduler_core.planning.rebalance.policy import DuplicatesArgs, SpreadArgs
from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy, open_to, placed
from scheduler_core.plugins.spread_rules import HARD, SOFT, Spread
from scheduler_core.state.arrays import Mask
from scheduler_core.state.index_entries import PodIdentity
from scheduler_core.state.pod_info import PodInfo


class DuplicatesStrategy(RebalanceStrategy):
    """Moves pods off a node that has more than its even share of a controller's pods."""

    name = "RemoveDuplicates"
    point = "balance"
    args_type = DuplicatesArgs
    args: DuplicatesArgs
    is_rule = False

    def __init__(self, mover: Mover, args: DuplicatesArgs, processed: Mask) -> None:
        super().__init__(mover, args, processed)
        self._sizes: Counter[Hashable] = Counter()
        examples = {}
        for info in placed(self.state):
            if family := self._family(info):
                self._sizes[family] += 1
                examples[family] = info
        self._shares = {
            family: self._share(examples[family], size) for family, size in self._sizes.items() if size > 1
        }

    def complaint(self, info: PodInfo, row: int) -> str | None:
        family = self._family(info)
        if family in self._shares and (count := self._count(family, row)) > self._shares[family]:
            return (
                f"{count} pods of its controller share the node, where {self._shares[family]} would be even"
            )
        return None

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        if (family := self._family(info)) not in self._shares:
            return []
        return [sum(max(self._count(family, each) - self._shares[family], 0) for each in ends)]

    def _family(self, info: PodInfo) -> Hashable:
        pod = info.pod
        owner = pod.metadata.controller
        if owner is None or owner.kind in self.args.exclude_owner_kinds or pod.terminating:
            return None
        return pod.namespace, owner.kind, owner.name, frozenset(each.image for each in pod.spec.containers)

    def _share(self, info: PodInfo, size: int) -> int:
        nodes = int(np.count_nonzero(open_to(self.state.nodes, info) & self.processed))
        return -(-size // nodes) if nodes > 1 else size

    def _count(self, family: Hashable, row: int) -> int:
        neighbours = self.state.node_pods(self.state.nodes.names[row]).pods
        return sum(self._family(each) == family for each in neighbours)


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
