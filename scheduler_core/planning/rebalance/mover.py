"""Evicting pods and landing their replacements on a private state, in steps that can be taken back."""

from collections.abc import Hashable
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.controllers import kubelet, workloads
from scheduler_core.controllers.budgets import covering
from scheduler_core.controllers.evictions import exists_for_node, fate_of, outlives_eviction
from scheduler_core.controllers.operators import reaction_to_eviction
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.device_claims import claims_of, is_owner
from scheduler_core.objects.node import Node, cordoned
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod, is_healthy
from scheduler_core.objects.policy import PodDisruptionBudget
from scheduler_core.objects.workloads import StatefulSet, Workload
from scheduler_core.planning.causes import FilterFailures
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import some
from scheduler_core.planning.rebalance.plan import Move
from scheduler_core.planning.scenarios.draining import evictable
from scheduler_core.planning.scenarios.node_devices import sole_node
from scheduler_core.planning.simulation import Simulation
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

_NODE_RULES = ("NodeUnschedulable", "TaintToleration", "NodeAffinity")
_RISKS = {
    "lost": "its work would be lost",
    "stays": "it can come back only on its node",
    "unknown": "it may not come back",
}


class ImmovableError(Exception):
    """A pod cannot be moved. The message says why."""


class Relocation(NamedTuple):
    """An evicted pod, and its replacement on another node."""

    pod: Pod
    successor: Pod

    @property
    def node(self) -> str:
        return self.successor.spec.node_name


def likeness(info: PodInfo) -> Hashable:
    """Equal for replicas that their controller and the scheduler treat alike."""
    return info.shape, info.index_entries, info.pod.metadata.controller, is_healthy(info.pod)


class Mover:
    """Moves pods by evicting them and scheduling their replacements.

    Each replacement is ready before the next eviction, so budgets are judged as they were at the start.
    """

    def __init__(self, state: ClusterState, scheduler: Scheduler, now: datetime) -> None:
        self.original = state.catalog.fork()
        self.state = state.fork()
        self.scheduler = scheduler
        self.now = now
        for budget in self.original.all(PodDisruptionBudget):
            self.state.delete(budget.ref)
        context = QuestionContext(self.state, scheduler, now)
        self._simulation = Simulation(context, diagnose=False, preempt=False)
        self.cluster = self._simulation.cluster
        """Every change made so far. Undoing some takes moves back."""
        self._alike: dict[Hashable, Pod] = {}
        """A pending replacement for each kind of replica whose eviction has changed nothing else."""

    def cordon(self, names: list[str]) -> None:
        for node in filter(None, (self.state.get(Node, name) for name in names)):
            self.cluster.put(cordoned(node))

    def relocate(self, pod: Pod, node: str = "") -> Relocation:
        """Raises ImmovableError, and then has changed nothing."""
        mark = len(self.cluster.changes)
        try:
            if held := self.held_back([pod]):
                raise ImmovableError(held)
            return Relocation(pod, self.land(self.evict(pod), node))
        except ImmovableError:
            self.cluster.undo(mark)
            raise

    def preview(self, info: PodInfo) -> str | None:
        """The node that the pod's replacement would get, at a fraction of the cost of `relocate`.

        None unless a replica like it has been evicted before, and the scheduler simply picks a node.
        """
        pod, model = info.pod, self._alike.get(likeness(info))
        link = pod.metadata.controller
        if model is None or link is None or self.scheduler.group_of(model) or self.held_back([pod]):
            return None
        if claims_of(self.state.catalog, pod):
            return None
        # The name breaks ties.
        name = workloads.name_of_copy(self._view(), pod, link)
        model = replace(model, metadata=replace(model.metadata, name=name))
        self.state.delete(pod.ref)
        profile = self.scheduler.profile_named(model.spec.scheduler_name)
        decision = self.scheduler.decide(self.state, model, profile, preempt=False)
        self.state.put(pod)
        return decision.node if decision.outcome == "scheduled" else None

    def held_back(self, pods: list[Pod]) -> str | None:
        """Why the pods may not be evicted together."""
        blocked = evictable(self.original, pods)[1]
        return f"budget {blocked[0].budget} holds it: {blocked[0].reason}" if blocked else None

    def belongs_to_its_node(self, pod: Pod) -> bool:
        """Whether it is a daemon pod, a static pod, or one that an operator runs for each node."""
        return exists_for_node(self._view(), pod)

    def risk(self, pod: Pod) -> str | None:
        """Why the pod's work may not come back elsewhere. Earlier moves count against a Job's retries."""
        txn = self._view()
        if outlives_eviction(txn, pod):
            return "its node is not ready, so it would stay terminating"
        if (reaction := reaction_to_eviction(txn, pod)) and reaction.refusal:
            return reaction.refusal
        fate = fate_of(txn, pod)
        return None if fate.outcome == "recreated" else f"{_RISKS[fate.outcome]}: {fate.reason}"

    def _tie(self, pod: Pod) -> str | None:
        """Why a claim that the pod names would bring its replacement back to the same node."""
        link = pod.metadata.controller
        for claim in claims_of(self.state.catalog, pod):
            allocation = claim.status.allocation
            if is_owner(pod, claim) or not (allocation and sole_node(allocation.node_selector)):
                continue
            if others := [each.name for each in claim.status.reserved_for if each.name != pod.name]:
                return f"it shares ResourceClaim {claim.name} with {some(others)}, which ties it to its node"
            # Most replacements come while the pod still terminates, and so find the claim allocated.
            if not (link and link.kind == StatefulSet.kind) and self._node_is_open_to(pod):
                return f"its replacement would follow ResourceClaim {claim.name} back to its node"
        return None

    def _node_is_open_to(self, pod: Pod) -> bool:
        failures = FilterFailures.of(self.state, pod.on_node(""), self.scheduler)
        return bool(failures.passing(_NODE_RULES)[self.state.nodes.row_of[pod.spec.node_name]])

    def evict(self, pod: Pod) -> Pod:
        """Returns the pending replacement. Raises ImmovableError, and then has changed nothing."""
        if risk := self.risk(pod) or self._tie(pod):
            raise ImmovableError(risk)
        catalog = self.state.catalog
        changes = controllers.plan_evict(catalog, [pod], now=self.now, grace_seconds=0).changes
        gone = (old.key for old, new in changes if isinstance(old, Pod) and new is None)
        if others := [key for key in gone if key != pod.key]:
            raise ImmovableError(f"its controller would delete {some(others)} too")
        for new in (new for old, new in changes if old is None and isinstance(new, Pod)):
            if new.pending and workload_of(catalog, new) == workload_of(catalog, pod):
                if len(changes) == 2:
                    self._alike[likeness(PodInfo(pod))] = new
                self.cluster.apply(changes)
                return new
        waits = (workloads.obstacle_of(new) for _, new in changes if isinstance(new, Workload))
        if wait := next(filter(None, waits), None):
            raise ImmovableError(f"its replacement would have to wait: {wait}")
        raise ImmovableError("no controller would replace it with a pod for the scheduler to place")

    def land(self, pod: Pod, node: str = "") -> Pod:
        """Places the pod, on `node` if one is given. It never preempts. Raises ImmovableError."""
        position = len(self.cluster.changes)
        report = self._simulation.place(pod.nominated_to(node) if node else pod)
        if report.outcome == "scheduled" and node in ("", report.node):
            placed = self.state.get(Pod, pod.key) or pod
            if not (obstacle := kubelet.obstacle(self._view(), placed)):
                return placed
            self.cluster.undo(position)
            raise ImmovableError(f"it would not start, as {obstacle}")
        self.cluster.undo(position)
        filters = self.scheduler.profile_named(pod.spec.scheduler_name).filter
        if report.node or any(plugin.name in report.rejected_by for plugin in filters):
            raise ImmovableError(f"it does not fit on {node}" if node else "no node has a place for it")
        raise ImmovableError(report.message)

    def _view(self) -> CatalogTransaction:
        return CatalogTransaction(self.state.catalog, self.now)

    def record(self, relocation: Relocation, strategy: str, reason: str) -> Move:
        pod, successor = relocation
        budget = next((each.key for each in covering(self.original, pod)), None)
        return Move(pod.key, pod.spec.node_name, relocation.node, successor.key, strategy, reason, budget)
