"""Real pods, each with the template that it was made from. They are the evidence of what admission does."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from scheduler_core.controllers import naming, ownership
from scheduler_core.controllers.transaction import CatalogTransaction, once_per_transaction
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import K
from scheduler_core.objects.pod import Pod, PodTemplate
from scheduler_core.objects.workloads import (
    TEMPLATE_GENERATION,
    UPDATE_REVISION,
    WORKLOAD_KINDS,
    CronJob,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Workload,
)

_CHILDREN: dict[type, type[Workload]] = {Deployment: ReplicaSet, CronJob: Job}
_REVISION = "controller-revision-hash"
_SAMPLE_SIZE = 3
_KEPT_OF_A_NAME = 50


class PodSample(NamedTuple):
    """The newest pods of one template."""

    template: PodTemplate
    pods: list[Pod]
    drifted: bool
    """Whether the newest may differ from the template for another reason than admission."""


def _cluster(txn: CatalogTransaction) -> Catalog | CatalogTransaction:
    """The cluster before this change. While a cluster is loaded, there is only the change."""
    return txn.base if txn.base.has(Pod) else txn


def real_workloads(txn: CatalogTransaction, namespace: str | None = None) -> list[Workload]:
    """The workloads that come from a real cluster, without the ReplicaSets and Jobs that they own."""
    by_namespace = _real_workloads(txn)
    if namespace is not None:
        return by_namespace.get(namespace, [])
    return [each for workloads in by_namespace.values() for each in workloads]


def has_real_workloads(txn: CatalogTransaction) -> bool:
    return bool(_real_workloads(txn))


def _real_workloads(txn: CatalogTransaction) -> dict[str, list[Workload]]:
    def listed() -> dict[str, list[Workload]]:
        found = (each for kind in WORKLOAD_KINDS for each in _cluster(txn).all(kind))
        return grouped((each.namespace, each) for each in found if _is_real(each))

    if txn.base.has(Pod):
        return txn.base.derived(_real_workloads, WORKLOAD_KINDS, listed)
    if txn.given_pods and _real_workloads not in txn.memo:
        txn.memo[_real_workloads] = listed()
    return txn.memo.get(_real_workloads, {})  # type: ignore[no-any-return]


def _is_real(workload: Workload) -> bool:
    link = workload.metadata.controller
    return not naming.made_here(workload) and not (link and link.kind in (Deployment.kind, CronJob.kind))


def sample_of(txn: CatalogTransaction, workload: Workload) -> PodSample | None:
    """None if the workload, as the cluster had it before this change, has no pod whose template is known."""
    cluster = _cluster(txn)
    stored = cluster.get(type(workload), workload.key)
    if stored is None or naming.made_here(stored):
        return None
    kind = _CHILDREN.get(type(stored))
    children = cluster.controlled_by(kind, stored) if kind else []
    for child in _newest_first(txn, children):
        if pods := _newest_first(txn, cluster.controlled_by(Pod, child)):
            return PodSample(child.template, pods[:_SAMPLE_SIZE], may_have_drifted(pods[0], child))
    lacks_children = kind and not children
    pods = ownership.pods_of(_before(txn), stored) if lacks_children else cluster.controlled_by(Pod, stored)
    current = (pod for pod in _newest_first(txn, pods) if _is_current(stored, pod))
    pods = list(islice(current, _SAMPLE_SIZE))
    return PodSample(stored.template, pods, may_have_drifted(pods[0], stored)) if pods else None


def pod_without_workload(txn: CatalogTransaction, workload: Workload) -> Pod | None:
    """One of its pods, if the cluster's input has those and lacks the workload itself."""
    if not txn.base.has(Pod) or txn.base.find(workload.ref):
        return None
    return next(iter(ownership.pods_of(_before(txn), workload)), None)


@once_per_transaction
def _before(txn: CatalogTransaction) -> CatalogTransaction:
    return CatalogTransaction(txn.base, txn.now) if txn.base.has(Pod) else txn


def samples_in(txn: CatalogTransaction, namespace: str | None = None) -> Iterator[PodSample]:
    return guides(txn, real_workloads(txn, namespace))


def guides(txn: CatalogTransaction, workloads: Iterable[Workload]) -> Iterator[PodSample]:
    """The samples that say something about other workloads' pods."""
    found = ((each, sample_of(txn, each)) for each in workloads)
    return (sample for each, sample in found if sample and not _is_adopted(sample, each))


def has_only_adopted_pods(txn: CatalogTransaction, workload: Workload) -> bool:
    sample = sample_of(txn, workload)
    return sample is not None and _is_adopted(sample, workload)


def _is_adopted(sample: PodSample, workload: Workload) -> bool:
    """A controller names its pods after itself. One with another name was not made from the template."""
    return not any(pod.name.startswith(workload.name[:_KEPT_OF_A_NAME]) for pod in sample.pods)


def may_have_drifted(pod: Pod, owner: Workload) -> bool:
    """Whether the pod was resized in place, or its owner's template can change with no rollout."""
    is_bare_set = isinstance(owner, ReplicaSet | ReplicationController) and not owner.metadata.controller
    was_edited = is_bare_set and (owner.metadata.generation != 1 or naming.made_here(owner))
    return was_edited or pod.metadata.generation > 1


def _newest_first(txn: CatalogTransaction, objects: list[K]) -> list[K]:
    """Real ones first. Stowage's replacements are made like them, and will do when they are gone."""
    by_age = sorted(objects, key=lambda each: each.metadata.creation_timestamp or txn.now, reverse=True)
    return sorted(by_age, key=naming.made_here) if by_age and naming.made_here(by_age[0]) else by_age


def _is_current(workload: Workload, pod: Pod) -> bool:
    """Whether the pod comes from the workload's present template."""
    labels, annotations = pod.metadata.labels, workload.metadata.annotations
    if revision := annotations.get(UPDATE_REVISION):
        return labels.get(_REVISION) == revision
    wanted, found = annotations.get(TEMPLATE_GENERATION), labels.get("pod-template-generation")
    if isinstance(workload, StatefulSet):
        wanted, found = workload.status.update_revision, labels.get(_REVISION)
    if wanted and found and not naming.made_here(pod):
        return wanted == found
    # A webhook may point an image at another registry.
    images = {(each.name, each.image.rpartition("/")[2]) for each in pod.spec.containers}
    return all(
        (each.name, each.image.rpartition("/")[2]) in images for each in workload.template.spec.containers
    )
