"""Judges whether what Stowage could not read bears on an answer."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler_core.manifests.declarations import with_built_in
from scheduler_core.manifests.declarations.expressions import evaluate
from scheduler_core.objects import app_groups, storage
from scheduler_core.objects.autoscalers import Autoscaler
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.custom import (
    CLUSTER_QUOTAS,
    CustomResource,
    KindDeclaration,
    UnlistedKind,
    UnlistedKindSpec,
)
from scheduler_core.objects.device_claims import CLAIMS_UNCHECKED, uses_devices
from scheduler_core.objects.devices import DEVICE_KINDS, DeviceClass, DeviceTaintRule, ResourceClaimTemplate
from scheduler_core.objects.feature_gates import unmodelled_gates
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.membership import KUEUE_QUEUE, job_of
from scheduler_core.objects.meta import KubeObject, api_group, kind_id_of
from scheduler_core.objects.network_annotations import NETWORK_AFFINITY
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import NAMESPACE_NAME, Namespace
from scheduler_core.objects.requests import is_extended, pod_requests
from scheduler_core.objects.selectors import LabelSelector, Selector
from scheduler_core.objects.unknowns import UNDECLARED, Unknown
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import (
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    Replicated,
    StatefulSet,
    Workload,
)
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.device_gaps import unchecked_claims
from scheduler_core.planning.question import QuestionRequest, QuestionResult, some
from scheduler_core.planning.served_versions import unserved_manifests

_POD_HOLDERS = (Pod, CronJob, DaemonSet, Deployment, Job, ReplicaSet, StatefulSet)
_NOT_KEPT = "it was read without its KindDeclaration; give that in the same input as the object"
_EVICTING_QUESTIONS = ("drain", "outages", "rebalance")
_BATCH_GROUPS = ("kueue.x-k8s.io", "scheduling.x-k8s.io", "scheduling.k8s.io", "volcano.sh")


def with_declarations(context: QuestionContext, request: QuestionRequest) -> QuestionContext:
    """A declaration among the manifests holds for the whole question, its scenario included."""
    given = [each for each in request.given_objects if isinstance(each, KindDeclaration)]
    context = context.fork() if given else context
    for each in given:
        context.state.put(each)
    return context


def for_asking(context: QuestionContext, request: QuestionRequest | None = None) -> QuestionContext:
    """The context with the request's declarations, and with claims left aside if no devices were read."""
    context = with_declarations(context, request) if request else context
    if record := unchecked_claims(context.state.catalog, request.given_objects if request else ()):
        context = context.fork()
        context.state.put(record)
    return context


def confirmed(catalog: Catalog, request: QuestionRequest, unknowns: Iterable[Unknown]) -> Iterator[Unknown]:
    """Settles what the reader could not, as it sees neither the cluster's declarations nor its pods."""
    own = catalog.all(KindDeclaration)
    declared = with_built_in(own) if own else {}
    kept = {str(each.original) for each in request.given_objects if isinstance(each, CustomResource)}
    for each in unknowns:
        if each.message != UNDECLARED:
            yield each
        elif each.kind in declared:
            if each.subject not in kept and declared[each.kind].spec.workloads != ():
                yield Unknown("unmodelled-kind", each.subject, _NOT_KEPT)
        elif each.code != "undeclared-kind" or each.kind in _owner_kinds(catalog):
            yield replace(each, code="unmodelled-kind")


def keeps_unknown(catalog: Catalog, request: QuestionRequest, unknowns: Iterable[Unknown]) -> bool:
    """Whether any of these, or of the request's own, will be an unknown in the answer."""
    found = confirmed(catalog, request, (*request.normalized().unknowns, *unknowns))
    return not all(each.is_accepted(request.accept) for each in found)


def unlisted(
    catalog: Catalog, question: str, request: QuestionRequest, result: QuestionResult
) -> list[Unknown]:
    """The kinds and objects that could not be read or are not enforced, and could change this answer."""
    gaps = [each.spec for each in catalog.all(UnlistedKind)]
    matter = _Matter(catalog, question, request, result)
    unserved = unserved_manifests(release_of(catalog), request.given_objects)
    return [
        Unknown("unlisted-kind", f"{gap.kind} {gap.key}".strip(), gap.reason)
        for gap in gaps
        if matter.needs(gap)
    ] + [*matter.cluster_quotas(), *matter.feature_gates(), *unserved]


def about_unchecked_claims(catalog: Catalog, pod: Pod) -> list[Unknown]:
    aside = catalog.get(UnlistedKind, CLAIMS_UNCHECKED) if pod.spec.resource_claims else None
    return [Unknown("unlisted-kind", aside.spec.kind, aside.spec.reason)] if aside else []


def gap_warnings(records: Iterable[UnlistedKind]) -> list[str]:
    """All of them in words, for a snapshot or a mirror. An answer names only those that matter."""
    gaps = sorted((each.spec for each in records), key=lambda gap: (gap.kind, gap.key))
    warnings = [f"{gap.kind} {gap.reason}" for gap in gaps if not gap.key]
    if objects := [gap for gap in gaps if gap.key]:
        names = some([f"{gap.kind} {gap.key}" for gap in objects])
        warnings.append(f"left out: {names} (the first {objects[0].reason})")
    return warnings


def _owner_kinds(catalog: Catalog) -> set[str]:
    def build() -> set[str]:
        held = (each for kind in _POD_HOLDERS for each in catalog.all(kind))
        links = {(link.api_version, link.kind) for each in held for link in each.metadata.owner_references}
        return {kind_id_of(*each) for each in links}

    return catalog.derived("kinds that own pods", _POD_HOLDERS, build, reads_status=False)


class _Matter:
    """What one question is about: its manifests, the pods that it places, and whether it evicts any."""

    def __init__(
        self, catalog: Catalog, question: str, request: QuestionRequest, result: QuestionResult
    ) -> None:
        self._catalog = catalog
        self._question = question
        self._result = result
        self._manifests = request.given_objects
        self._steps: Sequence[Any] = getattr(getattr(request, "scenario", None), "changes", ())
        self._counted: Sequence[Any] = getattr(request, "workloads", ())
        self._placements: Sequence[Any] | None = getattr(result, "placements", None)

    def needs(self, gap: UnlistedKindSpec) -> bool:
        namespace, in_namespace, _ = gap.key.partition("/")
        if gap.kind in ("Node", "Pod"):
            return True
        if KINDS.get(gap.kind) in DEVICE_KINDS:  # Any namespace's claim may hold a device.
            return self._needs_devices(gap)
        if in_namespace and all(each.namespace != namespace for each in (*self._pods, *self._manifests)):
            return False
        kind = KINDS.get(gap.kind)
        return self._needs_custom(gap) if kind in (None, CustomResource) else self._needs_kind(kind)

    def cluster_quotas(self) -> Iterator[Unknown]:
        """OpenShift's quotas over several namespaces, if the question adds pods to one of those."""
        given = (each for each in self._manifests if isinstance(each, CustomResource))
        for quota in {each.ref: each for each in (*self._catalog.all(CustomResource), *given)}.values():
            kind = quota.original.kind
            if kind in CLUSTER_QUOTAS and (
                names := [each for each in self._growing if self._selects(quota, each)]
            ):
                message = (
                    f"it may limit new pods in {some(names)}, and is not enforced; check that it has room"
                )
                yield Unknown("unmodelled-kind", f"{kind} {quota.spec.name}", message)

    def feature_gates(self) -> Iterable[Unknown]:
        release = release_of(self._catalog)
        return unmodelled_gates(release, self._pods) if release.overrides else ()

    def _needs_devices(self, gap: UnlistedKindSpec) -> bool:
        """Where claims are left aside, that one record speaks for all the kinds."""
        catalog, aside = self._catalog, self._catalog.get(UnlistedKind, CLAIMS_UNCHECKED)
        release = release_of(catalog)
        if (aside and gap != aside.spec) or not release.has("DynamicResourceAllocation"):
            return False
        if gap.kind == ResourceClaimTemplate.kind_id:
            entries = ((pod.namespace, each) for pod in self._pods for each in pod.spec.resource_claims)
            named = {
                f"{space}/{name}" for space, each in entries if (name := each.resource_claim_template_name)
            }
            named -= {each.key for each in self._manifests if isinstance(each, ResourceClaimTemplate)}
            return gap.key in named or any(
                not (gap.key or catalog.get(ResourceClaimTemplate, key)) for key in named
            )
        if gap.kind == DeviceTaintRule.kind_id and not release.has("DRADeviceTaints"):
            return False
        if any(uses_devices(catalog, pod) for pod in self._pods):
            return True
        # A class that was not read may provide an extended resource that no node reports.
        if not release.has("DRAExtendedResource") or not (aside or gap.kind == DeviceClass.kind_id):
            return False
        wanted = {name for pod in self._pods for name in pod_requests(pod.spec) if is_extended(name)}
        return bool(wanted and wanted.difference(*(node.status.allocatable for node in catalog.all(Node))))

    def _selects(self, quota: CustomResource, name: str) -> bool:
        fields = quota.spec.fields.get
        listed = evaluate("status.namespaces.*.namespace", fields) or ()
        if name in listed:
            return True
        given = next(
            (each for each in self._manifests if isinstance(each, Namespace) and each.name == name), None
        )
        namespace = given or self._catalog.get(Namespace, name)
        # A namespace's annotations are not kept, so only the quota's status tells which have them.
        if (
            listed
            and not given
            and (not namespace or evaluate("spec.selector.annotations", fields) is not None)
        ):
            return False
        try:
            selector = msgspec.convert(evaluate("spec.selector.labels", fields) or {}, LabelSelector)
        except msgspec.ValidationError:
            return True
        return not namespace or Selector.of(selector).matches(
            namespace.metadata.labels | {NAMESPACE_NAME: name}
        )

    @cached_property
    def _growing(self) -> list[str]:
        """The namespaces that get new pods. One that replaces an evicted pod needs no more quota."""
        makers = (
            each
            for each in self._manifests
            if isinstance(each, Pod | Workload | VolcanoJob | Autoscaler | CustomResource)
        )
        scaled = (step.scale for step in self._steps if step.scale)
        asked = {each.namespace for each in (*makers, *scaled, *self._counted)}
        return sorted(asked if self._placements is None else asked & {pod.namespace for pod in self._pods})

    def _needs_kind(self, kind: Any) -> bool:
        pods, group = self._pods, api_group(kind.api_version)
        match kind.kind_id:
            case "Service" | "ScaledObject.keda.sh":
                # Services only sway scores, and KEDA copies its bounds to a HorizontalPodAutoscaler.
                return False
            case "HorizontalPodAutoscaler":
                return any(map(self._is_resized, self._manifests)) or any(step.scale for step in self._steps)
            case "PodDisruptionBudget":
                return self._evicts
            case "RuntimeClass":
                return any(pod.spec.runtime_class_name for pod in pods)
            case "DaemonSet" if self._question == "node-plan" or any(step.add_nodes for step in self._steps):
                return True
            case "Namespace" | "PriorityClass" | "LimitRange" | "ResourceQuota":
                return bool(pods)
        if issubclass(kind, Workload | VolcanoJob):
            owners = {link.kind for pod in pods if self._evicts and (link := pod.metadata.controller)}
            return kind.kind in owners or any(isinstance(each, kind) for each in self._manifests)
        if kind.__module__ == storage.__name__:
            claims = (
                each.spec.volume_claim_templates for each in self._manifests if isinstance(each, StatefulSet)
            )
            volumes = (each for pod in pods for each in pod.spec.volumes)
            return any(claims) or any(each.claim_name("") or each.csi for each in volumes)
        if group.endswith(_BATCH_GROUPS):
            return any(map(job_of, pods)) or any(
                KUEUE_QUEUE in each.metadata.labels for each in self._manifests
            )
        return any(
            NETWORK_AFFINITY in pod.metadata.annotations or app_groups.APP_GROUP in pod.metadata.labels
            for pod in pods
        )

    def _needs_custom(self, gap: UnlistedKindSpec) -> bool:
        """It matters to manifests that update or use its objects, and if an eviction rule needed one."""
        given = {each.original.kind for each in self._manifests if isinstance(each, CustomResource)}
        if gap.key:
            return any(each.key == gap.key for each in self._manifests)
        known = with_built_in(self._catalog.all(KindDeclaration))
        uses = {kind: {each.kind for each in known[kind].spec.uses.values()} for kind in known}
        used = uses.get(gap.kind, set())
        # A Deployment that only lends its template has no replicas.
        lent = {
            each.kind_id
            for each in self._manifests
            if isinstance(each, Replicated) and not each.spec.replicas
        }
        return (
            any(kind == gap.kind or gap.kind in uses.get(kind, ()) for kind in given)
            or not used.isdisjoint(given)
            or (not used.isdisjoint(lent) and gap.kind in _owner_kinds(self._catalog))
            or any(gap.kind.partition(".")[0] in each.message for each in self._result.unknowns)
        )

    def _is_resized(self, obj: KubeObject) -> bool:
        """An autoscaler would overrule the new count. Any other count is within its bounds already."""
        old = self._catalog.find(obj.ref)
        if isinstance(obj, Replicated) and isinstance(old, Replicated):
            return obj.spec.replicas not in (None, old.spec.replicas)
        return False

    @cached_property
    def _evicts(self) -> bool:
        return (
            self._question in _EVICTING_QUESTIONS
            or any(step.drain or step.fail or step.delete for step in self._steps)
            or any(each.victims for each in self._placements or ())
        )

    @cached_property
    def _pods(self) -> list[Pod]:
        """The pods that were placed, if the answer lists them. Otherwise, all that could have been."""
        if self._placements is not None:
            return [each.subject for each in self._placements if each.subject]
        given = [each for each in self._manifests if isinstance(each, Pod)] + [
            Pod(replace(each.template.metadata, namespace=each.namespace), each.template.spec)
            for each in self._manifests
            if isinstance(each, Workload)
        ]
        return given if given and not self._evicts else given + self._catalog.all(Pod)
