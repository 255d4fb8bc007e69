"""Hands a workload to the controller of its kind: when it is applied, when a pod leaves, and to go on."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from scheduler_core.controllers import (
    daemons,
    deployments,
    injection,
    jobs,
    ownership,
    pods,
    queued,
    samples,
    stateful,
)
from scheduler_core.controllers.admission import RejectedError, admit_again
from scheduler_core.controllers.quotas import QuotaExceededError
from scheduler_core.controllers.rollouts import Rollout, annotate
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests.validation.basics import is_name
from scheduler_core.objects.custom import BLUE_GREEN
from scheduler_core.objects.membership import unadmitted
from scheduler_core.objects.meta import OwnerReference, with_annotation
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import (
    TEMPLATE_GENERATION,
    UNFINISHED,
    UPDATE_REVISION,
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    Replicated,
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


def rollout_of(txn: CatalogTransaction, workload: Workload) -> Rollout[Any] | None:
    """The workload's pods as its controller sees them. None for a Job or a CronJob."""
    if isinstance(workload, Job | CronJob):
        return None
    return _rollout_class(workload)(txn, workload, ownership.pods_of(txn, workload))


def _rollout_class(workload: Workload) -> type[Rollout[Any]]:
    match workload:
        case StatefulSet():
            return stateful.StatefulSetRollout
        case DaemonSet():
            return daemons.DaemonSetRollout
        case Deployment() if workload.spec.paused:
            return deployments.PausedDeployment
        case Deployment() if workload.spec.strategy.type == "Recreate":
            return deployments.RecreatedDeployment
        case Deployment() if BLUE_GREEN in workload.metadata.annotations:
            return deployments.BlueGreenDeployment
        case Deployment():
            return deployments.RollingDeployment
    return deployments.ReplicaSetRollout


def obstacle_of(workload: Workload) -> str:
    """Why its controller cannot make the pods that it lacks, such as a full quota. Empty if nothing does."""
    return workload.metadata.annotations.get(UNFINISHED, "")


def reconcile(txn: CatalogTransaction, workload: Workload, old: Workload | None) -> None:
    """Starts to make the pods match the workload, which was `old`.

    Raises RejectedError if admission refuses them.
    """
    txn.reconciled.append(workload.ref)
    existing = ownership.pods_of(txn, workload)
    existing += [ownership.adopt(txn, pod, workload) for pod in ownership.unowned_pods_of(txn, workload)]
    if isinstance(workload, Job | CronJob):
        _discard_earlier_run(txn, workload, old, existing)
        run_job(txn, workload)
        return
    workload = txn.put(_with_revision(txn, workload, old, existing))
    rollout = _rollout_class(workload)(txn, workload, existing)
    if rollout.old:  # Its first new pod may come much later, when there is no manifest to refuse.
        pods.PodFactory(txn, workload).spec(workload.template.metadata.labels)
    if txn.pace == "at-once" or all(map(pods.is_unstarted, rollout.old.values())):
        rollout.delete_old(txn)
    rollout.start(txn, old)
    rollout.record(txn)


def run_job(txn: CatalogTransaction, workload: Job | CronJob) -> None:
    """Makes the pods that a Job lacks, or a CronJob's one Job."""
    existing = ownership.pods_of(txn, workload)
    try:
        if isinstance(workload, Job):
            jobs.run(txn, workload, existing)
        else:
            jobs.run_once(txn, workload, existing)
    except QuotaExceededError as error:
        # Where it is a pod of a CronJob that is refused, its Job tries again.
        refused_for = txn.controller_of(error.refused)
        annotate(txn, refused_for if isinstance(refused_for, Job) else workload, UNFINISHED, error.message)
    else:
        annotate(txn, workload, UNFINISHED, None)


@contextmanager
def rejection_as_warning(txn: CatalogTransaction, workload: Workload) -> Iterator[None]:
    """For pods that a controller makes by itself, when there is no manifest to refuse."""
    try:
        yield
    except RejectedError as error:
        txn.findings.warn(f"{workload.ref}: cannot create a pod: {error}")
        _try_later(txn, workload, error.as_obstacle)
    except QuotaExceededError as error:
        _try_later(txn, workload, error.message)


def recreate(txn: CatalogTransaction, pod: Pod, link: OwnerReference, owner: object) -> None:
    """Replaces a pod that has left. If it cannot yet, the owner is marked as unfinished."""
    if link.kind == "StatefulSet" and (holder := txn.get(Pod, pod.key)):
        if not holder.finished:
            return
        pods.discard(txn, holder)
    node = owner.template.spec.node_name if isinstance(owner, Workload) else ""
    if node and txn.get(Node, node) is None:
        return
    if not isinstance(owner, Workload):
        try:
            _copy(txn, pod, link, None)
        except (QuotaExceededError, RejectedError) as error:
            txn.refused.append((pod, error.message))
            txn.findings.warn(f"{pod.ref}: is not replaced: {error}", error.message)
        return
    with rejection_as_warning(txn, owner):
        if isinstance(owner, StatefulSet):
            _recreate_stateful(txn, pod, link, owner)
        elif isinstance(owner, DaemonSet) and (rollout := daemon_rollout(txn, owner, [])).is_outdated(pod):
            rollout.make(txn, [daemons.node_of(pod)])
        else:
            _copy(txn, pod, link, owner)


def daemon_rollout(
    txn: CatalogTransaction, workload: DaemonSet, nodes: list[str]
) -> daemons.DaemonSetRollout:
    return daemons.DaemonSetRollout(txn, workload, ownership.pods_of(txn, workload), nodes)


def _recreate_stateful(txn: CatalogTransaction, pod: Pod, link: OwnerReference, owner: StatefulSet) -> None:
    # One transaction may replace many of a set's pods, and sorts them only once.
    rollout: stateful.StatefulSetRollout | None = txn.memo.get(owner.ref)
    if rollout is None or not rollout.is_for(owner):
        rollout = txn.memo[owner.ref] = stateful.StatefulSetRollout(txn, owner, ownership.pods_of(txn, owner))
    rollout.track(txn, pod.key, None)
    ordinal = stateful.ordinal_of(owner, pod)
    if wait := rollout.wait_of(ordinal):
        _try_later(txn, owner, wait)
    elif ordinal is None or rollout.keeps_template(pod):
        stateful.create_claims(txn, owner, pod.name)
        _copy(txn, pod, link, owner)
    else:
        rollout.make(txn, [ordinal])
    rollout.track(txn, pod.key, txn.get(Pod, pod.key))


def name_of_copy(txn: CatalogTransaction, pod: Pod, link: OwnerReference) -> str:
    if link.kind == "StatefulSet":
        return pod.name
    prefix = pod.metadata.generate_name or f"{link.name if is_name(link.name) else pod.name}-"
    return pods.free_name(txn, pod.namespace, prefix, pod.name)


def _copy(txn: CatalogTransaction, pod: Pod, link: OwnerReference, owner: Workload | None) -> None:
    """Creates a copy of the pod. A copy has what webhooks added, which the template lacks."""
    name = name_of_copy(txn, pod, link)
    pod = unadmitted(pod)
    spec = replace(pod.spec, node_name=owner.template.spec.node_name if owner else "")
    if owner and samples.may_have_drifted(pod, owner):
        spec = injection.caught_up(spec, owner.template.spec)
    spec = admit_again(txn, spec, pod.namespace, owner)
    if link.kind == "DaemonSet":
        spec = daemons.pinned(spec, daemons.node_of(pod))
    metadata = replace(
        pod.metadata, name=name, creation_timestamp=None, deletion_timestamp=None, generation=0, finalizers=()
    )
    pods.add(txn, metadata, spec, after=pod)


def _try_later(txn: CatalogTransaction, workload: Workload, reason: str) -> None:
    parent = txn.controller_of(workload)
    annotate(txn, parent if isinstance(parent, Deployment) else workload, UNFINISHED, reason)


def _with_revision(
    txn: CatalogTransaction, workload: Workload, old: Workload | None, existing: Sequence[Pod]
) -> Workload:
    """Notes which pods are up to date. What a dump's status said about that is dropped, as it goes stale."""
    rollout_class = _rollout_class(workload)
    if old is not None and old.template_hash == workload.template_hash:
        revision = _rollout_class(old).revision_of(txn, old, existing)
    elif outdated := [pod for pod in existing if _is_outdated(txn, pod, workload, old)]:
        label = rollout_class.revision_label
        every, stale = ({pod.metadata.labels.get(label) for pod in each} for each in (existing, outdated))
        revision = min(filter(None, every - stale), default=rollout_class.next_revision(txn, workload))
    else:
        revision = None
    if hasattr(workload, "status"):
        workload = replace(workload, status=type(workload.status)())
    return with_annotation(with_annotation(workload, TEMPLATE_GENERATION, None), UPDATE_REVISION, revision)


def _is_outdated(txn: CatalogTransaction, pod: Pod, workload: Workload, old: Workload | None) -> bool:
    """For a new template. Where the cluster has only the pods, they are judged by what they look like."""
    return not (pod.key in txn.given_pods or (old is None and pods.resembles(pod, workload.template.spec)))


def _discard_earlier_run(
    txn: CatalogTransaction, workload: Job | CronJob, old: Workload | None, existing: list[Pod]
) -> None:
    if old is not None and old.template_hash == workload.template_hash:
        return
    for pod in existing:
        if _is_outdated(txn, pod, workload, old):
            pods.discard(txn, pod)
    for child in ownership.children_of(txn, workload) if old else ():
        if child.template_hash != workload.template_hash and not txn.controlled_by(Pod, child):
            txn.delete(child)
