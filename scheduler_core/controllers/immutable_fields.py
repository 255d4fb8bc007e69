"""The API server's refusal of updates to immutable fields."""

from collections.abc import Iterator
from typing import Any

import msgspec

from scheduler_core.manifests.apply_records import SCHEDULING_DIRECTIVES
from scheduler_core.manifests.last_applied import without
from scheduler_core.manifests.template_hashes import canonical
from scheduler_core.objects.apply_record import ApplyRecord, record_of
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.storage import (
    BETA_STORAGE_CLASS,
    DiskSources,
    PersistentVolume,
    PersistentVolumeClaim,
)
from scheduler_core.objects.workloads import Job

_SOURCES = (*DiskSources.__struct_encode_fields__, "local")
_IMMUTABLE = {
    "CSIDriver": ("spec.attachRequired",),
    "CSIStorageCapacity": ("nodeTopology", "storageClassName"),
    "DaemonSet": ("spec.selector",),
    "Deployment": ("spec.selector",),
    "Job": ("spec.backoffLimitPerIndex", "spec.completionMode", "spec.podFailurePolicy"),
    "LocalQueue.kueue.x-k8s.io": ("spec.clusterQueue",),
    "PersistentVolume": ("spec.volumeMode", *(f"spec.{each}" for each in _SOURCES)),
    "PersistentVolumeClaim": ("spec.accessModes", "spec.selector", "spec.volumeMode"),
    "PriorityClass": ("value", "preemptionPolicy"),
    "ReplicaSet": ("spec.selector",),
    "ResourceClaim": ("spec",),
    "ResourceClaimTemplate": ("spec",),
    "ResourceQuota": ("spec.scopes",),
    "ResourceSlice": ("spec.driver", "spec.nodeName", "spec.pool.name"),
    "StatefulSet": ("spec.selector", "spec.podManagementPolicy", "spec.volumeClaimTemplates"),
    "StorageClass": ("provisioner", "reclaimPolicy", "volumeBindingMode"),
    "VolumeAttachment": ("spec",),
}
_NEWLY_KEPT = ("spec.attachRequired", "spec.backoffLimitPerIndex", "spec.podFailurePolicy")
"""An earlier release dropped these, so an object that it stored may only seem to lack them."""
_REFUSAL = "is immutable; to change it, delete the object and create it again"


def check(obj: KubeObject, old: KubeObject) -> None:
    """Raises InputError if an API server would refuse the update. `obj` is merged, and has its defaults."""
    problems = [
        Problem(message, object=str(obj.ref), field=field) for field, message in _violations(obj, old)
    ]
    if problems:
        raise InputError(*problems)


def _violations(obj: KubeObject, old: Any) -> Iterator[tuple[str, str]]:
    for field in _IMMUTABLE.get(obj.kind_id, ()):
        was = _value(old, field)
        may_be_lost = field in _NEWLY_KEPT and not record_of(old) and was == _value(type(old)(), field)
        if _value(obj, field) != was and not may_be_lost:
            yield field, _REFUSAL
    after, before = record_of(obj) or ApplyRecord(), record_of(old) or ApplyRecord()
    for field, value in after.fixed.items():
        if before.fixed.get(field, value) != value:
            yield field, _REFUSAL
    match obj:
        case Job():
            yield from _job_violations(obj, old, after, before)
        case PersistentVolumeClaim():
            yield from _claim_violations(obj, old)
        case PersistentVolume() if old.spec.node_affinity.required not in (
            None,
            obj.spec.node_affinity.required,
        ):
            yield "spec.nodeAffinity", _REFUSAL


def _value(obj: KubeObject, field: str) -> Any:
    """A field in a form in which notation and defaults make no difference."""
    value: Any = obj
    for step in field.split("."):
        names = dict(zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True))
        value = getattr(value, names[step])
    if field == "spec.scopes":
        return set(value)
    if field == "spec.podFailurePolicy" and value:
        rules = value.rules
        return [
            (r.action, r.on_exit_codes, [(c.type, c.status or "True") for c in r.on_pod_conditions])
            for r in rules
        ]
    return canonical(msgspec.to_builtins(value))


def _job_violations(job: Job, old: Job, after: ApplyRecord, before: ApplyRecord) -> Iterator[tuple[str, str]]:
    spec = job.spec
    # The API server fills in 1 for a Job that sets neither completions nor parallelism.
    if spec.completions != old.spec.completions and {spec.completions, old.spec.completions} != {None, 1}:
        if spec.completion_mode != "Indexed":
            yield "spec.completions", _REFUSAL
        elif spec.completions != spec.parallelism:
            yield "spec.completions", "is immutable, unless parallelism is set to the same number"
    if job.template_hash == old.template_hash:
        return
    if not old.spec.suspend or before.started or old.status.succeeded or old.status.failed:
        yield "spec.template", _REFUSAL
    elif _core(job) != _core(old) or (after.job_core and before.job_core not in ("", after.job_core)):
        mutable = "labels, annotations, nodeSelector, node affinity, tolerations and schedulingGates"
        yield "spec.template", f"is immutable, except for a suspended Job's {mutable}"


def _core(job: Job) -> Any:
    return without(canonical(msgspec.to_builtins(job.template)), SCHEDULING_DIRECTIVES)


def _claim_violations(claim: PersistentVolumeClaim, old: PersistentVolumeClaim) -> Iterator[tuple[str, str]]:
    has_class = old.spec.storage_class_name is not None or BETA_STORAGE_CLASS in old.metadata.annotations
    if has_class and claim.storage_class != old.storage_class:
        yield "spec.storageClassName", _REFUSAL
    if old.spec.volume_name not in ("", claim.spec.volume_name):
        yield "spec.volumeName", _REFUSAL
    size = "spec.resources.requests.storage"
    if claim.requested_millibytes < old.requested_millibytes:
        yield size, f"is immutable, except that it may grow from {old.spec.resources.requests['storage']}"
    elif claim.requested_millibytes > old.requested_millibytes and not (
        old.bound or old.status.phase == "Bound"
    ):
        yield size, "is immutable until the claim is bound"
