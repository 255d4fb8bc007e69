"""Making a scenario's changes. No pod is placed here."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.controllers import (
    Plan,
    evictions,
    lifecycle,
    merging,
    plan_delete,
    reactions,
    resource_claims,
)
from scheduler_core.controllers.evictions import OUT_OF_SERVICE, Removal, exists_for_node, follows_node
from scheduler_core.controllers.transaction import CatalogTransaction, limited_creation
from scheduler_core.manifests import Bundle
from scheduler_core.objects.interrupts import check_interrupt, interruptible
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import Condition, KubeObject
from scheduler_core.objects.node import Node, Taint, cordoned, uncordoned
from scheduler_core.objects.pod import PREEMPTED, Pod, is_healthy
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.workloads import Job, StatefulSet
from scheduler_core.planning.answer import AffectedPod
from scheduler_core.planning.context import existing
from scheduler_core.planning.question import Progress, refusal, some, unwatched, within
from scheduler_core.planning.scenarios.draining import Drain, while_present
from scheduler_core.planning.scenarios.model import AddNodes, Delete, Nodes, Scale, Scenario, Step
from scheduler_core.planning.scenarios.new_nodes import NodeFactory
from scheduler_core.planning.scenarios.node_devices import holds_more_than_its_node
from scheduler_core.planning.scenarios.result import ScenarioResult
from scheduler_core.state import ClusterState

_UNREACHABLE = "node.kubernetes.io/unreachable"
_UNREACHABLE_TAINTS = (Taint(_UNREACHABLE, "NoSchedule"), Taint(_UNREACHABLE, "NoExecute"))
_NODE_SILENT = Condition("Ready", "Unknown", "NodeStatusUnknown")
_POD_NOT_READY = Condition("Ready", "False")
_TAINT_EVICTION = Condition(PREEMPTED.type, "True", "DeletionByTaintManager")
_FEW_NODES = 100
_STATEFUL_NOTE = (
    "StatefulSet pods of a failed node are replaced only once the node is deleted or tainted "
    f"{OUT_OF_SERVICE}; the answer assumes that someone does so"
)


def apply_scenario(
    state: ClusterState,
    scenario: Scenario,
    *,
    now: datetime,
    progress: Progress = unwatched,
    wait: Callable[[ScenarioResult], datetime] | None = None,
) -> ScenarioResult:
    """Changes the state, which must be a private one. The pods that it displaces are left pending.

    At each `wait` step, `wait` lets the cluster come to rest, and returns the time that it then is.
    """
    played = ScenarioResult(warnings=list(scenario.warnings))
    applier = ScenarioApplier(state, played, now)
    with limited_creation(state.catalog):
        for index, step in enumerate(scenario.changes):
            if step.wait and wait:
                applier.now = wait(played)
            with within(f"changes[{index}].{step.verb}", "scenario"):
                applier.make(step, index)
            if index:
                progress(0, 0)
    return played


class ScenarioApplier:
    """Makes a scenario's changes one by one, and records what they do to the pods."""

    def __init__(self, state: ClusterState, played: ScenarioResult, now: datetime) -> None:
        self.state = state
        self.played = played
        self.now = now
        self._index = 0
        self._last_wait = -1
        self._failed: set[str] = set()

    def make(self, step: Step, index: int) -> None:
        self._index = index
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
        elif step.wait:
            self._end_drains()

    def _drain(self, nodes: list[Node]) -> None:
        played, names = self.played, dict.fromkeys((node.name for node in nodes), self._index)
        for node in nodes:
            self.state.put(cordoned(node))
        played.drained_at |= names
        played.blocked = [each for each in played.blocked if each.node not in names]
        played.given_up = [each for each in played.given_up if each.node not in names]
        pods = [pod for pod in self._pods_on(nodes) if not follows_node(pod)]
        if local := [pod.key for pod in pods if any(each.empty_dir is not None for each in pod.spec.volumes)]:
            played.warnings.append(
                f"the drain deletes the emptyDir data of {some(local)}; kubectl needs --delete-emptydir-data"
            )
        self._carry_out(Plan(Drain(played).evict(self.state, pods, self.now)))

    def _end_drains(self) -> None:
        """A drain that has not finished when the cluster is at rest has failed, whatever comes next."""
        played, self._last_wait = self.played, self._index
        played.given_up += played.blocked
        played.blocked = []
        played.stuck += [each for each in played.held.values() if each.node in played.drained_at]

    def _fail(self, nodes: list[Node]) -> None:
        self._failed.update(node.name for node in nodes)
        nodes = [_tainted(node, _UNREACHABLE_TAINTS) for node in nodes]
        for node in nodes:
            self.state.put(node)
        txn, leaving = CatalogTransaction(self.state.catalog, self.now), list[Pod]()
        for pod in self._pods_on(nodes):
            if pod.terminating or not (follows_node(pod) or _outlasts(pod, _UNREACHABLE_TAINTS[1])):
                leaving.append(pod)
            elif not exists_for_node(txn, pod):
                reason = f"it tolerates {_UNREACHABLE} for ever, so it stays on the failed node"
                self.played.held[pod.key] = AffectedPod(pod.key, pod.spec.node_name, reason)
        lingering = {pod.key: pod for pod in leaving if _keeps_its_devices(txn, pod)}
        self._remove([pod for pod in leaving if pod.key not in lingering], evictions.NODE_FAILURE)
        self._leave_terminating(list(lingering.values()))
        # Budgets are adjusted pod by pod, which needs each pod to count as healthy until it is marked.
        self._mark_unready([pod for pod in self._pods_on(nodes) if is_healthy(pod)])
        for node in nodes:
            self.state.put(_silent(node))
        if any((link := pod.metadata.controller) and link.kind == StatefulSet.kind for pod in leaving):
            self.played.warnings.append(_STATEFUL_NOTE)

    def _leave_terminating(self, pods: list[Pod]) -> None:
        """No kubelet confirms their end. They are replaced, and their claims stay reserved."""
        txn = CatalogTransaction(self.state.catalog, self.now)
        for pod in while_present(txn, [each for each in pods if not each.terminating]):
            self.played.leaving[pod.key] = evictions.NODE_FAILURE
            ending = txn.put(lifecycle.preempted(pod, self.now, _TAINT_EVICTION))
            lifecycle.react_to_departure(txn, pod, ending, evictions.NODE_FAILURE)
        if pods:
            self._carry_out(reactions.commit(txn))

    def _mark_unready(self, pods: list[Pod]) -> None:
        changes = []
        for pod in pods:
            status = replace(pod.status, conditions=_with(pod.status.conditions, _POD_NOT_READY))
            changes.append(self.state.put(replace(pod, status=status)))
        if changes:
            self._carry_out(controllers.settle(self.state.catalog, changes, now=self.now))

    def _add_nodes(self, wanted: AddNodes) -> None:
        factory = NodeFactory(self.state, wanted)
        names = factory.free_names(wanted.count)
        if names:
            self._announce(factory, names)
        self._apply([each for name in interruptible(names) for each in factory.objects(name)])
        txn = CatalogTransaction(self.state.catalog, self.now)
        for pod in (pod for name in interruptible(names) for pod in factory.stray_daemons(name)):
            resource_claims.make_claims(txn, txn.put(pod))
        self._carry_out(txn.plan(warnings=factory.warnings))
        self.played.added_nodes += names

    def _announce(self, factory: NodeFactory, names: list[str]) -> None:
        """Tries the first node, so that too many nodes or daemon pods are refused before they are made."""
        own, daemons = list(factory.objects(names[0])), 0
        check_interrupt(creating=len(names) * factory.weight(names[0]))
        if len(names) > _FEW_NODES:
            plan = controllers.plan_apply(self.state.catalog, Bundle(own), now=self.now)
            daemons = len(names) * sum(old is None and isinstance(new, Pod) for old, new in plan.changes)
        # Their controllers announce the daemon pods again.
        check_interrupt(creating=daemons)
        check_interrupt(creating=-daemons)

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
        objects = [
            self._still_out_of_use(merging.merged_node(each, old), old)
            if isinstance(each, Node) and (old := before[each.key])
            else each
            for each in objects
        ]
        self._carry_out(controllers.plan_apply(self.state.catalog, Bundle(objects), now=self.now))
        for node in (each for each in objects if isinstance(each, Node)):
            if old := before[node.key]:
                added = [each for each in node.spec.taints if each.effect == "NoExecute"]
                added = [each for each in added if each not in old.spec.taints]
                expelled = [pod for pod in self._pods_on([node]) if not all(_outlasts(pod, t) for t in added)]
                self._remove(expelled, evictions.TAINT)
            else:
                self.played.added_at[node.name] = self._index

    def _still_out_of_use(self, node: Node, old: Node) -> Node:
        """A manifest neither revives a failed node nor, in passing, lifts a drain's cordon."""
        if node.name in self._failed:
            self.played.warnings.append(f"applying Node {node.name} does not undo its failure")
            return _silent(_tainted(node, _UNREACHABLE_TAINTS))
        if node.name not in self.played.drained_at or node.spec.unschedulable or not old.spec.unschedulable:
            return node
        only_uncordons = (node.metadata.labels, uncordoned(node).spec) == (
            old.metadata.labels,
            uncordoned(old).spec,
        )
        if only_uncordons and self.played.drained_at[node.name] < self._last_wait:
            return node
        self.played.warnings.append(
            f"Node {node.name} stays cordoned; to uncordon it, wait, then apply only `unschedulable: false`"
        )
        return cordoned(node)

    def _delete(self, target: Delete) -> None:
        kind = KINDS[target.kind]
        key = f"{target.namespace}/{target.name}" if kind.namespaced else target.name
        obj = existing(self.state, kind, key, "name")
        if isinstance(obj, Node):
            self._failed.discard(key)
            if held := [each.pod for each in self.played.blocked if each.node == key]:
                self.played.warnings.append(
                    f"Node {key} is deleted while budgets still hold {some(held)}; "
                    "put a `wait` after the drain to see whether it would finish"
                )
            self.played.leaving |= {pod.key: evictions.NODE_DELETION for pod in self._pods_on([obj])}
        elif isinstance(obj, Pod):
            self.played.leaving[key] = evictions.DELETION
        self._carry_out(plan_delete(self.state.catalog, [obj.ref], now=self.now))

    def _remove(self, pods: list[Pod], removal: Removal) -> None:
        txn = CatalogTransaction(self.state.catalog, self.now)
        for pod in while_present(txn, pods):
            self.played.leaving[pod.key] = removal
            lifecycle.remove(txn, pod, removal)
        if pods:
            self._carry_out(reactions.commit(txn))

    def _carry_out(self, plan: Plan) -> None:
        self.state.apply(plan.changes)
        self.played.leaving |= dict.fromkeys(plan.expelled, evictions.TAINT)
        self.played.record(self.state.catalog, plan.changes, self.now)
        self.played.note_findings(plan)

    def _pods_on(self, nodes: list[Node]) -> list[Pod]:
        infos = (sorted(self.state.node_pods(node.name).pods, key=lambda info: info.key) for node in nodes)
        return [info.pod for each in infos for info in each]


def _keeps_its_devices(txn: CatalogTransaction, pod: Pod) -> bool:
    """Whether a failed node's pod must be left terminating, because others may wait for what it holds.

    A pod that is replaced only once it is gone is taken to be removed by someone, with its claims.
    """
    if not holds_more_than_its_node(txn, pod):
        return False
    link, owner, node = pod.metadata.controller, txn.controller_of(pod), txn.get(Node, pod.spec.node_name)
    awaited = (link and link.kind == StatefulSet.kind) or (
        isinstance(owner, Job) and owner.spec.pod_failure_policy
    )
    fenced = node is None or any(each.key == OUT_OF_SERVICE for each in node.spec.taints)
    return not (awaited or fenced or exists_for_node(txn, pod))


def _silent(node: Node) -> Node:
    return replace(node, status=replace(node.status, conditions=_with(node.status.conditions, _NODE_SILENT)))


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
