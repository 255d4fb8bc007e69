"""Brings a workload's pods in line with it."""

from scheduler_core.controllers import daemons, jobs, ownership, pods, queued, replicas, stateful
from scheduler_core.controllers.limit_ranges import RejectedError
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import (
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    Replicated,
    ReplicationController,
    StatefulSet,
    Workload,
)


def size(workload: Workload, nodes: int) -> int:
    """The most pods that it runs at once."""
    if isinstance(workload, Replicated):
        return 1 if workload.spec.replicas is None else workload.spec.replicas
    if isinstance(workload, Job | CronJob):
        spec = workload.spec if isinstance(workload, Job) else workload.spec.job_template.spec
        idle = workload.spec.suspend and not queued.awaits_admission(workload)
        return 0 if idle else min(spec.parallelism, spec.completions or spec.parallelism)
    return nodes


def reconcile(txn: CatalogTransaction, workload: Workload, old: Workload | None) -> None:
    """`old` is the workload as it was. Raises RejectedError if an API server would refuse its pods."""
    existing = _without_outdated(txn, workload, old, ownership.pods_of(txn, workload))
    existing += [ownership.adopt(txn, pod, workload) for pod in ownership.unowned_pods_of(txn, workload)]
    match workload:
        case Deployment():
            replicas.scale_deployment(txn, workload, existing)
        case ReplicaSet() | ReplicationController():
            replicas.scale(txn, workload, existing)
        case StatefulSet():
            stateful.scale(txn, workload, existing)
        case DaemonSet():
            daemons.cover(txn, workload, existing, [node.name for node in txn.all(Node)])
        case Job():
            jobs.run(txn, workload, existing)
        case CronJob():
            jobs.run_once(txn, workload, existing)


def warn_of_rejection(txn: CatalogTransaction, workload: Workload, error: RejectedError) -> None:
    txn.findings.warn(f"{workload.ref}: cannot create a pod: {error}")


def _without_outdated(
    txn: CatalogTransaction, workload: Workload, old: Workload | None, existing: list[Pod]
) -> list[Pod]:
    """A changed template replaces all pods at once."""
    if old is not None and old.template_hash == workload.template_hash:
        return existing
    current = []
    for pod in existing:
        if pod.key in txn.given_pods or (old is None and pods.resembles(pod, workload.template.spec)):
            current.append(pod)
        else:
            pods.discard(txn, pod)
    for child in ownership.children_of(txn, workload) if old else ():
        if child.template_hash != workload.template_hash and not txn.controlled_by(Pod, child):
            txn.delete(child)
    return current
