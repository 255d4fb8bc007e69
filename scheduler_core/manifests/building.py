"""Makes one typed, validated, secret-free object from its JSON."""

from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from scheduler_core.manifests.documents import plain
from scheduler_core.manifests.schema import coerce, decoder, strict_decoder
from scheduler_core.manifests.secrets import (
    clean_metadata,
    clean_pod_spec,
    clean_pod_template,
    with_clean_templates,
)
from scheduler_core.manifests.source import RawDocument, Report, SourceText
from scheduler_core.manifests.validation import check_object
from scheduler_core.manifests.validation.basics import check_metadata
from scheduler_core.manifests.validation.pods import check_pod_annotations, check_pod_spec, check_pod_status
from scheduler_core.objects.bulk import with_shared_parts
from scheduler_core.objects.errors import Findings, InputError, Problem
from scheduler_core.objects.limits import MAX_OBJECT_BYTES
from scheduler_core.objects.meta import Condition, KubeObject, ObjectMeta
from scheduler_core.objects.pod import Pod, PodSpec, PodStatus
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import Workload

_HELM_HOOK = "helm.sh/hook"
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


_decode_partial = decoder(_PartialPod)
_decode_spec = decoder(PodSpec)


class ObjectBuilder:
    """Makes typed objects from JSON, validates them and removes their secrets."""

    def __init__(self, findings: Findings, hash_key: bytes, namespace: str = "default") -> None:
        self._findings = findings
        self._hash_key = hash_key
        self._namespace = namespace
        self._specs: dict[bytes, PodSpec] = {}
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
        except msgspec.ValidationError:
            return None
        if _HELM_HOOK in metadata.annotations or len(json) > MAX_OBJECT_BYTES or _NUL in bytes(json):
            return None
        report = Report(self._findings, source, entry, "Pod")
        metadata = _identified(metadata, self._namespace, report)
        if known is None:
            spec = clean_pod_spec(spec)
            check_pod_spec(spec, ("spec",), report)
            if not (spec.node_name or report.remarks or report.stored):
                self._specs[written] = spec
        check_pod_status(partial.status, report)
        check_pod_annotations(metadata.annotations, spec, (), report)
        return with_shared_parts(Pod(metadata, spec, partial.status))

    def build(self, model: type[KubeObject], report: Report) -> KubeObject | None:
        """Builds one object. Returns None if it is refused, or if Helm would not install it."""
        json = bytes(report.entry.json)
        if len(json) > MAX_OBJECT_BYTES:
            report.refuse((), f"is larger than the limit of {MAX_OBJECT_BYTES >> 20} MiB for one object")
            return None
        obj = _decode_clean(model, json)
        namespace = self._namespace if model.namespaced else ""
        manifest: dict[str, Any] = {}
        if obj is None or issubclass(model, Workload) or _HELM_HOOK in obj.metadata.annotations:
            manifest = plain(json, report.source.name)
            if _is_skipped_hook(manifest):
                return None
        if obj is None:
            _identify_loosely(manifest, namespace, report)
            if (obj := coerce(manifest, model, report)) is None:
                return None
        obj = replace(obj, metadata=_identified(obj.metadata, namespace, report))
        if isinstance(obj, Workload):
            obj = with_clean_templates(obj, manifest, self._hash_key)
        elif isinstance(obj, Pod):
            obj = replace(obj, spec=clean_pod_spec(obj.spec))
        elif isinstance(obj, VolcanoJob):
            tasks = tuple(
                replace(each, template=clean_pod_template(each.template)) for each in obj.spec.tasks
            )
            obj = replace(obj, spec=replace(obj.spec, tasks=tasks))
        check_object(obj, report)
        return None if report.refusals else obj


def _decode_clean(model: type[KubeObject], json: bytes) -> KubeObject | None:
    try:
        strict_decoder(model)(json)
        return None if _NUL in json else decoder(model)(json)
    except msgspec.ValidationError:
        return None


def _identified(metadata: ObjectMeta, namespace: str, report: Report) -> ObjectMeta:
    """Cleans and checks metadata. `namespace` is the default one, or empty for a cluster-scoped kind."""
    if bool(namespace) != bool(metadata.namespace):
        metadata = replace(metadata, namespace=namespace)
    report.namespace, report.name = metadata.namespace, metadata.name or metadata.generate_name
    report.stored = bool(metadata.uid)
    metadata = clean_metadata(metadata)
    check_metadata(metadata, report)
    return metadata


def _mapping(parent: dict[str, Any], key: str) -> dict[str, Any]:
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _identify_loosely(manifest: dict[str, Any], namespace: str, report: Report) -> None:
    metadata = {
        key: str(value)
        for key, value in _mapping(manifest, "metadata").items()
        if isinstance(value, str | int)
    }
    report.name = metadata.get("name") or metadata.get("generateName", "")
    report.namespace = namespace and (metadata.get("namespace") or namespace)
    report.stored = bool(metadata.get("uid"))


def _is_skipped_hook(manifest: dict[str, Any]) -> bool:
    """Tests, and hooks for deletion or rollback, do not run when a chart is installed or upgraded."""
    metadata = _mapping(manifest, "metadata")
    hooks = str(_mapping(metadata, "annotations").get(_HELM_HOOK) or "install")
    return not metadata.get("uid") and "install" not in hooks and "upgrade" not in hooks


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
    return obj
