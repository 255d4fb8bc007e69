"""The manifest that a pod comes from, and JSON Patches for it.

A patch must hold on the author's own manifest, but the typed form leaves out defaults and unread fields.
So a patch goes as deep as it can, never moves or copies, and sets an absent member with `add`, which also
overwrites an explicit default or a null.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import jsonpatch
from jsonpointer import JsonPointer
from msgspec.structs import replace

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests import Bundle, read_manifests
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import KubeObject, ObjectMeta
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import (
    TEMPLATE_HASH,
    CronJob,
    DaemonSet,
    Deployment,
    StatefulSet,
    Workload,
)
from scheduler_core.planning.answer import Patch
from scheduler_core.planning.question import Manifest, OneManifest, to_json
from scheduler_core.planning.scenarios.model import Delete, Scenario, Step

_Path = tuple[str | int, ...]


@dataclass
class PodSource:
    """The manifest that a pod comes from: its own, or its workload's."""

    source: Pod | Workload | None
    """None for a pod that a scenario made from nothing, which only changes to the cluster can help."""
    position: int | None = None
    """The source's place among the question's objects. None if it is the cluster's own."""

    def given(self, pod: Pod) -> Manifest:
        """The pod before admission."""
        source = self.source
        if not isinstance(source, Workload):
            return editable(source or pod)
        spec = source.template.spec
        if isinstance(source, StatefulSet):
            own = {each.name for each in spec.volumes}
            claims = tuple(each for each in pod.spec.volumes if each.name not in own)
            spec = replace(spec, volumes=spec.volumes + claims)
        written = source.template.metadata
        metadata = ObjectMeta(pod.name, "", pod.namespace, "", written.labels, written.annotations)
        return editable(Pod(metadata, spec))

    def own_patch(self, patch: Patch) -> Patch:
        """A patch on the pod as one on its source."""
        if not isinstance(self.source, Workload):
            return patch
        root = "/spec/jobTemplate/spec/template" if isinstance(self.source, CronJob) else "/spec/template"
        return [each | {"path": root + each["path"]} for each in patch]


class SourcePatch(NamedTuple):
    """A JSON Patch, and the pod or workload that it is for."""

    source: Pod | Workload
    position: int | None
    """As in `PodSource`."""
    patch: Patch

    def patched(self) -> KubeObject:
        """Read and validated anew. Raises InputError or JsonPatchException."""
        manifest: dict[str, Any] = jsonpatch.apply_patch(editable(self.source), self.patch)
        manifest["metadata"].get("annotations", {}).pop(TEMPLATE_HASH, None)
        obj = read_manifests([manifest], "").objects[0]
        if self.position is None and isinstance(obj, Workload):
            # Without its uid it is a manifest, which the controllers act on.
            return replace(obj, metadata=replace(obj.metadata, uid=""))
        return obj


def patched_question(
    catalog: Catalog,
    bundle: Bundle | None,
    scenario: Scenario | None,
    steps: Sequence[Step],
    patches: Sequence[SourcePatch],
) -> tuple[Bundle | None, Scenario | None]:
    """A what-if's manifests and scenario with the patches made. The cluster's own objects are applied anew.

    `steps` are the scenario's, with a fix's among them. Raises InputError or JsonPatchException.
    """
    objects, first = list(bundle.objects) if bundle else [], list[Step]()
    rolled = {
        each.source.ref for each in patches if each.position is None and not isinstance(each.source, Pod)
    }
    for each in patches:
        obj = each.patched()
        if each.position is not None:
            objects[each.position] = obj
        elif isinstance(obj, StatefulSet):
            pending = (pod for pod in catalog.controlled_by(Pod, obj) if pod.pending)
            first.append(Step(apply=OneManifest.of(obj)))
            first += (Step(delete=Delete(Pod.kind_id, pod.name, pod.namespace)) for pod in pending)
        elif bundle and isinstance(obj, Workload) and not scenario:
            objects.append(obj)
        else:
            first.append(Step(apply=OneManifest.of(obj)))
    # The rollout replaces these.
    objects = [obj for obj in objects if not (isinstance(obj, Pod) and workload_of(catalog, obj) in rolled)]
    fixed = Scenario((*first, *steps)) if first or steps else None
    return bundle and dataclasses.replace(bundle, objects=objects, sources=[]), fixed


def editable_workload(catalog: Catalog, pod: Pod) -> Workload | None:
    """The cluster's workload whose template makes the pod, if a change to that template would replace it."""
    ref = workload_of(catalog, pod)
    workload = catalog.find(ref) if ref else None
    rolls = isinstance(workload, Deployment | StatefulSet | DaemonSet) and not workload.metadata.controller
    return cast(Workload, workload) if rolls else None


class PodSourceIndex:
    """Finds which of a question's manifests a pod comes from."""

    def __init__(self, objects: list[KubeObject]) -> None:
        self._objects = objects
        self._positions = {each.ref: position for position, each in enumerate(objects)}
        self._unnamed = {
            (each.namespace, each.metadata.generate_name): position
            for position, each in enumerate(objects)
            if isinstance(each, Pod) and not each.name
        }

    def asked(self, txn: CatalogTransaction, pod: Pod) -> PodSource | None:
        """The pod's own manifest in the question, or that of the workload that it comes from."""
        lineage: list[KubeObject] = [pod]
        while len(lineage) < 3 and (owner := txn.controller_of(lineage[-1])):
            lineage.append(owner)
        positions = [self._positions.get(each.ref) for each in lineage]
        for position in (*positions, self._unnamed.get((pod.namespace, pod.metadata.generate_name))):
            if position is not None and isinstance(source := self._objects[position], Pod | Workload):
                return PodSource(source, position)
        return None


def editable(obj: KubeObject) -> Manifest:
    """The manifest with lists for tuples, sharing nothing with the object."""
    manifest: Manifest = to_json(to_manifest(obj))
    return manifest


def difference(before: Any, after: Any, path: _Path = ()) -> Iterator[dict[str, Any]]:
    """The operations of a patch that turns one manifest, or a part of one, into another."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        yield from (_operation("remove", (*path, key)) for key in before if key not in after)
        for key, value in after.items():
            if key in before:
                yield from difference(before[key], value, (*path, key))
            else:
                yield _operation("add", (*path, key), value=value)
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_operations(before, after, path)
    else:
        yield _operation("replace", path, value=after)


def _list_operations(before: list[Any], after: list[Any], path: _Path) -> Iterator[dict[str, Any]]:
    if len(before) <= len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            yield from difference(old, new, (*path, index))
        yield from (_operation("add", (*path, "-"), value=each) for each in after[len(before) :])
    elif [each for each in before if each in after] == after:
        gone = [index for index, each in enumerate(before) if each not in after]
        yield from (_operation("remove", (*path, index)) for index in reversed(gone))
    else:
        yield _operation("replace", path, value=after)


def _operation(name: str, path: _Path, **rest: Any) -> dict[str, Any]:
    return {"op": name, "path": JsonPointer.from_parts(path).path, **rest}
