"""StatefulSets. All of a set's pods are created at once, as with `podManagementPolicy: Parallel`."""

import msgspec
from msgspec.structs import replace

from scheduler_core.controllers import naming, pods, volumes
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.storage import ClaimSource, PersistentVolumeClaim, Volume
from scheduler_core.objects.workloads import StatefulSet

_REVISION = "controller-revision-hash"


def _ordinals(workload: StatefulSet) -> range:
    start = workload.spec.ordinals.start
    return range(start, start + (workload.spec.replicas or 0))


def _ordinal(workload: StatefulSet, pod: Pod) -> int | None:
    name, _, number = pod.name.rpartition("-")
    return int(number) if name == workload.name and number.isdigit() else None


def wants(workload: StatefulSet, pod: Pod) -> bool:
    ordinal = _ordinal(workload, pod)
    return ordinal is None or ordinal in _ordinals(workload)


def scale(txn: CatalogTransaction, workload: StatefulSet, existing: list[Pod]) -> None:
    for pod in existing:
        if not wants(workload, pod) and pod.key not in txn.given_pods:
            pods.discard(txn, pod)
            if workload.spec.persistent_volume_claim_retention_policy.when_scaled == "Delete":
                delete_claims(txn, workload, pod)
    strays = sum(_ordinal(workload, pod) is None for pod in existing)
    missing = [each for each in _ordinals(workload) if not txn.get(Pod, f"{workload.key}-{each}")][strays:]
    txn.allow_pods(len(missing), workload.template, workload.spec.volume_claim_templates)
    revision = existing[0].metadata.labels.get(_REVISION) if existing else None
    digest = naming.suffix(msgspec.json.encode(workload.template, order="sorted"), 10)
    factory = pods.PodFactory(txn, workload, {_REVISION: revision or f"{workload.name[:52]}-{digest}"})
    for ordinal in missing:
        _make_pod(txn, workload, factory, ordinal)


def _make_pod(txn: CatalogTransaction, workload: StatefulSet, factory: pods.PodFactory, ordinal: int) -> None:
    name = f"{workload.name}-{ordinal}"
    identity = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
    labels = factory.metadata.labels | identity
    spec = factory.spec(labels)
    if names := [each.metadata.name for each in workload.spec.volume_claim_templates]:
        create_claims(txn, workload, name)
        claimed = (Volume(name=each, persistent_volume_claim=ClaimSource(f"{each}-{name}")) for each in names)
        spec = replace(spec, volumes=(*claimed, *(each for each in spec.volumes if each.name not in names)))
    pods.add(txn, replace(factory.metadata, name=name, labels=labels), spec)


def create_claims(txn: CatalogTransaction, workload: StatefulSet, pod_name: str) -> None:
    labels = (workload.spec.selector or LabelSelector()).match_labels
    for template in workload.spec.volume_claim_templates:
        name = f"{template.metadata.name}-{pod_name}"
        if not txn.get(PersistentVolumeClaim, f"{workload.namespace}/{name}"):
            volumes.create_claim(
                txn, template, ObjectMeta(name=name, namespace=workload.namespace, labels=labels)
            )


def claims_of(txn: CatalogTransaction, workload: StatefulSet, pod: Pod) -> list[PersistentVolumeClaim]:
    keys = (
        f"{pod.namespace}/{each.metadata.name}-{pod.name}" for each in workload.spec.volume_claim_templates
    )
    return [claim for key in keys if (claim := txn.get(PersistentVolumeClaim, key))]


def delete_claims(txn: CatalogTransaction, workload: StatefulSet, pod: Pod) -> None:
    for claim in claims_of(txn, workload, pod):
        volumes.delete_claim(txn, claim)
