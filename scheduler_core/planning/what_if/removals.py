"""The pods that a change removes, as scaling down or deleting a workload does.

They are found by comparing the states before and after, so it does not matter what removed them.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator

from scheduler_core.controllers.daemons import node_of
from scheduler_core.controllers.evictions import follows_node
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.node import Node
from scheduler_core.objects.owners import stood_in_for, workload_of
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.workloads import Replicated
from scheduler_core.planning.answer import AffectedPod, PlacementReport
from scheduler_core.planning.scenarios.result import slot_of
from scheduler_core.state import ClusterState


def removed_pods(
    before: ClusterState, after: ClusterState, placements: list[PlacementReport], harmed: Collection[str]
) -> list[AffectedPod]:
    """The pods that are gone with no new pod in their place, in key order.

    It leaves out those that the answer reports already: the `harmed`, and those that `placements` displace.
    """
    nodes = after.nodes_with_other_pods(before)
    gone = [pod for pod in _only_in(before, after, nodes) if pod.key not in harmed]
    if not gone:
        return []
    displaced = {each.pod for each in placements if each.evicted_from}
    displaced.update(victim for each in placements for victim in each.victims)
    # Pods that are tried alone are taken back, so they are in no state.
    tried = (each.subject for each in placements if each.subject and each.pod not in displaced)
    taken_back = (pod for pod in tried if after.get(Pod, pod.key) is None)
    spare = Counter(_slot(after.catalog, pod) for pod in (*_only_in(after, before, nodes), *taken_back))
    removed = []
    for pod in interruptible(sorted(gone, key=lambda pod: (pod.key not in displaced, pod.key))):
        if spare[slot := _slot(before.catalog, pod)]:
            spare[slot] -= 1
        elif pod.key not in displaced:
            removed.append(AffectedPod(pod.key, pod.spec.node_name, _why(before.catalog, after.catalog, pod)))
    return removed


def _only_in(state: ClusterState, other: ClusterState, nodes: list[str]) -> Iterator[Pod]:
    placed = (info.pod for name in nodes for info in state.node_pods(name).pods)
    for pod in filter(is_active, (*placed, *state.catalog.pending_pods())):
        same = other.get(Pod, pod.key)
        if not (same and same.metadata.uid == pod.metadata.uid and is_active(same)):
            yield pod


def _slot(catalog: Catalog, pod: Pod) -> Hashable:
    """What a pod shares with one that takes its place."""
    if pod.metadata.controller is None:
        return pod.key
    return slot_of(catalog, pod), node_of(pod) if follows_node(pod) else ""


def _why(before: Catalog, after: Catalog, pod: Pod) -> str:
    if before.get(Namespace, pod.namespace) and not after.get(Namespace, pod.namespace):
        return f"Namespace {pod.namespace} is deleted"
    owner = workload_of(before, pod)
    old, new = (before.find(owner), after.find(owner)) if owner else (None, None)
    name = stood_in_for(old) if old else owner
    if old and not new:
        return f"{name} is deleted"
    had, has = (each.spec.replicas if isinstance(each, Replicated) else None for each in (old, new))
    if had is not None and has is not None and has < had:
        return f"{name} is scaled from {had:,} to {has:,}"
    node = node_of(pod) if follows_node(pod) else pod.spec.node_name
    if before.get(Node, node) and not after.get(Node, node):
        return "its node is deleted"
    return f"it is deleted, and {name} does not replace it" if old else "it is deleted"
