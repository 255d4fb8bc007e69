"""Notes on an object what will be needed to merge a manifest into it, or it into a live object."""

from collections.abc import Callable
from functools import partial
from itertools import combinations, islice
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from scheduler_core.manifests import last_applied
from scheduler_core.manifests.last_applied import Tree, without
from scheduler_core.manifests.template_hashes import canonical, digest, kept_digest, keyed, whole_part
from scheduler_core.objects.apply_record import (
    DROPPED,
    REPLICAS,
    ApplyRecord,
    FieldPath,
    additions,
    as_tree,
    at,
    from_tree,
    record_of,
    template_path,
    with_record,
)
from scheduler_core.objects.devices import ResourceClaimTemplate
from scheduler_core.objects.meta import K, KubeObject, with_annotation
from scheduler_core.objects.node import Node
from scheduler_core.objects.policy import Namespace, RuntimeClass
from scheduler_core.objects.storage import StorageClass
from scheduler_core.objects.workloads import TEMPLATE_HASH, Job, ReplicaSet, Replicated, Workload

W = TypeVar("W", bound=Workload)

SCHEDULING_DIRECTIVES: tuple[FieldPath, ...] = (
    ("metadata",),
    ("spec", "affinity", "nodeAffinity"),
    ("spec", "nodeSelector"),
    ("spec", "schedulingGates"),
    ("spec", "tolerations"),
)
"""What may change in the template of a suspended Job that has never run."""

Recorded = Namespace | ResourceClaimTemplate | RuntimeClass | StorageClass
"""The kinds besides workloads that get a record."""

_FIXED = {
    "Job": ("spec.managedBy", "spec.successPolicy"),
    "ResourceClaimTemplate": ("spec.spec.devices.config",),
    "RuntimeClass": ("handler",),
    "StatefulSet": ("spec.serviceName",),
    "StorageClass": ("parameters",),
}
_ANNOTATIONS = ("metadata", "annotations")
_MAX_EQUIVALENTS = 31


def with_hashes(workload: W, manifest: Tree, hash_key: bytes) -> W:
    """Adds the template hash and the apply record. An export keeps its own until a kept field changes."""
    given, record = workload.template_hash, record_of(workload)
    kept, key = kept_digest(workload.template), partial(keyed, hash_key=hash_key)
    if given.endswith((f"-{key(kept)}", f"+{kept}")):
        return workload
    if given.endswith(f"-{kept}"):
        whole = whole_part(given)
    else:
        template = canonical(at(manifest, template_path(workload)))
        whole = digest(template)
        if record:
            record = replace(record, equivalents=(), others="", job_core="")
        elif not given:
            record = _workload_record(workload, manifest, template)
    workload = with_annotation(workload, TEMPLATE_HASH, f"{key(whole)}-{key(kept)}")
    return with_record(workload, record and _with_key(record, key))


def _with_key(record: ApplyRecord, key: Callable[[str], str]) -> ApplyRecord:
    equivalents = tuple(map(key, record.equivalents))
    return replace(record, equivalents=equivalents, others=key(record.others), job_core=key(record.job_core))


def _workload_record(workload: Workload, manifest: Tree, template: Any) -> ApplyRecord | None:
    is_revision = isinstance(workload, ReplicaSet) and workload.metadata.controller
    if is_revision and not last_applied.may_have_stamps(template):
        return None  # These are most of a dump's workloads, and nobody applies them.
    tree = as_tree(template) if isinstance(template, dict) else {}
    added: tuple[FieldPath, ...] = ()
    if workload.metadata.uid:
        record, added = _stored_record(workload, manifest, tree)
    else:
        record = _manifest_record(workload, manifest)
    if isinstance(workload, Job):
        core = digest(from_tree(without(tree, SCHEDULING_DIRECTIVES + added)))
        record = replace(record, job_core=core, started=bool(at(manifest, ("status", "startTime"))))
    return replace(record, fixed=_fixed(workload, manifest))


def with_apply_record(obj: K, manifest: Tree) -> K:
    """Notes who set a Namespace's labels and annotations, or the immutable fields of a class."""
    if record_of(obj) or not isinstance(obj, Namespace):
        return with_record(obj, record_of(obj) or ApplyRecord(fixed=_fixed(obj, manifest)))
    applied, _ = last_applied.applied_fields(manifest) if obj.metadata.uid else (None, "")
    if applied is None:
        return obj
    kept = kept_tree(obj)
    added = (entry for path in additions(kept, applied) for entry in last_applied.entries(kept, path))
    return with_record(obj, ApplyRecord(stored=True, added=tuple(added)))


def with_node_record(node: Node, manifest: Tree) -> Node:
    """Notes which fields a manifest without a status clears, as the rest of the live node stays."""
    return with_record(node, ApplyRecord(cleared=_manifest_record(node, manifest).cleared))


def _fixed(obj: KubeObject, manifest: Tree) -> dict[str, str]:
    """Short hashes, which many values share. A field that is not there may be one that was dropped."""
    values = {path: at(manifest, tuple(path.split("."))) for path in _FIXED.get(obj.kind, ())}
    known = {path: each for path, each in values.items() if each or isinstance(obj, Workload)}
    return {path: digest(canonical(each or ""))[:4] for path, each in known.items()}


def _manifest_record(obj: KubeObject, manifest: Tree) -> ApplyRecord:
    empty, cleared = last_applied.blank_fields(obj, manifest)
    return ApplyRecord(empty=empty, cleared=cleared)


def kept_tree(obj: KubeObject) -> Tree:
    """The kept fields that an apply merges."""
    metadata = obj.metadata
    annotations = {
        key: each for key, each in metadata.annotations.items() if not key.startswith("stowage.dev/")
    }
    shown = {"labels": dict(metadata.labels), "annotations": annotations}
    tree: Tree = {"metadata": {name: each for name, each in shown.items() if each}}
    if isinstance(obj, Workload):
        tree["spec"] = as_tree(msgspec.to_builtins(obj.spec))  # type: ignore[attr-defined]
    return tree


def _stored_record(
    workload: Workload, manifest: Tree, template: Tree
) -> tuple[ApplyRecord, tuple[FieldPath, ...]]:
    """The record, and what was added to the template."""
    root, stamps = template_path(workload), tuple(last_applied.stamps(template))
    applied, method = last_applied.applied_fields(manifest)
    if applied is None or not isinstance(applied_template := at(applied, root), dict):
        # Nothing tells who set what. An autoscaler's count and a restart are the usual additions.
        paths, added = [REPLICAS] if isinstance(workload, Replicated) else [], stamps
        method, dropped = "", stamps
    else:
        kept = kept_tree(workload)
        paths, outermost = additions(kept, applied), additions(template, applied_template)
        added = tuple(entry for path in outermost for entry in last_applied.entries(template, path))
        dropped = tuple(path for path in added if at(kept, root + path) is None)
    if any(path[:2] == _ANNOTATIONS for path in dropped):
        written = applied is None or at(applied, root + _ANNOTATIONS) is not None
        paths.append((*root, *_ANNOTATIONS, DROPPED) if written else root + _ANNOTATIONS)
    record = ApplyRecord(
        stored=True,
        added=tuple(dict.fromkeys(paths)),
        method=method,
        equivalents=_equivalents(template, added, stamps),
        others=digest([(path, at(template, path)) for path in sorted(dropped)]) if dropped else "",
    )
    return record, added


def _equivalents(
    template: Tree, added: tuple[FieldPath, ...], stamps: tuple[FieldPath, ...]
) -> tuple[str, ...]:
    """A manifest may have caught up with any of the additions, so each choice of them is hashed."""
    choices = (each for size in range(len(added), 0, -1) for each in combinations(added, size))
    own_stamps = tuple(each for each in added if each in stamps)
    chosen = [*islice(choices, _MAX_EQUIVALENTS), *([own_stamps] if own_stamps else [])]
    return tuple(digest(from_tree(without(template, each))) for each in dict.fromkeys(chosen))
