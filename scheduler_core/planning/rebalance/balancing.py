"""Moves pods until no strategy has a move left that helps.

Each strategy measures how far the cluster is from its goal: its strain. A move for a rule must lower that
rule's strain and raise no other rule's. A move for balance must raise no strain at all. So no state comes
twice, and planning again after the moves finds nothing to do.
"""

from collections.abc import Hashable
from typing import NamedTuple

from scheduler_core.inspection.load import placed_pods
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.question import Progress
from scheduler_core.planning.rebalance.mover import ImmovableError, Mover, Relocation, likeness
from scheduler_core.planning.rebalance.plan import Move, UnresolvedPod
from scheduler_core.planning.rebalance.protections import EvictionLimits, EvictionProtections, eviction_order
from scheduler_core.planning.rebalance.reading import ParsedPolicy
from scheduler_core.planning.rebalance.strategies import STRATEGIES, SideEffects, rises
from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo

_PROGRESS_EVERY = 256
_SAME_NODE = "the scheduler would put it back on the same node"


class _Refusal(NamedTuple):
    """Why a move was not made, with how many passes and moves there had been."""

    message: str
    passes: int
    moves: int


class Balancer:
    """Plans the moves for the goal "balance"."""

    def __init__(self, mover: Mover, reading: ParsedPolicy, processed: Mask, progress: Progress) -> None:
        self._mover = mover
        self._processed = processed
        self._progress = progress
        self._limits = EvictionLimits(reading.policy)
        self._protections = {
            STRATEGIES[each.name](mover, each.args, processed): EvictionProtections(mover, each.evictor)
            for each in reading.strategies
        }
        self.strategies = list(self._protections)
        self._judges = [*self.strategies, *SideEffects(mover).judges]
        self._refusals: dict[Hashable, _Refusal] = {}
        """Equal pods on a node share one refusal. It stands for its pass, and until the next move."""
        self._passes = 0
        self.moves: list[Move] = []
        self.unresolved: list[UnresolvedPod] = []

    def run(self) -> None:
        made = -1
        while made < len(self.moves):
            made, self.unresolved = len(self.moves), []
            pods = sorted(placed_pods(self._mover.state), key=eviction_order)
            for strategy in self.strategies:
                self._pass(strategy, strategy.in_order(pods))

    def _pass(self, strategy: RebalanceStrategy, pods: list[PodInfo]) -> None:
        strategy.begin_pass()
        state = self._mover.state
        row_of = state.nodes.row_of
        self._passes += 1
        for done, info in enumerate(pods):
            if not done % _PROGRESS_EVERY:
                self._progress(len(self.moves), 0)
            pod, node = info.pod, info.pod.spec.node_name
            row = row_of[node]
            if not self._processed[row] or info.identity.terminating:
                continue
            reason = next(strategy.complaints(info, row), None)
            if reason and strategy.covers(info) and state.get(Pod, info.key) is pod:
                obstacle = (
                    self._protections[strategy].objection(pod)
                    or strategy.restraint(info)
                    or self._limits.objection(pod)
                    or self._try(strategy, info, reason)
                )
                if obstacle:
                    self.unresolved.append(UnresolvedPod(info.key, node, strategy.name, reason, obstacle))

    def _try(self, strategy: RebalanceStrategy, info: PodInfo, reason: str) -> str | None:
        """Keeps the move, or says what is wrong with it."""
        pod, node = info.pod, info.pod.spec.node_name
        known = self._refusals.get(key := (strategy, node, likeness(info)))
        if known and (known.passes == self._passes or known.moves == len(self.moves)):
            return known.message
        try:
            relocation = self._helpful_move(strategy, info)
        except ImmovableError as error:
            self._refusals[key] = _Refusal(str(error), self._passes, len(self.moves))
            return str(error)
        self.moves.append(self._mover.record(relocation, strategy.name, reason))
        self._limits.spend(pod)
        strategy.moved(info)
        return None

    def _helpful_move(self, strategy: RebalanceStrategy, info: PodInfo) -> Relocation:
        mover, mark = self._mover, len(self._mover.cluster.changes)
        row_of = mover.state.nodes.row_of
        if not strategy.is_rule and (node := mover.preview(info)):
            if node == info.pod.spec.node_name:
                raise ImmovableError(_SAME_NODE)
            if harmed := next((each for each in self.strategies if each.overfills(info, row_of[node])), None):
                raise ImmovableError(_worse(node, harmed))
        relocation = mover.relocate(info.pod)
        ends = row_of[info.pod.spec.node_name], row_of[relocation.node]
        if ends[0] == ends[1]:
            mover.cluster.undo(mark)
            raise ImmovableError(_SAME_NODE)
        judges = [each for each in self._judges if each.is_rule or not strategy.is_rule]
        successor = PodInfo(relocation.successor)
        after = {each: each.strain(successor, ends[1], ends) for each in judges}
        changes = mover.cluster.undo(mark)
        before = {each: each.strain(info, ends[0], ends) for each in judges}
        if harmed := next((each for each in judges if rises(before[each], after[each])), None):
            raise ImmovableError(_worse(relocation.node, harmed))
        if not rises(after[strategy], before[strategy]):
            raise ImmovableError(f"the scheduler would put it on {relocation.node}, which is no better")
        mover.cluster.apply(changes)
        return relocation


def _worse(node: str, judge: RebalanceStrategy) -> str:
    return f"the scheduler would put it on {node}, which {judge.name} would count as worse"
