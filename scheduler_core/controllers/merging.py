"""Merges a manifest into a live object, as `kubectl apply`, server-side apply and Helm do.

What the manifest sets is taken. What the last apply set and the manifest omits is removed. The rest stays.
"""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from scheduler_core.controllers import naming
from scheduler_core.controllers.pods import with_claim_sources
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests.apply_records import kept_tree
from scheduler_core.manifests.last_applied import Tree, entries
from scheduler_core.manifests.template_hashes import canonical, merged_hash, whole_part
from scheduler_core.objects.apply_record import (
    DROPPED,
    MERGE_KEYS,
    REPLICAS,
    ApplyMethod,
    ApplyRecord,
    FieldPath,
    KeyedList,
    additions,
    as_tree,
    at,
    from_tree,
    record_of,
    template_path,
    with_record,
)
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.meta import with_annotation
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import PodTemplate
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.workloads import (
    TEMPLATE_HASH,
    Deployment,
    ReplicaSet,
    Replicated,
    Workload,
)

W = TypeVar("W", bound=Workload)

_MAPS, _NODE_FIELDS = ("labels", "annotations"), ("unschedulable", "taints")
_UNRECORDED = ApplyRecord(stored=True, added=(REPLICAS,))


def merged(txn: CatalogTransaction, workload: W, old: W | None) -> W:
    """The workload after the apply. It has the old hash exactly if its template is the old one."""
    given = record_of(workload) or ApplyRecord()
    if given.stored or workload.metadata.uid:
        return _edited(workload, old) if old else workload
    written = _written_tree(workload, given)
    record = ApplyRecord(stored=True, method="client-side", job_core=given.job_core, fixed=given.fixed)
    result, tree = workload, written
    if old is not None:
        before = record_of(old) or _UNRECORDED
        staying = [path for path in before.added if survives_apply(path, written, before.method)]
        tree = with_live_fields(written, kept_tree(old), staying)
        result = workload if tree == written else _from_tree(workload, tree)
        notes = [path for path in before.added if _is_template_annotation(workload, path)]
        if before.method != "server-side" and any(path not in staying for path in notes):
            before, notes = replace(before, equivalents=(), others=""), []
        result, record = _with_merged_hash(txn, result, workload, old, before, record)
        record = replace(record, method=before.method, started=before.started, added=tuple(notes))
    added = [*additions(tree, written), *record.added]
    if isinstance(workload, Replicated) and workload.spec.replicas is None:
        added.append(REPLICAS)
    return with_record(result, replace(record, added=tuple(sorted(set(added)))))


def _edited(workload: W, old: W) -> W:
    """An edit of the stored object replaces it, and is not an apply: a setting that it adds is nobody's."""
    if isinstance(workload, Replicated) and workload.spec.replicas is None:
        workload = replace(workload, spec=replace(workload.spec, replicas=old.spec.replicas))  # type: ignore[attr-defined]
    record, root = record_of(workload), template_path(workload)
    if record is None:
        return workload
    new = [path for path in additions(kept_tree(workload), kept_tree(old)) if path[: len(root)] != root]
    return (
        with_record(workload, replace(record, added=tuple(dict.fromkeys((*record.added, *new)))))
        if new
        else workload
    )


def _written_tree(workload: Workload, record: ApplyRecord) -> Tree:
    """The manifest's kept fields, with None for each that it clears."""
    tree = kept_tree(workload)
    for path in sorted(filter(None, record.empty + record.cleared), key=len):
        if isinstance(parent := at(tree, path[:-1]), dict):
            container = KeyedList() if path[-1] in MERGE_KEYS else {}
            parent.setdefault(path[-1], container if path in record.empty else None)
    return tree


def survives_apply(path: FieldPath, written: Tree, method: ApplyMethod) -> bool:
    """Whether an added field outlives the manifest. It goes with a parent that is cleared or removed."""
    node: Any = written
    for depth, step in enumerate(path):
        if not isinstance(node, dict):
            return False
        if step not in node:
            return depth == len(path) - 1 or not (method == "client-side" or isinstance(node, KeyedList))
        node = node[step]
    # Server-side apply takes a node selector as one value, where the others merge its keys.
    return node is not None and (method, path[-1:]) != ("server-side", ("nodeSelector",))


def with_live_fields(written: Tree, live: Tree, paths: list[FieldPath]) -> Tree:
    """The manifest with those of the live fields that it does not set. The empty path means all of them."""
    tree = type(written)(written)
    for key, value in live.items():
        below = [path[1:] for path in paths if not path or path[0] == key]
        if not below:
            continue
        if () in below and key not in written:
            tree[key] = value
        elif isinstance(value, dict) and isinstance(own := written.get(key, type(value)()), dict):
            filled = with_live_fields(own, value, below)
            tree.update({key: filled} if filled else {})
    if written.get("type") == "Recreate" and "rollingUpdate" not in written:
        tree.pop("rollingUpdate", None)
    return tree


def _from_tree(workload: W, tree: Tree) -> W:
    document, metadata = from_tree(tree), workload.metadata
    try:
        spec = msgspec.convert(document["spec"], type(workload.spec))  # type: ignore[attr-defined]
    except msgspec.ValidationError as error:
        message = f"is not valid once it is merged with what others have added: {error}"
        raise InputError(Problem(message, object=str(workload.ref), field="spec")) from None
    labels = document["metadata"].get("labels", {})
    annotations = document["metadata"].get("annotations", {}) | metadata.annotations
    return replace(workload, metadata=replace(metadata, labels=labels, annotations=annotations), spec=spec)


def _is_template_annotation(workload: Workload, path: FieldPath) -> bool:
    annotations = (*template_path(workload), "metadata", "annotations")
    return path in (annotations, (*annotations, DROPPED))


def _with_merged_hash(
    txn: CatalogTransaction, result: W, manifest: W, old: W, before: ApplyRecord, record: ApplyRecord
) -> tuple[W, ApplyRecord]:
    wanted = whole_part(manifest.template_hash)
    if manifest.template_hash == old.template_hash:
        return result, record
    if wanted == whole_part(old.template_hash):
        return _with_template(result, old.template, old.template_hash), record
    if wanted in before.equivalents and _outline(result) == _outline(old):
        equivalents = before.equivalents if wanted == before.equivalents[0] else (wanted,)
        record = replace(record, equivalents=equivalents, others=before.others)
        return _with_template(result, old.template, old.template_hash), record
    enlarged = _outline(result) != _outline(manifest)
    new_hash = manifest.template_hash
    if before.others or enlarged:
        new_hash = merged_hash(new_hash, before.others, result.template)
        record = replace(record, equivalents=(wanted,), others=before.others)
    for each in txn.controlled_by(ReplicaSet, old) if isinstance(old, Deployment) and not enlarged else ():
        earlier = record_of(each) or _UNRECORDED
        is_same = wanted in (earlier.equivalents if before.others else [whole_part(each.template_hash)])
        if is_same and before.others in ("", earlier.others):
            new_hash = each.template_hash
    return with_annotation(result, TEMPLATE_HASH, new_hash), record


def _outline(workload: Workload) -> Any:
    """The kept part of its template, whatever the notation and the order of merged lists."""
    return as_tree(canonical(msgspec.to_builtins(workload.template)))


def _with_template(workload: W, template: PodTemplate, template_hash: str) -> W:
    claims = with_claim_sources(template.spec, workload.template.spec)
    if claims != template.spec.resource_claims:
        template = replace(template, spec=replace(template.spec, resource_claims=claims))
    return with_annotation(workload.with_template(template), TEMPLATE_HASH, template_hash)


def merged_namespace(namespace: Namespace, old: Namespace | None) -> Namespace:
    """A real namespace that does not say who set its labels and annotations keeps them all."""
    if old is None or naming.made_here(old):
        return namespace
    record, written = record_of(old), kept_tree(namespace)
    tree = with_live_fields(written, kept_tree(old), list(record.added) if record else [()])
    own = {key: each for key, each in old.metadata.annotations.items() if key.startswith("stowage.dev/")}
    annotations = own | tree["metadata"].get("annotations", {}) | namespace.metadata.annotations
    metadata = replace(namespace.metadata, labels=tree["metadata"].get("labels", {}), annotations=annotations)
    added = tuple(entry for path in additions(tree, written) for entry in entries(tree, path))
    return with_record(replace(namespace, metadata=metadata), record and replace(record, added=added))


def merged_node(node: Node, old: Node | None) -> Node:
    """A manifest without a status keeps what it omits, unless an earlier manifest may have set that."""
    cleared = (record_of(node) or ApplyRecord()).cleared
    node = with_record(node, None)
    if old is None or node.is_sized:
        return node
    if naming.made_here(old) and node.metadata.labels:
        return replace(node, status=old.status)
    labels, annotations = (getattr(old.metadata, each) | getattr(node.metadata, each) for each in _MAPS)
    written = {name for name in _NODE_FIELDS if getattr(node.spec, name) or ("spec", name) in cleared}
    spec = replace(old.spec, **{name: getattr(node.spec, name) for name in written})
    return Node(replace(node.metadata, labels=labels, annotations=annotations), spec, old.status)
