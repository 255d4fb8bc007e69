"""Changes to single objects. Each reads and writes under the cluster's lock, so none loses another's.

With `seen`, a change raises ChangedError if the object is no longer as its author saw it.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from django.http import Http404
from msgspec import structs

from api.json_patches import patched
from api.problems import ConflictError, invalid
from scheduler_core.controllers import Plan, plan_apply, plan_delete, plan_finish, priority_classes
from scheduler_core.manifests import Bundle, read_manifests
from scheduler_core.objects.catalog import Catalog, Change, net_changes
from scheduler_core.objects.gpus import share_of
from scheduler_core.objects.kinds import KINDS, to_manifest
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod, PodStatus
from scheduler_core.objects.policy import PriorityClass
from scheduler_core.planning.fixes.patches import editable
from scheduler_core.store.models import Cluster
from tasks import clusters
from tasks.clusters import Applied, Seen

Manifest = dict[str, Any]

SOURCE = "request body"
SCALABLE = {
    "Deployment": "replicas",
    "ReplicaSet": "replicas",
    "ReplicationController": "replicas",
    "StatefulSet": "replicas",
    "Job": "parallelism",
}


def create(cluster: Cluster, kind_id: str, manifest: Manifest) -> tuple[Ref, Applied]:
    bundle = _read(cluster, kind_id, manifest)

    def planner(catalog: Catalog, now: datetime) -> Plan:
        if catalog.find(ref := bundle.objects[0].ref):
            raise ConflictError(f"{ref} exists. Change it with PUT or PATCH.")
        return _plan_edit(catalog, bundle, now)

    applied = clusters.edit(cluster, planner)
    # Found among the changes, because a name may have been generated.
    made = next(change.subject for change in applied.changes if change.subject.kind_id == kind_id)
    return made.ref, applied


def replace(cluster: Cluster, ref: Ref, manifest: Manifest, seen: Seen | None = None) -> Applied:
    namespace, _, name = ref.key.rpartition("/")
    if isinstance(metadata := manifest.get("metadata") or {}, dict):
        manifest = manifest | {"metadata": {"name": name, "namespace": namespace} | metadata}
    return rewrite(cluster, ref, lambda current: manifest, seen)


def patch(cluster: Cluster, ref: Ref, changes: Manifest, seen: Seen | None = None) -> Applied:
    return rewrite(cluster, ref, lambda current: merge_patch(to_manifest(current), changes), seen)


def json_patch(cluster: Cluster, ref: Ref, operations: Any, seen: Seen | None = None) -> Applied:
    """Applies a JSON Patch, as a fix gives one. Raises ConflictError if it does not fit the object."""
    return rewrite(cluster, ref, lambda current: patched(editable(current), operations), seen)


def scale(cluster: Cluster, ref: Ref, replicas: int, seen: Seen | None = None) -> Applied:
    if ref.kind not in SCALABLE:
        raise invalid("kind", f"a {ref.kind} cannot be scaled; these can: {', '.join(SCALABLE)}")
    return patch(cluster, ref, {"spec": {SCALABLE[ref.kind]: replicas}}, seen)


def delete(cluster: Cluster, ref: Ref, seen: Seen | None = None) -> Applied:
    return clusters.edit(
        cluster, lambda catalog, now: plan_delete(catalog, [_existing(catalog, ref).ref], now=now), seen=seen
    )


def finish(cluster: Cluster, ref: Ref, *, succeeded: bool, seen: Seen | None = None) -> Applied:
    def planner(catalog: Catalog, now: datetime) -> Plan:
        return plan_finish(catalog, _existing(catalog, ref).key, now=now, succeeded=succeeded)

    return clusters.edit(cluster, planner, seen=seen)


def counted(changes: Iterable[Change]) -> dict[str, Counter[str]]:
    """How many objects of each kind were created, updated and deleted, each by its net change."""
    net = {ref: (bool(old), bool(new)) for ref, (old, new) in net_changes(changes).items()}
    verbs = {"created": (False, True), "updated": (True, True), "deleted": (True, False)}
    return {verb: Counter(ref.kind for ref in net if net[ref] == ends) for verb, ends in verbs.items()}


def merge_patch(target: Any, changes: Any) -> Any:
    """RFC 7386: objects merge, null removes, and anything else replaces."""
    if not isinstance(changes, dict):
        return changes
    merged = dict(target) if isinstance(target, dict) else {}
    for name, value in changes.items():
        if value is None:
            merged.pop(name, None)
        else:
            merged[name] = merge_patch(merged.get(name), value)
    return merged


def rewrite(
    cluster: Cluster, ref: Ref, rewritten: Callable[[KubeObject], Manifest], seen: Seen | None = None
) -> Applied:
    def planner(catalog: Catalog, now: datetime) -> Plan:
        current = _existing(catalog, ref)
        bundle = _read(cluster, ref.kind, rewritten(current))
        (new,) = bundle.objects
        if new.ref != ref:
            raise invalid("metadata", f"the body names {new.ref}, but the address names {ref}")
        if isinstance(new, Pod) and isinstance(current, Pod):
            bundle.objects[0] = _edited_pod(new, current)
        return _plan_edit(catalog, bundle, now)

    return clusters.edit(cluster, planner, seen=seen)


def _plan_edit(catalog: Catalog, bundle: Bundle, now: datetime) -> Plan:
    """An object that has a uid would pass as part of a dump, which may have two default classes."""
    if isinstance(obj := bundle.objects[0], PriorityClass):
        priority_classes.check_default(obj, catalog.all(PriorityClass))
    return plan_apply(catalog, bundle, now=now)


def _edited_pod(edited: Pod, current: Pod) -> Pod:
    """A new spec drops what the cluster added: a uid would skip admission, and a node scheduling."""
    before, after = current.metadata.annotations, edited.metadata.annotations
    if current.spec.node_name and share_of(after) != share_of(before):
        raise invalid("metadata.annotations", "a placed pod's GPU share is fixed; delete it and add it again")
    if edited.spec == current.spec:
        return edited
    node = "" if edited.spec.node_name == current.spec.node_name else edited.spec.node_name
    status = PodStatus() if edited.status == current.status else edited.status
    return Pod(structs.replace(edited.metadata, uid=""), structs.replace(edited.spec, node_name=node), status)


def _existing(catalog: Catalog, ref: Ref) -> KubeObject:
    if (found := catalog.find(ref)) is None:
        raise Http404(f"There is no {ref}.")
    return found


def _read(cluster: Cluster, kind_id: str, manifest: Manifest) -> Bundle:
    """One object of the kind, which the manifest need not repeat."""
    kind = KINDS[kind_id]
    manifest = {"apiVersion": kind.api_version, "kind": kind.kind} | manifest
    if manifest["kind"] != kind.kind:
        raise invalid("kind", f"this route takes one {kind.kind}; POST anything else to objects/")
    bundle = read_manifests([manifest], SOURCE, hash_key=clusters.hash_key(cluster), edited=True)
    if [each.kind_id for each in bundle.objects] != [kind_id]:
        raise invalid("apiVersion", f"a {kind.kind} has apiVersion {kind.api_version}")
    return bundle
