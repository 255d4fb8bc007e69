"""Making a scenario's changes, with the eviction API for its drains. No pod is placed here."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np
from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.controllers import Plan, plan_delete
from scheduler_core.controllers.budgets import covering, is_healthy
from scheduler_core.controllers.transaction import too_many_pods
from scheduler_core.manifests import Bundle
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_NEW_PODS
from scheduler_core.objects.meta import Condition, KubeObject
from scheduler_core.objects.node import Node, Taint
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import BudgetStatus, PodDisruptionBudget
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.workloads import StatefulSet
from scheduler_core.planning.answer import AffectedPod, BlockedEviction
from scheduler_core.planning.context import existing
from scheduler_core.planning.question import Progress, refusal, some, unwatched, within
from scheduler_core.planning.scenarios.model import AddNodes, Delete, Nodes, Scale, Scenario, Step
from scheduler_core.planning.scenarios.new_nodes import NodeFactory
from scheduler_core.planning.scenarios.result import ScenarioResult, follows_node
from scheduler_core.plugins.node_unschedulable import CORDON
from scheduler_core.scheduling.controllers import Controller
from scheduler_core.state import ClusterState

_UNREACHABLE = "node.kubernetes.io/unreachable"
_UNREACHABLE_TAINTS = (Taint(_UNREACHABLE, "NoSchedule"), Taint(_UNREACHABLE, "NoExecute"))
_NODE_SILENT = Condition("Ready", "Unknown", "NodeStatusUnknown")
_POD_NOT_READY = Condition("Ready", "False")
_STATEFUL_NOTE = (
    "StatefulSet pods of a failed node are replaced only once the node is deleted or tainted "
    "node.kubernetes.io/out-of-service; that is taken to be done"
)


def apply_scenario(
    state: ClusterState, scenario: Scenario, *, now: datetime, progress: Progress = unwatched
) -> ScenarioResult:
    """Changes the state, which must be a private one. The pods that it displaces are left pending."""
    played = ScenarioResult(warnings=list(scenario.warnings))
    applier = ScenarioApplier(state, played, now)
    for index, step in enumerate(scenario.changes):
        with within(f"changes[{index}].{step.verb}", "scenario"):
            applier.make(step)
            if len(played.made) > MAX_NEW_PODS:
                raise too_many_pods()
        if index:
            progress(0, 0)
    # A later change may have removed a pod that a budget held back.
    played.blocked = [
        each for each in played.blocked if (pod := state.get(Pod, each.pod)) and pod.spec.node_name
    ]
    return played


class ScenarioApplier:
    """Makes a scenario's changes one by one, and records what they do to the pods."""

    def __init__(self, state: ClusterState, played: ScenarioResult, now: datetime) -> None:
        self.state = state
        self.played = played
        self.now = now

    def make(self, step: Step) -> None:
        if step.drain:
            self._drain(_chosen_nodes(self.state, step.drain))
        elif step.fail:
            self._fail(_chosen_nodes(self.state, step.fail))
        elif step.add_nodes:
            self._add_nodes(step.add_nodes)
        elif step.scale:
            self._scale(step.scale)
        elif step.apply:
            self._apply(step.apply.bundle.objects)
        elif step.delete:
            self._delete(step.delete)

    def _drain(self, nodes: list[Node]) -> None:
        for node in nodes:
            self.state.put(cordoned(node))
        held = {each.pod for each in self.played.blocked}
        pods = [pod for pod in self._pods_on(nodes) if not follows_node(pod) and pod.key not in held]
        if local := [pod.key for pod in pods if any(each.empty_dir is not None for each in pod.spec.volumes)]:
            self.played.warnings.append(
                f"the drain deletes the emptyDir data of {some(local)}; kubectl needs --delete-emptydir-data"
            )
        self.state.apply(Drain(self.played).evict(self.state, pods, self.now))

    def _fail(self, nodes: list[Node]) -> None:
        for node in nodes:
            status = replace(node.status, conditions=_with(node.status.conditions, _NODE_SILENT))
            self.state.put(_tainted(replace(node, status=status), _UNREACHABLE_TAINTS))
        leaving: list[Pod] = []
        staying: list[Pod] = []
        for pod in self._pods_on(nodes):
            stays = not pod.terminating and (follows_node(pod) or _outlasts(pod, _UNREACHABLE_TAINTS[1]))
            (staying if stays else leaving).append(pod)
        self._remove(leaving, "its node failed")
        self._strand([pod for pod in staying if pod.status.condition("Ready") is not _POD_NOT_READY])
        if any((link := pod.metadata.controller) and link.kind == StatefulSet.kind for pod in leaving):
            self.played.warnings.append(_STATEFUL_NOTE)

    def _strand(self, pods: list[Pod]) -> None:
        changes = []
        for pod in pods:
            status = replace(pod.status, conditions=_with(pod.status.conditions, _POD_NOT_READY))
            changes.append(self.state.put(replace(pod, status=status)))
            if not follows_node(pod):
                reason = f"it tolerates {_UNREACHABLE} for ever, so it stays on the failed node"
                self.played.stuck.append(AffectedPod(pod.key, pod.spec.node_name, reason))
        if changes:
            self._carry_out(controllers.settle(self.state.catalog, changes, now=self.now))

    def _add_nodes(self, wanted: AddNodes) -> None:
        factory = NodeFactory(self.state, wanted)
        names = factory.free_names(wanted.count)
        self._apply([each for name in names for each in factory.objects(name)])
        strays = [Change(None, pod) for name in names for pod in factory.stray_daemons(name)]
        self._carry_out(Plan(strays, factory.warnings))
        self.played.added_nodes += names

    def _scale(self, scale: Scale) -> None:
        workload: Any = existing(self.state, KINDS[scale.kind], f"{scale.namespace}/{scale.name}", "name")
        if (link := workload.metadata.controller) and link.kind == "Deployment":
            raise refusal("name", f"Deployment {link.name} sets its size; scale that instead")
        # Without its uid it is a manifest, which the controllers act on.
        metadata = replace(workload.metadata, uid="")
        self._apply(
            [replace(workload, metadata=metadata, spec=replace(workload.spec, replicas=scale.replicas))]
        )

    def _apply(self, objects: list[KubeObject]) -> None:
        before = {each.key: self.state.get(Node, each.key) for each in objects if isinstance(each, Node)}
        self._carry_out(controllers.plan_apply(self.state.catalog, Bundle(objects), now=self.now))
        for node in (each for each in objects if isinstance(each, Node)):
            if old := before[node.key]:
                added = [each for each in node.spec.taints if each.effect == "NoExecute"]
                added = [each for each in added if each not in old.spec.taints]
                expelled = [pod for pod in self._pods_on([node]) if not all(_outlasts(pod, t) for t in added)]
                self._remove(expelled, "a NoExecute taint expelled it")

    def _delete(self, target: Delete) -> None:
        kind = KINDS[target.kind]
        key = f"{target.namespace}/{target.name}" if kind.namespaced else target.name
        ref = existing(self.state, kind, key, "name").ref
        plan = plan_delete(self.state.catalog, [ref], now=self.now)
        self._carry_out(plan, "its node was deleted" if kind is Node else None)

    def _remove(self, pods: list[Pod], fate: str) -> None:
        if pods:
            self._carry_out(plan_delete(self.state.catalog, [pod.ref for pod in pods], now=self.now), fate)

    def _carry_out(self, plan: Plan, fate: str | None = None) -> None:
        self.state.apply(plan.changes)
        self.played.record(plan.changes, fate)
        self.played.warnings += plan.warnings

    def _pods_on(self, nodes: list[Node]) -> list[Pod]:
        infos = (sorted(self.state.node_pods(node.name).pods, key=lambda info: info.key) for node in nodes)
        return [info.pod for each in infos for info in each]


def cordoned(node: Node) -> Node:
    return _tainted(replace(node, spec=replace(node.spec, unschedulable=True)), (CORDON,))


def _tainted(node: Node, taints: tuple[Taint, ...]) -> Node:
    added = tuple(each for each in taints if each not in node.spec.taints)
    return replace(node, spec=replace(node.spec, taints=node.spec.taints + added))


def _with(conditions: tuple[Condition, ...], new: Condition) -> tuple[Condition, ...]:
    return (*(each for each in conditions if each.type != new.type), new)


def _outlasts(pod: Pod, taint: Taint) -> bool:
    """The first toleration that covers a NoExecute taint says how long the pod may stay."""
    toleration = next((each for each in pod.spec.tolerations if each.covers(taint)), None)
    return toleration is not None and toleration.toleration_seconds is None


def _chosen_nodes(state: ClusterState, choice: Nodes) -> list[Node]:
    if not choice.selector:
        field = "node" if choice.node else "nodes"
        return [existing(state, Node, name, field) for name in dict.fromkeys(choice.nodes or [choice.node])]
    selector = Selector.of_labels(choice.selector)
    rows = np.flatnonzero(state.nodes.selected(selector)).tolist()
    if not rows:
        raise refusal("selector", f"no node has the labels {selector}")
    return [state.nodes.node(row) for row in rows]


class Drain(Controller):
    """Stands in for `kubectl drain`, which keeps asking to evict the pods that budgets hold back."""

    def __init__(self, played: ScenarioResult) -> None:
        self._played = played

    def reconcile(self, state: ClusterState, now: datetime) -> list[Change]:
        blocked, self._played.blocked = self._played.blocked, []
        pods = (state.get(Pod, each.pod) for each in blocked)
        return self.evict(state, [pod for pod in pods if pod and pod.spec.node_name], now)

    def evict(self, state: ClusterState, pods: Iterable[Pod], now: datetime) -> list[Change]:
        """The changes that evict as many pods as their budgets allow. The rest are recorded as blocked."""
        allowed, blocked = evictable(state.catalog, pods)
        plan = plan_delete(state.catalog, [pod.ref for pod in allowed], now=now)
        self._played.blocked += blocked
        self._played.record(plan.changes, "it was evicted")
        self._played.warnings += plan.warnings
        return plan.changes


def evictable(catalog: Catalog, pods: Iterable[Pod]) -> tuple[list[Pod], list[BlockedEviction]]:
    """The pods that may be evicted together now, and those that a budget holds back."""
    allowed, blocked = [], []
    spent: Counter[str] = Counter()
    for pod in pods:
        exempt = pod.terminating or pod.finished or pod.status.phase == "Pending"
        budgets = [] if exempt else covering(catalog, pod)
        if reason := _objection(pod, budgets, spent):
            blocked.append(BlockedEviction(pod.key, budgets[0].key, pod.spec.node_name, reason))
        else:
            allowed.append(pod)
    return allowed, blocked


def _objection(pod: Pod, budgets: list[PodDisruptionBudget], spent: Counter[str]) -> str | None:
    if not budgets:
        return None
    if len(budgets) > 1:
        return f"{budgets[1].key} covers it too, and the API server evicts no pod that has two budgets"
    key, status = budgets[0].key, budgets[0].status or BudgetStatus()
    healthy = status.current_healthy - spent[key]
    lenient = budgets[0].spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    if not is_healthy(pod) and (lenient or healthy >= status.desired_healthy > 0):
        return None
    if spent[key] >= status.disruptions_allowed:
        return f"it allows no more disruptions: {healthy} healthy, {status.desired_healthy} required"
    spent[key] += 1
    return None
