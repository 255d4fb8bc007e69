"""Making a scenario's changes. No pod is placed here."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.controllers import Plan
from scheduler_core.controllers.transaction import too_many_pods
from scheduler_core.manifests import Bundle
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_NEW_PODS
from scheduler_core.objects.meta import Condition, KubeObject
from scheduler_core.objects.node import Node, Taint
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import StatefulSet
from scheduler_core.planning.answer import AffectedPod
from scheduler_core.planning.question import Progress, refusal, some, unwatched, within
from scheduler_core.planning.scenarios.evictions import Drain
from scheduler_core.planning.scenarios.lookup import chosen_nodes, existing
from scheduler_core.planning.scenarios.model import AddNodes, Delete, Scale, Scenario, Step
from scheduler_core.planning.scenarios.new_nodes import NodeFactory
from scheduler_core.planning.scenarios.result import ScenarioResult, follows_node
from scheduler_core.plugins.node_unschedulable import CORDON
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
            self._drain(chosen_nodes(self.state, step.drain))
        elif step.fail:
            self._fail(chosen_nodes(self.state, step.fail))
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
            self.state.put(_tainted(replace(node, spec=replace(node.spec, unschedulable=True)), (CORDON,)))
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
        plan = controllers.plan_delete(self.state.catalog, [ref], now=self.now)
        self._carry_out(plan, "its node was deleted" if kind is Node else None)

    def _remove(self, pods: list[Pod], fate: str) -> None:
        if pods:
            plan = controllers.plan_delete(self.state.catalog, [pod.ref for pod in pods], now=self.now)
            self._carry_out(plan, fate)

    def _carry_out(self, plan: Plan, fate: str | None = None) -> None:
        self.state.apply(plan.changes)
        self.played.record(plan.changes, fate)
        self.played.warnings += plan.warnings

    def _pods_on(self, nodes: list[Node]) -> list[Pod]:
        infos = (sorted(self.state.node_pods(node.name).pods, key=lambda info: info.key) for node in nodes)
        return [info.pod for each in infos for info in each]


def _tainted(node: Node, taints: tuple[Taint, ...]) -> Node:
    added = tuple(each for each in taints if each not in node.spec.taints)
    return replace(node, spec=replace(node.spec, taints=node.spec.taints + added))


def _with(conditions: tuple[Condition, ...], new: Condition) -> tuple[Condition, ...]:
    return (*(each for each in conditions if each.type != new.type), new)


def _outlasts(pod: Pod, taint: Taint) -> bool:
    """The first toleration that covers a NoExecute taint says how long the pod may stay."""
    toleration = next((each for each in pod.spec.tolerations if each.covers(taint)), None)
    return toleration is not None and toleration.toleration_seconds is None
