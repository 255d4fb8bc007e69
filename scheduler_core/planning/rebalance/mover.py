"""Evicting pods and landing their replacements on a private state, in steps that can be taken back."""

from datetime import datetime
from typing import NamedTuple

from scheduler_core import controllers
from scheduler_core.controllers.budgets import covering
from scheduler_core.framework.plugin import Refused
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import PodDisruptionBudget
from scheduler_core.planning.rebalance.plan import Move
from scheduler_core.planning.scenarios.evictions import evictable
from scheduler_core.state import ClusterState


class ImmovableError(Exception):
    """Says why the pod has to stay."""


class Relocation(NamedTuple):
    pod: Pod
    successor: Pod

    @property
    def node(self) -> str:
        return self.successor.spec.node_name


class Mover:
    """Each replacement is ready before the next eviction, so budgets stay as they were and are set aside."""

    def __init__(self, state: ClusterState, scheduler: Scheduler, now: datetime) -> None:
        self.original = state.catalog.fork()
        self.state = state.fork()
        self.scheduler = scheduler
        self.now = now
        self.journal: list[Change] = []
        for budget in self.original.all(PodDisruptionBudget):
            self.state.delete(budget.ref)

    def make(self, changes: list[Change]) -> None:
        for change in changes:
            made = self.state.put(change.new) if change.new else self.state.delete(change.subject.ref)
            self.journal += [made] if made else []

    def undo(self, mark: int) -> list[Change]:
        """Back to when the journal had this length. Returns the changes that would redo it."""
        undone, self.journal[mark:] = self.journal[mark:], []
        self.state.apply(Change(new, old) for old, new in reversed(undone))
        return undone

    def relocate(self, pod: Pod, node: str = "") -> Relocation:
        """Raises ImmovableError, and then has changed nothing."""
        mark = len(self.journal)
        try:
            if held := self.held_back([pod]):
                raise ImmovableError(held)
            return Relocation(pod, self.land(self.evict(pod), node))
        except ImmovableError:
            self.undo(mark)
            raise

    def held_back(self, pods: list[Pod]) -> str | None:
        """Why the pods may not be evicted together."""
        blocked = evictable(self.original, pods)[1]
        return f"budget {blocked[0].budget} holds it: {blocked[0].reason}" if blocked else None

    def evict(self, pod: Pod) -> Pod:
        """Returns the pending replacement."""
        changes = controllers.plan_evict(self.state.catalog, [pod], now=self.now, grace_seconds=0).changes
        for old, new in changes:
            if old is None and isinstance(new, Pod) and new.pending:
                self.make(changes)
                return new
        raise ImmovableError("nothing would make it anew for the scheduler to place")

    def land(self, pod: Pod, node: str = "") -> Pod:
        """Where the scheduler chooses, or on a node that it chose before. It never preempts."""
        profile = self.scheduler.profile_named(pod.spec.scheduler_name)
        decision = self.scheduler.decide(self.state, pod.nominated_to(node) if node else pod, profile)
        if decision.outcome != "scheduled" or node not in ("", decision.node):
            raise ImmovableError(f"it does not fit on {node}" if node else "no node has a place for it")
        cluster = RecordingCluster(self.state)
        try:
            self.scheduler.reserve(cluster, decision)
        except Refused as refusal:
            raise ImmovableError(refusal.message) from None
        finally:
            self.journal += cluster.changes
        self.make(controllers.settle(self.state.catalog, cluster.changes, now=self.now).changes)
        return self.state.get(Pod, pod.key) or pod

    def record(self, relocation: Relocation, strategy: str, reason: str) -> Move:
        pod, successor = relocation
        budget = next((each.key for each in covering(self.original, pod)), None)
        return Move(pod.key, pod.spec.node_name, relocation.node, successor.key, strategy, reason, budget)
