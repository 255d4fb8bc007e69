"""Pods on nodes that were tainted or relabelled after they arrived."""

import numpy as np

from scheduler_core.objects.node import Taint
from scheduler_core.planning.rebalance.policy import AffinityViolationArgs, TaintsArgs
from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy, open_to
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
