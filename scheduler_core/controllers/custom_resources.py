"""Applies custom resources: each becomes the built-in workloads that its declaration gives."""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from scheduler_core.controllers import declared, deployers, naming, takeover, workloads
from scheduler_core.controllers.declared import Finder, NotSuppliedError, Scope
from scheduler_core.controllers.merging import survives_apply, with_live_fields
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests import Bundle
from scheduler_core.manifests.declarations import parsed
from scheduler_core.manifests.declarations.expressions import condition_in, evaluate, holds
from scheduler_core.manifests.declarations.model import UnmodelledCase
from scheduler_core.manifests.declarations.trimming import DIGEST
from scheduler_core.objects.apply_record import (
    ApplyRecord,
    additions,
    as_tree,
    at,
    from_tree,
    record_of,
    with_record,
)
from scheduler_core.objects.autoscalers import Autoscaler
from scheduler_core.objects.custom import (
    APPLIED,
    STAND_IN,
    CustomResource,
    KindDeclaration,
    stored_name,
    stored_ref,
)
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.kinds import catalog_ref
from scheduler_core.objects.membership import COSCHEDULING_GROUP
from scheduler_core.objects.meta import KubeObject, Ref, kind_id_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_groups import CoschedulingGroup, CoschedulingSpec
from scheduler_core.objects.unknowns import UNDECLARED, Unknown
from scheduler_core.objects.workloads import (
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    Replicated,
    StatefulSet,
    Workload,
)

_OWN_KINDS = (CustomResource, KindDeclaration)
_STAND_IN_KINDS = (Deployment, StatefulSet, DaemonSet, ReplicaSet, Job)
_NO_WORKLOADS = "its declaration does not say which pods it makes; give one that has `workloads`"


def expand(txn: CatalogTransaction, bundle: Bundle, exports: bool = False) -> Bundle:
    """Stores the bundle's custom resources and declarations, and returns it with workloads in their place.

    An object that has a uid is only recorded, unless it was edited or `exports` asks to apply those too.
    """
    if not (txn.base.has(CustomResource) or any(type(each) in _OWN_KINDS for each in bundle.objects)):
        return bundle
    return _Expansion(txn, bundle, exports).run()


def workloads_of(txn: CatalogTransaction, obj: KubeObject) -> list[Workload]:
    """The built-in workloads that a custom resource controls. Empty for any other object."""
    if not isinstance(obj, CustomResource):
        return []
    return [each for kind in _STAND_IN_KINDS for each in txn.controlled_by(kind, obj.as_owner())]


class _Expansion:
    """The expansion of one bundle."""

    def __init__(self, txn: CatalogTransaction, bundle: Bundle, exports: bool) -> None:
        self._txn = txn
        self._bundle = bundle
        self._is_dump = any(type(each) is Pod and each.metadata.uid for each in bundle.objects)
        self._exports = exports
        self._rest: list[tuple[KubeObject, str]] = []
        self._due: dict[Ref, str] = {}
        """The custom resources to act on, each with its file."""
        self._has_sources = len(bundle.sources) == len(bundle.objects)

    def run(self) -> Bundle:
        bundle, txn = self._bundle, self._txn
        sources = bundle.sources if self._has_sources else [""] * len(bundle.objects)
        for obj, source in zip(bundle.objects, sources, strict=True):
            if type(obj) in _OWN_KINDS:
                self._store(obj, source)
            else:
                self._rest.append((obj, source))
        self._known = declared.declarations(txn)
        self._due = dict.fromkeys(self._affected(), "") | self._due
        answered = set()
        for ref, source in self._due.items():
            resource = txn.get(CustomResource, ref.key)
            if resource and resource.original.kind in self._known:
                answered.add(Unknown("unmodelled-kind", str(resource.original), UNDECLARED))
                self._rest += ((each, source) for each in self._expanded(resource, source))
        said = set(map(str, answered))
        return dataclasses.replace(
            bundle,
            objects=[obj for obj, _ in self._rest],
            sources=[source for _, source in self._rest] if self._has_sources else [],
            warnings=[each for each in bundle.warnings if each not in said],
            unknowns=[each for each in bundle.unknowns if each not in answered],
        )

    def _store(self, obj: KubeObject, source: str) -> None:
        txn = self._txn
        if isinstance(obj, CustomResource) and not obj.spec.name:
            obj = self._with_generated_name(obj)
        old = txn.get(type(obj), obj.key)
        if obj.metadata.uid:
            txn.put(obj)
        else:
            if isinstance(obj, CustomResource) and isinstance(old, CustomResource):
                obj = _merged(obj, old)
            obj = (
                txn.put(replace(obj, metadata=obj.metadata.updating(old.metadata)))
                if old
                else txn.create(obj)
            )
            self._manifests.add(obj.ref)
        if isinstance(obj, CustomResource) and (obj.ref in self._manifests or self._is_edited(obj, old)):
            self._due[obj.ref] = source

    @cached_property
    def _manifests(self) -> set[Ref]:
        """The objects that are applied, and not only recorded."""
        return {each.ref for each in self._bundle.objects if not each.metadata.uid}

    def _is_edited(self, obj: CustomResource, old: KubeObject | None) -> bool:
        if self._is_dump or self._exports or not isinstance(old, CustomResource):
            return self._exports and not self._is_dump
        same = (old.metadata.uid, old.metadata.generation) == (obj.metadata.uid, obj.metadata.generation)
        return same and obj.spec.fields.get("spec") != old.spec.fields.get("spec")

    def _with_generated_name(self, obj: CustomResource) -> CustomResource:
        kind = obj.original.kind

        def taken(name: str) -> bool:
            return self._txn.used(CustomResource, f"{obj.namespace}/{stored_name(kind, name)}")

        name = next(naming.free_names(obj.metadata.generate_name, taken))
        metadata = replace(obj.metadata, name=stored_name(kind, name))
        return replace(obj, metadata=metadata, spec=replace(obj.spec, name=name))

    def _affected(self) -> Iterator[Ref]:
        """The other custom resources that the manifests change: those that use them, or that they scale."""
        txn, applied = self._txn, [each for each in self._bundle.objects if not each.metadata.uid]
        for each in applied:
            if isinstance(each, Autoscaler):
                target = each.spec.scale_target_ref
                yield stored_ref(
                    Ref(kind_id_of(target.api_version, target.kind), f"{each.namespace}/{target.name}")
                )
        newly = {parsed(each).spec.kind_id for each in applied if isinstance(each, KindDeclaration)}
        changed = self._manifests | self._due.keys()
        for resource in txn.all(CustomResource) if changed else ():
            if resource.metadata.controller or resource.original.kind not in self._known:
                continue
            if (resource.original.kind in newly and naming.made_here(resource)) or self._uses(
                resource
            ) & changed:
                yield resource.ref

    def _uses(self, resource: CustomResource) -> set[Ref]:
        if not (declaration := self._known[resource.original.kind]).spec.uses:
            return set()
        scope = Scope(declaration, resource.original, self._find)
        with suppress(NotSuppliedError):
            return {catalog_ref(ref) for each in scope.declaration.spec.uses if (ref := scope.used(each))}
        return set()

    @cached_property
    def _given(self) -> dict[Ref, KubeObject]:
        return {obj.ref: obj for obj, _ in self._rest if not isinstance(obj, Pod)}

    @cached_property
    def _given_pods(self) -> list[Pod]:
        return [obj for obj, _ in self._rest if isinstance(obj, Pod)]

    def _find(self, ref: Ref) -> KubeObject | None:
        return self._given.get(ref) or declared.finder(self._txn)(ref)

    def _scope(self, resource: CustomResource, find: Finder) -> Scope:
        def users() -> list[str]:
            others = self._txn.all(CustomResource, resource.namespace)
            known = (each for each in others if each.original.kind in self._known)
            return [each.spec.name for each in known if resource.ref in self._uses(each)]

        return Scope(self._known[resource.original.kind], resource.original, find, users=users)

    def _expanded(self, resource: CustomResource, source: str) -> list[KubeObject]:
        txn, owner, subject = self._txn, resource.as_owner(), str(resource.original)
        scope, (earlier, before) = self._scope(resource, self._find), self._before(resource)
        if scope.declaration.spec.workloads is None:
            self._doubt(Unknown("unmodelled-kind", subject, _NO_WORKLOADS))
            return []
        try:
            wanted = self._workloads(scope, source)
            cases = [each for each in scope.declaration.spec.unknown if holds(each.when, scope)]
        except NotSuppliedError as error:
            self._doubt(Unknown("unmodelled-kind", subject, str(error)))
            return []
        if self._comes_with_its_pods(owner, wanted):
            return []
        unchanged = earlier is not None and list(map(_essence, wanted)) == list(
            map(_essence, before.values())
        )
        for case in cases:
            if not (unchanged and earlier and _values(case, earlier) == _values(case, scope)):
                self._doubt(Unknown("unmodelled-field", subject, case.message))
        # What it no longer has, such as a shard, is scaled to zero.
        gone = {
            each.ref: each
            for each in (*before.values(), *workloads_of(txn, resource))
            if _is_managed(each, before)
        }
        emptied = (_emptied(each) for ref, each in gone.items() if ref not in {new.ref for new in wanted})
        updates = [takeover.as_update(txn, each, before.get(each.ref), owner) for each in (*wanted, *emptied)]
        for each in updates if scope.declaration.spec.deployer_pod else ():
            if isinstance(each, Deployment) and (
                doubt := deployers.quota_doubt(txn, each, self._given.values())
            ):
                self._doubt(Unknown("unmodelled-field", subject, doubt))
        return [*updates, *(_group(owner, updates) if scope.declaration.spec.one_job else ())]

    def _before(self, resource: CustomResource) -> tuple[Scope | None, dict[Ref, Workload]]:
        """The object as a real cluster had it, and its workloads."""
        scope = self._scope(resource, self._txn.base.find)
        if scope.resource and not naming.made_here(scope.resource):
            with suppress(InputError, NotSuppliedError):
                return scope, {each.ref: each for each in self._workloads(scope, "")}
        return None, {}

    def _workloads(self, scope: Scope, source: str) -> list[Workload]:
        assert scope.resource is not None
        owner, found = scope.resource.as_owner(), []
        for workload in declared.rendered(scope, source):
            namesake = self._find(workload.ref)
            if (
                namesake
                and not takeover.names(namesake.metadata.controller, owner)
                and workload.name == owner.name
            ):
                # Such as a Rollout, and the Deployment of the same name that has its template.
                name = f"{workload.name[:40]}-{owner.kind.lower()[:22]}"
                workload = replace(workload, metadata=replace(workload.metadata, name=name))
            found.append(_in_group(workload, owner.name) if scope.declaration.spec.one_job else workload)
        return found

    def _comes_with_its_pods(self, owner: KubeObject, wanted: list[Workload]) -> bool:
        """As in a cluster that was written by hand, or a bundle that is expanded already."""
        given = (each for each in self._given.values() if isinstance(each, Workload))
        near = [pod for pod in self._given_pods if pod.namespace == owner.namespace]
        return any(
            each.namespace == owner.namespace and takeover.names(each.metadata.controller, owner)
            for each in (*given, *near)
        ) or any(takeover.belongs(self._txn, pod, each, owner) for pod in near for each in wanted)

    def _doubt(self, unknown: Unknown) -> None:
        self._txn.findings.unknowns.append(unknown)
        self._txn.findings.warn(str(unknown))


def _merged(manifest: CustomResource, old: CustomResource) -> CustomResource:
    """The object after the apply. What others have added stays, as in a built-in workload."""
    fields, record = manifest.spec.fields, record_of(old) or ApplyRecord()
    if APPLIED not in old.spec.fields or APPLIED in fields:
        return manifest
    own, theirs = fields.get("spec", {}), old.spec.fields
    written, live, applied = (as_tree({"spec": each}) for each in (own, theirs.get("spec"), theirs[APPLIED]))
    staying = [path for path in additions(live, applied) if survives_apply(path, written, record.method)]
    spec = from_tree(_with_live_digests(with_live_fields(written, live, staying), live, applied)).get("spec")
    if spec != own:
        fields = fields | {"spec": spec, APPLIED: own}
    return with_record(replace(manifest, spec=replace(manifest.spec, fields=fields)), record)


def _with_live_digests(merged: Any, live: Any, applied: Any) -> Any:
    """A part that is written as it was last time stays as it is, with the additions that are not kept."""
    if not (isinstance(merged, dict) and isinstance(live, dict)):
        return merged
    tree = type(merged)(
        {key: _with_live_digests(each, live.get(key), at(applied, (key,))) for key, each in merged.items()}
    )
    if DIGEST in tree and DIGEST in live and tree[DIGEST] == at(applied, (DIGEST,)):
        tree[DIGEST] = live[DIGEST]
    return tree


def _essence(workload: Workload) -> tuple[object, ...]:
    replicas = workload.spec.replicas if isinstance(workload, Replicated) else None
    return workload.ref, workload.template_hash, replicas


def _values(case: UnmodelledCase, scope: Scope) -> list[object]:
    with suppress(NotSuppliedError):
        return [evaluate(condition_in(each).expression, scope) for each in case.when]
    return [None]


def _is_managed(workload: Workload, before: dict[Ref, Workload]) -> bool:
    """An operator may own workloads that its declaration does not mention."""
    return isinstance(workload, Replicated) and (
        workload.ref in before or STAND_IN in workload.metadata.annotations
    )


def _emptied(workload: Workload) -> Workload:
    metadata = replace(workload.metadata, uid="")
    return replace(workload, metadata=metadata, spec=replace(workload.spec, replicas=0))  # type: ignore[attr-defined]


def _in_group(workload: Workload, group: str) -> Workload:
    template = workload.template
    metadata = replace(template.metadata, labels=template.metadata.labels | {COSCHEDULING_GROUP: group})
    return workload.with_template(replace(template, metadata=metadata))


def _group(owner: KubeObject, members: Iterable[Workload]) -> list[KubeObject]:
    size = sum(workloads.size(each, 0) for each in members)
    return [
        CoschedulingGroup(
            naming.dependant_metadata(owner, name=owner.name), CoschedulingSpec(min_member=size)
        )
    ]
