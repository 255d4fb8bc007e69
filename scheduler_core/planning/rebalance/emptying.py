"""Which nodes can be emptied, all together."""

import numpy as np

from scheduler_core.inspection.load import requested_share
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.question import Progress
from scheduler_core.planning.rebalance.mover import ImmovableError, Mover
from scheduler_core.planning.rebalance.plan import RebalanceResult, UnresolvedPod, originals_of
from scheduler_core.planning.rebalance.policy import DeschedulerPolicy
from scheduler_core.planning.rebalance.protections import EvictionLimits, EvictionProtections, eviction_order
from scheduler_core.planning.rebalance.reading import ParsedPolicy
from scheduler_core.planning.rebalance.strategies import SideEffects
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask

_STRATEGY = "EmptyNodes"
_REASON = "its node is to be emptied"
_STAYS = "it keeps its node from being emptied"
_MOVES_IN = "it would move here from a node that is emptied, and keep this one in use"


def emptiest_first(state: ClusterState, chosen: Mask) -> list[str]:
    fullness = np.maximum(requested_share(state, "cpu"), requested_share(state, "memory"))
    return [state.nodes.names[row] for row in np.argsort(fullness, kind="stable") if chosen[row]]


class NodeEmptier:
    """Fills in the plan for the goal "empty"."""

    def __init__(
        self, mover: Mover, reading: ParsedPolicy, progress: Progress, plan: RebalanceResult
    ) -> None:
        self._mover = mover
        self._protections = EvictionProtections(mover, reading.evictor)
        self._policy = reading.policy
        self._progress = progress
        self._side_effects = SideEffects(mover)
        self._plan = plan

    def run(self, names: list[str]) -> None:
        """Finds the nodes one at a time. Then plans again with all cordoned, so that no pod moves twice."""
        self._round(names, EvictionLimits(DeschedulerPolicy()))
        while True:
            self._mover.cluster.undo(0)
            names = self._plan.emptied
            self._mover.cordon(names)
            self._round(names, EvictionLimits(self._policy))
            if self._plan.emptied == names:
                return

    def _round(self, names: list[str], limits: EvictionLimits) -> None:
        plan = self._plan
        plan.emptied, plan.moves = [], []
        for done, name in enumerate(names):
            self._progress(done, len(names))
            mark = len(self._mover.cluster.changes)
            if failure := self._empty(name, limits):
                self._mover.cluster.undo(mark)
                key, obstacle = failure[0].key, failure[1]
                original = originals_of(plan.moves).get(key)
                reason = _MOVES_IN if original else _STAYS
                plan.unresolved.append(UnresolvedPod(original or key, name, _STRATEGY, reason, obstacle))
            else:
                plan.emptied.append(name)

    def _empty(self, name: str, limits: EvictionLimits) -> tuple[Pod, str] | None:
        """Returns the pod that keeps the node in use, and why."""
        mover, moves = self._mover, []
        infos = sorted(mover.state.node_pods(name).pods, key=eviction_order)
        pods = [
            info.pod for info in infos if not (mover.belongs_to_its_node(info.pod) or info.pod.terminating)
        ]
        for pod in pods:
            if obstacle := self._protections.objection(pod) or mover.held_back([pod]):
                return pod, obstacle
        if obstacle := limits.objection(*pods):
            return pods[0], obstacle
        culprit = self._side_effects.watch(pods)
        mover.cordon([name])
        for pod in pods:
            try:
                relocation = mover.relocate(pod)
            except ImmovableError as error:
                return pod, str(error)
            if relocation.node in (name, *self._plan.emptied):
                return pod, f"it tolerates the cordon, and the scheduler would put it on {relocation.node}"
            moves.append(mover.record(relocation, _STRATEGY, _REASON))
        if spoiler := culprit():
            return spoiler, "its leaving would break a spread, affinity or network rule"
        limits.spend(*pods)
        self._plan.moves += moves
        return None
