"""Deleting objects with what depends on them, and pruning what a newer input lacks."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from scheduler_core.controllers import (
    custom_resources,
    daemons,
    lifecycle,
    ownership,
    pods,
    priority_classes,
    resource_claims,
    stateful,
    volumes,
    workloads,
)
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.cluster_version import KubernetesVersion
from scheduler_core.objects.device_claims import owned_claims
from scheduler_core.objects.devices import ResourceClaim, ResourceSlice
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.storage import CSINode, PersistentVolume, PersistentVolumeClaim
from scheduler_core.objects.volcano import VolcanoGroup, VolcanoJob
from scheduler_core.objects.workloads import Deployment, StatefulSet, Workload

_KIND_ORDER = {kind: index for index, kind in enumerate(KINDS.values())}


def delete(txn: CatalogTransaction, objects: list[KubeObject]) -> None:
    """Owners go first, so that nothing replaces the pods that go with them."""
    for each in objects:
        priority_classes.check_deletion(each)
    owners, claims = [], []
    objects = [*objects, *(each for obj in objects for each in custom_resources.workloads_of(txn, obj))]
    for given in sorted(objects, key=lambda each: _KIND_ORDER[type(each)]):
        obj = txn.get(type(given), given.key)
        if isinstance(obj, Pod):
            lifecycle.remove(txn, obj)
        elif isinstance(obj, ResourceClaim):
            claims.append(obj)
        elif obj is not None:
            owners.append(txn.controller_of(obj))
            _delete_with_dependants(txn, obj)
    clear_nodes(txn, {each.name for each in objects if isinstance(each, Node)})
    for claim in claims:  # Last, as their pods may have gone too.
        resource_claims.delete_claim(txn, claim)
    for owner in owners:
        if isinstance(owner, Deployment) and txn.get(Deployment, owner.key):
            with workloads.rejection_as_warning(txn, owner):
                workloads.reconcile(txn, owner, owner)


def _dependants(txn: CatalogTransaction, owner: Workload | VolcanoJob) -> tuple[list[Pod], list[Any]]:
    """The owner's pods, and the other objects that it made."""
    if isinstance(owner, VolcanoJob):
        return txn.controlled_by(Pod, owner), txn.controlled_by(VolcanoGroup, owner)
    return ownership.pods_of(txn, owner), ownership.children_of(txn, owner)


def _delete_with_dependants(txn: CatalogTransaction, obj: KubeObject) -> None:
    if isinstance(obj, Workload | VolcanoJob):
        own_pods, children = _dependants(txn, obj)
        for pod in own_pods:
            pods.discard(txn, pod)
            if (
                isinstance(obj, StatefulSet)
                and obj.spec.persistent_volume_claim_retention_policy.when_deleted == "Delete"
            ):
                stateful.delete_claims(txn, obj, pod)
        for child in children:
            txn.delete(child)
    elif isinstance(obj, Namespace):
        for kind in KINDS.values():
            for each in txn.all(kind, obj.name) if kind.namespaced else ():
                _delete_one(txn, each)
    elif isinstance(obj, Node) and (csi_node := txn.get(CSINode, obj.name)):
        txn.delete(csi_node)
    _delete_one(txn, obj)


def _delete_one(txn: CatalogTransaction, obj: KubeObject) -> None:
    if isinstance(obj, PersistentVolumeClaim):
        volumes.delete_claim(txn, obj)
    else:
        txn.delete(obj)


def clear_nodes(txn: CatalogTransaction, names: set[str]) -> None:
    """The pods and the ResourceSlices of deleted nodes go, and so do nominations to them."""
    for each in txn.all(ResourceSlice) if names else ():
        if each.spec.node_name in names:
            txn.delete(each)
    for pod in txn.all(Pod) if names else ():
        if pod.spec.node_name in names:
            # A Job that fails takes its other pods with it.
            if txn.get(Pod, pod.key) is pod:
                lifecycle.remove(txn, pod)
        elif not pod.spec.node_name:
            link = pod.metadata.controller
            if link and link.kind == "DaemonSet" and daemons.node_of(pod) in names:
                pods.discard(txn, pod)
            elif pod.status.nominated_node_name in names:
                txn.put(pod.nominated_to(""))


def prune(txn: CatalogTransaction, given: list[KubeObject]) -> None:
    """Deletes what the input lacks, except what Stowage made from the input's own objects."""
    if not given:
        raise InputError(
            Problem("the input holds no object that Stowage keeps, so pruning would delete everything")
        )
    stand_ins = [
        each for obj in given if not obj.metadata.uid for each in custom_resources.workloads_of(txn, obj)
    ]
    given = [*given, *(replace(each, metadata=replace(each.metadata, uid="")) for each in stand_ins)]
    kept = {each.ref for each in given}
    kept.update(each.ref for each in _derived_from(txn, given))
    kept.update(each.ref for each in txn.base.all(KubernetesVersion))
    gone = [each for each in txn.base if each.ref not in kept and not priority_classes.is_system_class(each)]
    for each in gone:
        txn.delete(each)
    for each in gone:
        if isinstance(each, PersistentVolumeClaim):
            volumes.release(txn, each)
    nodes = {each.name for each in gone if isinstance(each, Node)}
    for pod in txn.all(Pod) if nodes else ():
        # Those that are in the input, or whose workload is, are made again as it is applied.
        if pod.spec.node_name in nodes:
            pods.discard(txn, pod)
    clear_nodes(txn, nodes)
    for each in gone:
        if isinstance(each, ResourceClaim):
            resource_claims.delete_claim(txn, each)


def _derived_from(txn: CatalogTransaction, given: list[KubeObject]) -> Iterable[KubeObject]:
    running = [pod for each in given if isinstance(each, Pod) and (pod := txn.get(Pod, each.key))]
    keys = [each.key for each in given if isinstance(each, PersistentVolumeClaim)]
    for each in given:
        if isinstance(each, Workload | VolcanoJob) and not each.metadata.uid:
            own_pods, children = _dependants(txn, each)
            yield from children
            running += own_pods
            if isinstance(each, StatefulSet):
                keys += [claim.key for pod in own_pods for claim in stateful.claims_of(txn, each, pod)]
    yield from running
    if txn.has(ResourceClaim):
        yield from (claim for pod in running for claim in owned_claims(txn, pod))
    keys += [f"{pod.key}-{volume.name}" for pod in running for volume in pod.spec.volumes if volume.ephemeral]
    for claim in filter(None, (txn.get(PersistentVolumeClaim, key) for key in keys)):
        yield claim
        volume = txn.get(PersistentVolume, claim.spec.volume_name)
        if volume and volumes.was_provisioned_here(volume):
            yield volume
