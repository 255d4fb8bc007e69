"""Which moves let a pod fit."""

from functools import cached_property
from itertools import islice

import numpy as np

from scheduler_core.framework.plugin import PluginError
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.device_claims import claims_of
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.causes import FilterFailures
from scheduler_core.planning.rebalance.mover import ImmovableError, Mover, Relocation
from scheduler_core.planning.rebalance.protections import EvictionLimits, EvictionProtections, eviction_order
from scheduler_core.planning.rebalance.reading import ParsedPolicy
from scheduler_core.planning.rebalance.strategies import SideEffects
from scheduler_core.plugins.dynamic_resources import DynamicResources
from scheduler_core.scheduling.vacating import vacate
from scheduler_core.state.pod_info import PodInfo

_NODES_TRIED = 12
_RETRIES = 3


def moves_for(mover: Mover, pod: Pod, reading: ParsedPolicy) -> list[Relocation]:
    """The fewest moves found, all off one node; the mover is left with them made and the pod placed.

    The pod waits in the queue, so it takes the room before the replacements come for theirs.
    """
    clearing = _RoomMaker(mover, pod, reading)
    mark, best = len(mover.cluster.changes), None
    for node in clearing.promising_nodes():
        relocations = clearing.attempt(node)
        changes = mover.cluster.undo(mark)
        if relocations and (best is None or len(relocations) < len(best[0])):
            best = relocations, changes
            if len(relocations) == 1:
                break
    if best is None:
        return []
    mover.cluster.apply(best[1])
    return best[0]


class _RoomMaker:
    """Tries to make room for one pod by moving others off a node."""

    def __init__(self, mover: Mover, pod: Pod, reading: ParsedPolicy) -> None:
        self._mover = mover
        self._pod = pod
        self._protections = EvictionProtections(mover, reading.evictor)
        self._limits = EvictionLimits(reading.policy)

    @cached_property
    def _side_effects(self) -> SideEffects:
        return SideEffects(self._mover)

    def promising_nodes(self) -> list[str]:
        try:
            obstacles = FilterFailures.of(self._mover.state, self._pod, self._mover.scheduler)
        except PluginError:
            return []
        # Preemption frees no device, so that objection is called lasting. A move does free one.
        lasting = obstacles.lasting()
        for plugin, codes in obstacles.codes.items():
            if isinstance(plugin, DynamicResources):
                for row in np.flatnonzero(codes).tolist():
                    lasting[row] -= obstacles.is_lasting(plugin, row) and self._has_claims(row)
        rows = np.flatnonzero((lasting == 0) & (obstacles.count() > 0))
        rows = rows[np.lexsort((obstacles.lack()[rows], obstacles.count()[rows]))]
        names = (obstacles.nodes.table.names[row] for row in rows.tolist())
        return list(islice(filter(self._movable, names), _NODES_TRIED))

    def _has_claims(self, row: int) -> bool:
        state = self._mover.state
        return any(
            claims_of(state.catalog, info.pod) for info in state.node_pods(state.nodes.names[row]).pods
        )

    def attempt(self, node: str) -> list[Relocation]:
        mover, movable = self._mover, self._movable(node)
        mark = len(mover.cluster.changes)
        for _ in range(_RETRIES):
            leavers = self._in_the_way(node, movable)
            if not leavers or self._limits.objection(*leavers):
                break
            relocations, stayer = self._carry_out(node, leavers)
            if stayer is None:
                return relocations
            mover.cluster.undo(mark)
            movable = [each for each in movable if each.shape is not PodInfo(stayer).shape]
        return []

    def _movable(self, node: str) -> list[PodInfo]:
        return [
            info
            for info in sorted(self._mover.state.node_pods(node).pods, key=eviction_order)
            if not (self._protections.objection(info.pod) or self._mover.held_back([info.pod]))
        ]

    def _in_the_way(self, node: str, movable: list[PodInfo]) -> list[Pod]:
        """Removes them all, then puts back each one that still leaves room, the most important first."""
        cluster, now = RecordingCluster(self._mover.state), self._mover.now
        marks = []
        for info in movable:
            marks.append(len(cluster.changes))
            vacate(cluster, [info.pod], now)
        leavers: list[Pod] = []
        for info in reversed(movable) if self._fits(node) else ():
            # Pods may share a claim, so each is put back by undoing all that came after it.
            cluster.undo(marks.pop())
            vacate(cluster, leavers, now)
            if not self._fits(node):
                leavers.append(info.pod)
        cluster.undo()
        return leavers

    def _fits(self, node: str) -> bool:
        obstacles = FilterFailures.of(self._mover.state, self._pod, self._mover.scheduler)
        return not (obstacles.blanket or obstacles.at(obstacles.nodes.table.row_of[node]))

    def _carry_out(self, node: str, leavers: list[Pod]) -> tuple[list[Relocation], Pod | None]:
        """The moves, or the pod that cannot move."""
        mover, relocations, current = self._mover, [], leavers[0]
        culprit = self._side_effects.watch(leavers)
        try:
            if mover.held_back(leavers):
                return [], current
            replacements = [mover.evict(current := each) for each in leavers]
            mover.land(self._pod, node)
            for current, replacement in zip(leavers, replacements, strict=True):
                relocations.append(Relocation(current, mover.land(replacement)))
        except ImmovableError:
            return [], current
        return relocations, culprit()
