"""Which of a sync's workloads roll, and which are as they were."""

from datetime import datetime

from scheduler_core.controllers import defaults, ownership, pods
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.workloads import CronJob, DaemonSet, Deployment, Job, StatefulSet, Workload
from scheduler_core.planning.rollouts.strategies import (
    Recreate,
    RollingDaemonSet,
    RollingDeployment,
    RollingStatefulSet,
    Rollout,
)


def unchanged(catalog: Catalog, obj: KubeObject, now: datetime) -> bool:
    """Whether this is a workload that the cluster has, with the same template and the same size."""
    old = catalog.get(type(obj), obj.key)
    if not (isinstance(obj, Workload) and isinstance(old, Workload)):
        return False
    return obj.template_hash == old.template_hash and _size(
        defaults.with_defaults(CatalogTransaction(catalog, now), obj, old)
    ) == _size(old)


def _size(workload: KubeObject) -> tuple[object, ...]:
    spec = getattr(workload, "spec", None)
    inner = workload.spec.job_template.spec if isinstance(workload, CronJob) else spec
    fields = ("replicas", "ordinals", "parallelism", "completions", "suspend")
    return *(getattr(inner, name, None) for name in fields), getattr(spec, "suspend", None)


def split_rollouts(
    catalog: Catalog, objects: list[KubeObject], changes: list[Change], now: datetime
) -> tuple[list[Rollout], list[Change]]:
    """The controllers' plan replaces a workload's pods all at once. This takes those changes out of it."""
    deleted = {old.key for old, new in changes if isinstance(old, Pod) and new is None}
    workloads = [
        each for each in objects if isinstance(each, Workload) and not isinstance(each, Job | CronJob)
    ]
    if not (deleted and workloads):
        return [], changes
    created = {new.key: index for index, (old, new) in enumerate(changes) if isinstance(new, Pod) and not old}
    before, after = CatalogTransaction(catalog, now), CatalogTransaction(catalog.fork(), now)
    after.base.apply(changes)
    rollouts, taken = [], set()
    for workload in workloads:
        old = [pod for pod in ownership.pods_of(before, workload) if pod.key in deleted and is_active(pod)]
        new = [pod for pod in ownership.pods_of(after, workload) if pod.key in created and pod.pending]
        if new and any(pod.spec.node_name for pod in old):
            taken |= {(True, pod.key) for pod in old} | {(False, pod.key) for pod in new}
            new.sort(key=lambda pod: created[pod.key])
            rollouts.append(_rollout(workload, _in_deletion_order(catalog, old, now), new))
    rest = [
        change
        for change in changes
        if not (isinstance(change.subject, Pod) and (change.new is None, change.subject.key) in taken)
    ]
    return rollouts, rest


def _in_deletion_order(catalog: Catalog, old: list[Pod], now: datetime) -> list[Pod]:
    txn = CatalogTransaction(catalog, now)
    pods.discard_surplus(txn, old, len(old))
    return [pod for pod, _ in txn.edited(Pod) if pod]


def _rollout(workload: Workload, old: list[Pod], new: list[Pod]) -> Rollout:
    match workload:
        case StatefulSet():
            return RollingStatefulSet(workload, old, new)
        case DaemonSet():
            return RollingDaemonSet(workload, old, new)
        case Deployment() if not workload.spec.paused and workload.spec.strategy.type == "Recreate":
            return Recreate(workload, old, new, "Recreate")
        case Deployment() if not workload.spec.paused:
            return RollingDeployment(workload, old, new)
    # A paused Deployment, like a bare ReplicaSet, only follows its count of replicas.
    rollout = Rollout(workload, old, new, "paused" if isinstance(workload, Deployment) else "none")
    kept = min(len(old), len(new))
    rollout.hold([pod.key for pod in old[len(old) - kept :]], [pod.key for pod in new[:kept]])
    return rollout
