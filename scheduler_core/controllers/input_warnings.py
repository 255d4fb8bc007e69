"""Warnings about inputs that are valid, yet will not behave as their author expects."""

from scheduler_core.controllers import naming, ownership, workloads
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.storage import PersistentVolumeClaim, StorageClass
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import CronJob, Job, Workload

_NAMESPACE_RULES = (
    "scheduler.alpha.kubernetes.io/node-selector",
    "scheduler.alpha.kubernetes.io/defaultTolerations",
    "scheduler.alpha.kubernetes.io/tolerationsWhitelist",
)


def warn(txn: CatalogTransaction, recorded: list[Workload], new_pods: list[Pod]) -> None:
    for workload in recorded:
        _warn_if_podless(txn, workload)
    for _, job in txn.edited(VolcanoJob):
        if job is not None and not naming.made_here(job) and job.status.state.phase == "Pending":
            _warn_if_not_enqueued(txn, job)
    _warn_of_unknown_nodes(txn)
    for name in sorted({pod.metadata.namespace for pod in new_pods + txn.made_pods}):
        annotations = (txn.get(Namespace, name) or Namespace()).metadata.annotations
        for key in _NAMESPACE_RULES:
            if annotations.get(key):
                txn.findings.warn(f"Namespace {name}: {key} is not modelled, so new pods ignore it")
    for old, claim in txn.edited(PersistentVolumeClaim):
        if old is None and claim is not None and not claim.bound and naming.made_here(claim):
            _warn_if_never_bound(txn, claim)


def _warn_if_podless(txn: CatalogTransaction, workload: Workload) -> None:
    if isinstance(workload, CronJob) or (isinstance(workload, Job) and workload.ended):
        return
    # A DaemonSet may well suit no node, and an owner speaks for its ReplicaSets.
    wanted = workloads.size(workload, nodes=0 if txn.given_pods or txn.base.count(Pod) else 1)
    if not wanted or txn.controller_of(workload):
        return
    if not (ownership.pods_of(txn, workload) or ownership.unowned_pods_of(txn, workload)):
        txn.findings.warn(
            f"{workload.ref}: has no pods, and none are made for a workload that comes from a cluster; "
            "add its pods to the dump, or remove its metadata.uid",
            "podless",
        )


def _warn_if_not_enqueued(txn: CatalogTransaction, job: VolcanoJob) -> None:
    if not txn.controlled_by(Pod, job):
        txn.findings.warn(
            f"{job.ref}: waits in Volcano without pods, so it takes no part; "
            "remove its metadata.uid to have them made",
            "podless Volcano job",
        )


def _warn_of_unknown_nodes(txn: CatalogTransaction) -> None:
    by_node = {pod.spec.node_name: pod for pod in txn.given_pods.values()}
    for name, pod in by_node.items():
        if name and not pod.finished and txn.get(Node, name) is None:
            txn.findings.warn(f"node {name} is not in the cluster, though {pod.ref} is on it", "unknown node")


def _warn_if_never_bound(txn: CatalogTransaction, claim: PersistentVolumeClaim) -> None:
    storage_class = txn.get(StorageClass, claim.storage_class)
    if claim.storage_class and storage_class is None and not claim.spec.volume_name:
        cause = f"there is no StorageClass {claim.storage_class}"
    elif claim.spec.volume_name or storage_class is None or not storage_class.waits_for_consumer:
        cause = "Stowage binds a given claim only when its StorageClass is WaitForFirstConsumer"
    else:
        return
    txn.findings.warn(f"{claim.ref}: stays unbound, so its pods cannot be placed: {cause}", cause)
