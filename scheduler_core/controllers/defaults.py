"""What the API server does to a manifest of anything but a pod: it merges, fills in defaults and checks."""

from typing import Any

from msgspec.structs import replace

from scheduler_core.controllers import (
    evidence,
    immutable_fields,
    merging,
    optional_plugins,
    priority_classes,
    volumes,
)
from scheduler_core.controllers.admission import with_limit_defaults
from scheduler_core.controllers.node_lifecycle import with_controller_taints
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.policy import (
    NAMESPACE_NAME,
    LimitRange,
    Namespace,
    PodDisruptionBudget,
    PriorityClass,
)
from scheduler_core.objects.selectors import LabelSelector
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, PhaseStatus
from scheduler_core.objects.workloads import Job, Replicated, ReplicationController, Workload


def with_defaults(txn: CatalogTransaction, obj: KubeObject, old: Any) -> KubeObject:
    """The object as the API server would store it. `old` is the object that it updates, if any.

    Raises InputError for a change to an immutable field.
    """
    if isinstance(obj, Workload) and (old or not obj.metadata.uid):
        obj = evidence.with_learned(txn, merging.merged(txn, obj, old), old)
    obj = _defaulted(txn, obj, old)
    if old:
        immutable_fields.check(obj, old)
    return obj


def _defaulted(txn: CatalogTransaction, obj: KubeObject, old: Any) -> KubeObject:
    if isinstance(obj, PersistentVolume | PersistentVolumeClaim) and obj.spec.volume_attributes_class_name:
        obj = _with_gated_attributes(txn, obj)
    match obj:
        case Node():
            return _with_node_defaults(txn, obj, old)
        case Namespace():
            obj = optional_plugins.noting_changed_rules(merging.merged_namespace(obj, old), old)
            return replace(
                obj, metadata=replace(obj.metadata, labels=obj.metadata.labels | {NAMESPACE_NAME: obj.name})
            )
        case PriorityClass():
            priority_classes.check_default(obj, txn.all(PriorityClass) if obj.global_default else ())
        case LimitRange():
            return with_limit_defaults(obj)
        case PersistentVolume():
            obj = replace(obj, status=obj.status if obj.status.phase else PhaseStatus("Available"))
            return volumes.keeping_claim(obj, old) if old else obj
        case PersistentVolumeClaim():
            return volumes.with_claim_defaults(txn, volumes.keeping_volume(obj, old) if old else obj)
        case PodDisruptionBudget() if old and obj.status is None and obj.spec == old.spec:
            return replace(obj, status=old.status)
        case Job() if old:
            return replace(obj, status=old.status)
    return _with_replicas(obj) if isinstance(obj, Replicated) else obj


def _with_gated_attributes(
    txn: CatalogTransaction, obj: PersistentVolume | PersistentVolumeClaim
) -> KubeObject:
    if (release := release_of(txn)).has("VolumeAttributesClass"):
        return obj
    why = release.lacks("VolumeAttributesClass")
    txn.findings.warn(f"the API server drops spec.volumeAttributesClassName: it {why}")
    return replace(obj, spec=replace(obj.spec, volume_attributes_class_name=""))


def _with_node_defaults(txn: CatalogTransaction, node: Node, old: Node | None) -> Node:
    node = merging.merged_node(node, old)
    if not node.status.allocatable:
        node = replace(node, status=replace(node.status, allocatable=node.status.capacity))
    return with_controller_taints(txn, node)


def _with_replicas(workload: Replicated) -> KubeObject:
    spec, labels = workload.spec, workload.template.metadata.labels
    if spec.replicas is None:
        spec = replace(spec, replicas=1)
    if spec.selector in (None, {}, LabelSelector()):
        spec = replace(
            spec, selector=labels if isinstance(workload, ReplicationController) else LabelSelector(labels)
        )
    return replace(workload, spec=spec)
