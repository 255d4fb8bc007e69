"""Makes one typed, validated, secret-free object from its JSON."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from scheduler_core.manifests.apply_records import Recorded, with_apply_record, with_node_record
from scheduler_core.manifests.declarations.trimming import keyed
from scheduler_core.manifests.device_versions import convert
from scheduler_core.manifests.documents import plain, to_json
from scheduler_core.manifests.schema import coerce, decoder, strict_decoder
from scheduler_core.manifests.secrets import (
    clean_device_template,
    clean_metadata,
    clean_pod_spec,
    clean_pod_template,
    with_clean_templates,
)
from scheduler_core.manifests.source import RawDocument, Report, SourceText, mapping_in, printable
from scheduler_core.manifests.stand_ins import with_stand_ins
from scheduler_core.manifests.validation import check_object
from scheduler_core.manifests.validation.basics import check_metadata
from scheduler_core.manifests.validation.claim_references import check_claim_references
from scheduler_core.manifests.validation.pods import check_pod_annotations, check_pod_spec, check_pod_status
from scheduler_core.objects.apply_record import at, record_of, template_path
from scheduler_core.objects.bulk import with_shared_parts
from scheduler_core.objects.custom import CustomResource
from scheduler_core.objects.devices import DEVICE_KINDS, ResourceClaimTemplate
from scheduler_core.objects.errors import Findings, InputError, Problem
from scheduler_core.objects.limits import MAX_OBJECT_BYTES
from scheduler_core.objects.meta import (
    ARGO_HOOK,
    HELM_HOOK,
    Condition,
    KubeObject,
    ObjectMeta,
    OwnerReference,
)
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, PodSpec, PodStatus
from scheduler_core.objects.pod_groups import UpstreamGroup
from scheduler_core.objects.scheduler_messages import without_counts
from scheduler_core.objects.unmodelled import REDACTED, UnmodelledField, unmodelled_in, with_unmodelled
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import Workload

_ARGO_SYNC_HOOKS = {"PreSync", "Sync", "PostSync"}
_ARGO_OTHER_HOOKS = {"Skip", "SyncFail", "PreDelete", "PostDelete"}
_CLAIMS = re.compile(rb'[Cc]laims"')
_HIDDEN = b"***HIDDEN***"
_MAX_MESSAGE = 1000
_NUL = b"\\u0000"
_SOURCE = SourceText("the API server")
_SCHEDULED = Condition("PodScheduled", "True")


class _PartialPod(msgspec.Struct, rename="camel", gc=False):
    """A pod whose spec is still JSON, so that a spec shared by replicas is decoded only once."""

    metadata: ObjectMeta
    spec: Raw
    api_version: str = "v1"
    kind: str = ""
    status: PodStatus = Pod().status


class _ConditionText(msgspec.Struct, gc=False):
    """A condition with its message, which the stored form drops."""

    type: str = ""
    reason: str = ""
    message: str = ""


class _ConditionTexts(msgspec.Struct, gc=False):
    """A pod's status, with only its conditions."""

    conditions: list[_ConditionText] = []


class _StatusOnly(msgspec.Struct, gc=False):
    """A pod, with only its conditions' messages."""

    status: _ConditionTexts


_decode_partial = decoder(_PartialPod)
_decode_spec = decoder(PodSpec)


class ObjectBuilder:
    """Makes typed objects from JSON, validates them and removes their secrets."""

    def __init__(self, findings: Findings, hash_key: bytes, namespace: str = "default") -> None:
        self._findings = findings
        self._hash_key = hash_key
        self._namespace = namespace
        self._specs: dict[bytes, PodSpec] = {}
        self._checked_owners: set[tuple[OwnerReference, ...]] = set()
        self._check_pod_fields = strict_decoder(Pod)

    def plain_pod(self, source: SourceText, entry: RawDocument, implied_kind: str) -> Pod | None:
        """A fast path for ordinary pods, which are most of any input. If it returns None, call `build`."""
        json = entry.json
        try:
            partial = _decode_partial(json)
            if (partial.kind or implied_kind) != "Pod" or partial.api_version != "v1":
                return None
            metadata, written = partial.metadata, bytes(partial.spec)
            known = self._specs.get(written)
            spec = known or _decode_spec(written)
            if not (metadata.uid and spec.node_name):
                self._check_pod_fields(json)
            elif _has_rules_about_pods(spec) and metadata.owner_references not in self._checked_owners:
                # A placed pod is checked only for newer rules, and its replicas have the same ones.
                self._check_pod_fields(json)
                self._checked_owners.update(filter(None, [metadata.owner_references]))
        except msgspec.ValidationError:
            return None
        text = bytes(json)
        if metadata.is_hook or len(text) > MAX_OBJECT_BYTES or _NUL in text:
            return None
        if _HIDDEN in text:
            return self.plain_pod(source, entry._replace(json=_unredacted(text)), implied_kind)
        report = Report(self._findings, source, entry, "Pod")
        metadata = _identified(metadata, self._namespace, report)
        if known is None:
            spec = clean_pod_spec(spec)
            check_pod_spec(spec, ("spec",), report)
            if not report.stored and _CLAIMS.search(written):
                check_claim_references(spec, plain(written, source.name), ("spec",), report)
            if not (spec.node_name or report.remarks or report.stored):
                self._specs[written] = spec
        check_pod_status(partial.status, report)
        if report.newer:
            return None
        check_pod_annotations(metadata.annotations, spec, (), report)
        return with_shared_parts(_with_scheduler_message(Pod(metadata, spec, partial.status), text))

    def build(self, model: type[KubeObject], report: Report) -> KubeObject | None:
        """Builds one object. Returns None if it is refused, or is a hook that would not run."""
        json = _unredacted(bytes(report.entry.json))
        if len(json) > MAX_OBJECT_BYTES:
            report.refuse((), f"is larger than the limit of {MAX_OBJECT_BYTES >> 20} MiB for one object")
            return None
        obj, left_out = _decode_clean(model, json), list[UnmodelledField]()
        if model in DEVICE_KINDS and not (obj and obj.metadata.uid):
            manifest = plain(json, report.source.name)
            _identify_loosely(manifest, self._namespace if model.namespaced else "", report)
            left_out = convert(manifest, model, report)
            json = to_json(manifest, report.source.name)
            obj = _decode_clean(model, json)
        obj = self._build(model, json, obj, report)
        if obj and report.newer:
            obj = self._build(model, json, None, report)
        return obj and with_unmodelled(obj, [*unmodelled_in(obj), *left_out] if left_out else [])

    def _build(
        self, model: type[KubeObject], json: bytes, obj: KubeObject | None, report: Report
    ) -> KubeObject | None:
        """`obj` is the JSON decoded, if that took no coercing."""
        namespace = self._namespace if model.namespaced else ""
        manifest: dict[str, Any] = {}
        if obj is None or issubclass(model, Workload | Recorded) or obj.metadata.is_hook:
            manifest = plain(json, report.source.name)
            if _is_skipped_hook(manifest):
                return None
        if obj is None:
            _identify_loosely(manifest, namespace, report)
            data, newer = (
                with_stand_ins(manifest, model, report.newer) if report.may_be_newer else (manifest, [])
            )
            if (obj := coerce(data, model, report)) is None:
                return None
            if model is UpstreamGroup and mapping_in(manifest, "spec").get("resourceClaims"):
                newer.append(UnmodelledField("spec.resourceClaims"))
            obj = with_unmodelled(obj, newer)
        obj = replace(obj, metadata=_identified(obj.metadata, namespace, report))
        if isinstance(obj, Workload):
            obj = with_clean_templates(obj, manifest, self._hash_key)
        elif isinstance(obj, ResourceClaimTemplate):
            obj = with_apply_record(clean_device_template(obj), manifest)
        elif isinstance(obj, Recorded):
            obj = with_apply_record(obj, manifest)
        elif isinstance(obj, Node) and not (report.stored or obj.is_sized or record_of(obj)):
            obj = with_node_record(obj, plain(json, report.source.name))
        elif isinstance(obj, Pod):
            obj = _with_scheduler_message(replace(obj, spec=clean_pod_spec(obj.spec)), json)
        elif isinstance(obj, CustomResource):
            obj = replace(obj, spec=replace(obj.spec, fields=keyed(obj.spec.fields, self._hash_key)))
        elif isinstance(obj, VolcanoJob):
            tasks = tuple(
                replace(each, template=clean_pod_template(each.template)) for each in obj.spec.tasks
            )
            obj = replace(obj, spec=replace(obj.spec, tasks=tasks))
        check_object(obj, report)
        if not report.stored and isinstance(obj, Pod | Workload) and _CLAIMS.search(json):
            _check_claim_references(obj, manifest or plain(json, report.source.name), report)
        return None if report.refusals else obj


def _decode_clean(model: type[KubeObject], json: bytes) -> KubeObject | None:
    try:
        strict_decoder(model)(json)
        return None if _NUL in json else decoder(model)(json)
    except msgspec.ValidationError:
        return None


def _check_claim_references(obj: Pod | Workload, manifest: dict[str, Any], report: Report) -> None:
    spec, path = (obj.spec, ()) if isinstance(obj, Pod) else (obj.template.spec, template_path(obj))
    check_claim_references(spec, at(manifest, (*path, "spec")), (*path, "spec"), report)


def _has_rules_about_pods(spec: PodSpec) -> bool:
    rules = spec.affinity
    return bool(
        spec.topology_spread_constraints or rules.pod_affinity.required or rules.pod_anti_affinity.required
    )


def _unredacted(json: bytes) -> bytes:
    """A support bundle's mask is not valid in a name or a label, so it is replaced by one that is."""
    return json.replace(_HIDDEN, REDACTED.encode())


def _with_scheduler_message(pod: Pod, json: bytes) -> Pod:
    """Keeps what the cluster's scheduler said of a pod, if it is still pending."""
    status, message = pod.status, ""
    if not (status.scheduler_message or (status.conditions and pod.pending)):
        return pod
    if pod.pending and pod.metadata.uid:
        message = status.scheduler_message
        with suppress(msgspec.ValidationError):
            for each in decoder(_StatusOnly)(json).status.conditions:
                if each.type == _SCHEDULED.type and each.reason != "SchedulingGated":
                    message = each.message or message
    message = printable(message, _MAX_MESSAGE)[:_MAX_MESSAGE]
    return replace(pod, status=replace(status, scheduler_message=message))


def _identified(metadata: ObjectMeta, namespace: str, report: Report) -> ObjectMeta:
    """Cleans and checks metadata. `namespace` is the default one, or empty for a cluster-scoped kind."""
    if bool(namespace) != bool(metadata.namespace):
        metadata = replace(metadata, namespace=namespace)
    report.namespace, report.name = metadata.namespace, metadata.name or metadata.generate_name
    report.stored = bool(metadata.uid)
    metadata = clean_metadata(metadata)
    check_metadata(metadata, report)
    return metadata


def _identify_loosely(manifest: dict[str, Any], namespace: str, report: Report) -> None:
    metadata = {
        key: str(value)
        for key, value in mapping_in(manifest, "metadata").items()
        if isinstance(value, str | int)
    }
    report.name = metadata.get("name") or metadata.get("generateName", "")
    report.namespace = namespace and (metadata.get("namespace") or namespace)
    report.stored = bool(metadata.get("uid"))


def _is_skipped_hook(manifest: dict[str, Any]) -> bool:
    """Tests, and hooks for deletion, rollback or failure, do not run in an install, an upgrade or a sync."""
    metadata = mapping_in(manifest, "metadata")
    if metadata.get("uid"):
        return False
    annotations = mapping_in(metadata, "annotations")
    phases = {each.strip() for each in str(annotations.get(ARGO_HOOK)).split(",")}
    if phases & (_ARGO_SYNC_HOOKS | _ARGO_OTHER_HOOKS):  # Argo CD then ignores Helm's annotation.
        return not phases & _ARGO_SYNC_HOOKS
    hooks = str(annotations.get(HELM_HOOK) or "install")
    return "install" not in hooks and "upgrade" not in hooks


def read_served(kind: type[KubeObject], json: Raw, hash_key: bytes) -> KubeObject:
    """Reads one object from an API server, with the same checks as for a file. Raises InputError."""
    findings, entry = Findings(), RawDocument(json)
    builder = ObjectBuilder(findings, hash_key)
    plain = builder.plain_pod(_SOURCE, entry, "Pod") if kind is Pod else None
    obj = plain or builder.build(kind, Report(findings, _SOURCE, entry, kind.kind))
    findings.raise_problems()
    if obj is None:
        raise InputError(Problem("has no uid"))
    if isinstance(obj, Pod) and _SCHEDULED in obj.status.conditions:
        # It only repeats nodeName. Dropping it makes a confirmed binding equal to the assumed one.
        conditions = tuple(each for each in obj.status.conditions if each != _SCHEDULED)
        return replace(obj, status=replace(obj.status, conditions=conditions))
    if isinstance(obj, Pod) and (message := obj.status.scheduler_message):
        # The counts change with every node, and each change would be a new revision of a mirror.
        message = without_counts(message)[:_MAX_MESSAGE]
        return replace(obj, status=replace(obj.status, scheduler_message=message))
    return obj
