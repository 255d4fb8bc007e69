"""Deployments, ReplicaSets and ReplicationControllers."""

from itertools import chain, count

import msgspec
from msgspec.structs import replace

from scheduler_core.controllers import naming, ownership, pods
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.workloads import (
    POD_TEMPLATE_HASH,
    TEMPLATE_HASH,
    Deployment,
    ReplicaSet,
    ReplicaSetSpec,
    ReplicationController,
)


def scale(txn: CatalogTransaction, workload: ReplicaSet | ReplicationController, existing: list[Pod]) -> None:
    active = [pod for pod in existing if pods.is_active(pod)]
    missing = (workload.spec.replicas or 0) - len(active)
    if missing > 0:
        pods.PodFactory(txn, workload).make(missing, len(existing))
    elif missing < 0:
        pods.discard_surplus(txn, active, -missing)


def scale_deployment(txn: CatalogTransaction, deployment: Deployment, existing: list[Pod]) -> None:
    active = [pod for pod in existing if pods.is_active(pod)]
    missing = (deployment.spec.replicas or 0) - len(active)
    if missing > 0:
        pods.PodFactory(txn, _current_set(txn, deployment, active)).make(missing, len(existing))
    elif missing < 0:
        pods.discard_surplus(txn, active, -missing)
    for each in txn.controlled_by(ReplicaSet, deployment) if missing else ():
        size = sum(map(pods.is_active, txn.controlled_by(Pod, each)))
        txn.put(replace(each, spec=replace(each.spec, replicas=size)))


def _current_set(txn: CatalogTransaction, deployment: Deployment, active: list[Pod]) -> ReplicaSet:
    for each in ownership.children_of(txn, deployment):
        if isinstance(each, ReplicaSet) and each.template_hash == deployment.template_hash:
            return each
    revision = _revision(txn, deployment, active)
    label = {POD_TEMPLATE_HASH: revision}
    template, selector = deployment.template, deployment.spec.selector or LabelSelector()
    template = replace(template, metadata=replace(template.metadata, labels=template.metadata.labels | label))
    metadata = ObjectMeta(
        name=_set_name(deployment, revision),
        namespace=deployment.namespace,
        labels=template.metadata.labels,
        annotations={TEMPLATE_HASH: deployment.template_hash},
        owner_references=naming.owned_by(deployment),
    )
    selector = replace(selector, match_labels=selector.match_labels | label)
    return txn.create(ReplicaSet(metadata, ReplicaSetSpec(deployment.spec.replicas, selector, template)))


def _set_name(deployment: Deployment, revision: str) -> str:
    return f"{deployment.name[: 252 - len(revision)]}-{revision}"


def _revision(txn: CatalogTransaction, deployment: Deployment, active: list[Pod]) -> str:
    """That of its pods if the dump lacks their ReplicaSet. Else it is free of the key, so names repeat."""
    inherited = [
        revision for pod in active[:1] if (revision := pod.metadata.labels.get(POD_TEMPLATE_HASH, ""))
    ]
    seed = msgspec.json.encode(deployment.template, order="sorted")
    fresh = (naming.suffix(seed + str(attempt).encode(), 10) for attempt in count())
    return next(
        revision
        for revision in chain(filter(str.isalnum, map(str.lower, inherited)), fresh)
        if not txn.used(ReplicaSet, f"{deployment.namespace}/{_set_name(deployment, revision)}")
    )
