"""Reads, once the cluster is at rest, which displaced pods did not get to run elsewhere."""

from collections.abc import Iterator
from datetime import datetime

from scheduler_core.controllers import evictions, kubelet, ownership, workloads
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.workloads import Job, Workload
from scheduler_core.planning.answer import AffectedPod
from scheduler_core.planning.scenarios.result import ScenarioResult, job_failure_in_words
from scheduler_core.planning.scenarios.unplaced import UnplacedReasons
from scheduler_core.state import ClusterState


def note_stuck_pods(state: ClusterState, played: ScenarioResult, now: datetime) -> None:
    """Completes `stuck` and `lost`. Each pod is listed once, with the first reason found."""
    txn = CatalogTransaction(state.catalog, now)
    found = [*played.stuck, *played.held.values(), *_never_made(txn, played), *_misplaced(state, txn, played)]
    once: dict[str, AffectedPod] = {}
    for each in found:
        once.setdefault(each.pod, each)
    played.stuck = list(once.values())


def _never_made(txn: CatalogTransaction, played: ScenarioResult) -> Iterator[AffectedPod]:
    for (ref, _), originals in played.awaited.items():
        owner = txn.base.find(ref) if ref else None
        if isinstance(owner, Job) and (failure := job_failure_in_words(owner)):
            reason = f"{failure}, before it is replaced"
            played.lost += [AffectedPod(pod.key, pod.spec.node_name, reason) for pod in originals]
            continue
        for pod in originals:
            owners = [each for each in (txn.controller_of(pod), owner) if isinstance(each, Workload)]
            obstacle = next(filter(None, map(workloads.obstacle_of, owners)), played.refused.get(pod.key, ""))
            if obstacle or not (isinstance(owner, Workload) and _has_all_its_pods(txn, owner)):
                why = obstacle or "its controller makes no other"
                yield AffectedPod(pod.key, pod.spec.node_name, f"it is not replaced: {why}")


def _has_all_its_pods(txn: CatalogTransaction, workload: Workload) -> bool:
    """As when a later change has scaled it down."""
    return sum(map(is_active, ownership.pods_of(txn, workload))) >= workloads.size(workload, 0)


def _misplaced(state: ClusterState, txn: CatalogTransaction, played: ScenarioResult) -> Iterator[AffectedPod]:
    """The new pods that are tied to where they cannot be, or that have a node and do not run there."""
    reasons = UnplacedReasons(state)
    for key in played.originals | played.made:
        pod, original = state.get(Pod, key), played.originals.get(key)
        if pod is None:
            continue
        if pod.pending:
            reason = reasons.of_ties(pod) if original else ""
        else:
            reason = _why_back(txn, played, pod, original) if original else ""
            reason = reason or _why_not_running(txn, pod)
        if reason and not evictions.exists_for_node(txn, pod):
            yield AffectedPod((original or pod).key, (original or pod).spec.node_name, reason)


def _why_back(txn: CatalogTransaction, played: ScenarioResult, pod: Pod, original: Pod) -> str:
    """Empty unless the replacement is on a node that it was meant to leave."""
    name = pod.spec.node_name
    node = txn.get(Node, name)
    drained = name in played.drained_at and node is not None and node.spec.unschedulable
    if pod.key in played.made:
        return (
            f"it tolerates the cordon, so its replacement goes to the drained node {name}" if drained else ""
        )
    removal = played.removals.get(original.key, evictions.DELETION)
    if drained or (
        name == original.spec.node_name and removal not in (evictions.DELETION, evictions.EVICTION)
    ):
        return f"its template has nodeName {name}, so it comes back on that node"
    return ""


def _why_not_running(txn: CatalogTransaction, pod: Pod) -> str:
    if pod.status.phase != "Pending":
        return ""
    obstacle = kubelet.obstacle(txn, pod) or kubelet.missing_devices(txn, pod)
    return f"it does not start: {obstacle}" if obstacle else ""
