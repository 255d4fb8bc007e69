"""Making a fix that an answer gave: the what-if with it made, and how it changes each manifest."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import jsonpatch
from jsonpointer import JsonPointerException
from msgspec.structs import replace

from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.owners import controller_of, workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import CronJob, Job, Workload
from scheduler_core.planning.answer import Fix, Patch
from scheduler_core.planning.fixes.patches import SourcePatch, editable, editable_workload, patched_question
from scheduler_core.planning.question import Manifest, Manifests, from_json, refusal
from scheduler_core.planning.scenarios.model import Scenario, Step
from scheduler_core.planning.what_if.question import WhatIfRequest


class ManifestChange(NamedTuple):
    """One object before and after a fix. `before` is empty if the fix creates it."""

    ref: Ref
    before: Manifest
    after: Manifest


class FixInQuestion:
    """A fix, with the question and the cluster that it was found for."""

    def __init__(self, fix: Fix, pods: Sequence[str], request: WhatIfRequest, catalog: Catalog) -> None:
        """`pods` has the key of the pod that it is for, and then those of others that have the same fix."""
        self.fix = fix
        self._pods = pods
        self._request = request
        self._catalog = catalog
        self._objects = request.bundle.objects if request.bundle else []
        self._positions = {each.ref: position for position, each in enumerate(self._objects)}

    def request(self) -> WhatIfRequest:
        """The question with the fix made, just as it was proven. Raises InputError."""
        asked = self._request
        bundle, scenario = patched_question(
            self._catalog, asked.bundle, asked.scenario, self._steps, self._patches
        )
        return replace(asked, manifests=bundle and Manifests(bundle), scenario=scenario)

    def own_steps(self) -> list[Step]:
        """The changes to the cluster that the fix adds to the question's."""
        steps = list(self._steps)
        for step in self._request.scenario.changes if self._request.scenario else ():
            with suppress(ValueError):
                steps.remove(step)
        return steps

    def changes(self) -> Iterator[ManifestChange]:
        """The patched manifest, and then each object that the fix applies to the cluster."""
        for source, _, patch in self._patches[:1]:
            yield ManifestChange(source.ref, editable(source), jsonpatch.apply_patch(editable(source), patch))
        for obj in (obj for step in self.own_steps() if step.apply for obj in step.apply.bundle.objects):
            old = self._catalog.find(obj.ref)
            yield ManifestChange(obj.ref, editable(old) if old else {}, editable(obj))

    @property
    def patched_pods(self) -> int:
        return sum(isinstance(each.source, Pod) for each in self._patches)

    def limitation(self) -> str:
        """Why a patch is for one of the cluster's pods and not for a template. Otherwise empty."""
        pod = self._patches[0].source if self._patches else None
        if not (isinstance(pod, Pod) and self._catalog.find(pod.ref)):
            return ""
        if (owner := workload_of(self._catalog, pod)) is None:
            return "In a real cluster most of a pod's spec cannot change, so delete it and create it again."
        workload = self._catalog.find(owner)
        if editable_workload(self._catalog, pod):
            why = f"Made in the template of {owner}, the change was not found to get all its pods running"
        elif isinstance(workload, Job | CronJob):
            why = "A Job's template cannot change, so the Job has to be created again with this change"
        elif workload and (manager := controller_of(workload)):
            why = f"{manager} manages their template, so make the change there"
        elif workload:
            why = f"{owner} does not replace its pods when its template changes"
        else:
            why = f"Stowage does not have the manifest of {owner}, so make the same change there"
        return f"Only the pods are changed, which works only in a sandbox. {why}."

    @cached_property
    def _steps(self) -> tuple[Step, ...]:
        scenario = from_json(Scenario, self.fix.scenario) if self.fix.scenario else self._request.scenario
        return scenario.changes if scenario else ()

    @cached_property
    def _patches(self) -> list[SourcePatch]:
        if template := self.fix.template:
            return [self._patch_for(Ref(*template.workload.split(" ", 1)), template.patch)]
        if not self.fix.patch:
            return []
        first, *others = (self._patch_for(Ref(Pod.kind_id, key), self.fix.patch) for key in self._pods)
        owner = controller_of(first.source)
        return [
            first,
            *(each for each in others if owner and controller_of(each.source) == owner and _holds(each)),
        ]

    def _patch_for(self, ref: Ref, patch: Patch) -> SourcePatch:
        position = self._positions.get(ref)
        if position is None and not self._catalog.find(ref):
            position = next((at for at, obj in enumerate(self._objects) if _may_be_named(obj, ref)), None)
        source = self._catalog.find(ref) if position is None else self._objects[position]
        if not isinstance(source, Pod | Workload):
            raise refusal("", f"the fix is for {ref}, which is neither in the question nor in the cluster")
        return SourcePatch(source, position, patch)


def _may_be_named(obj: KubeObject, ref: Ref) -> bool:
    prefix = f"{obj.namespace}/{obj.metadata.generate_name}"
    return not obj.name and obj.kind_id == ref.kind and ref.key.startswith(prefix)


def _holds(each: SourcePatch) -> bool:
    """A fix has only its first replica's patch, which another may have no place for."""
    try:
        jsonpatch.apply_patch(editable(each.source), each.patch)
    except (jsonpatch.JsonPatchException, JsonPointerException):
        return False
    return True
