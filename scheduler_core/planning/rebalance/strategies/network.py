"""Pods whose latency or bandwidth needs are not met, because a link has changed."""

from scheduler_core.network import BrokenRule
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.rebalance.mover import Mover
from scheduler_core.planning.rebalance.policy import PodFilterArgs
from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy
from scheduler_core.plugins.network_topology import network_of
from scheduler_core.state.arrays import Mask
from scheduler_core.state.index_entries import NetworkTerm
from scheduler_core.state.pod_info import PodInfo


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
