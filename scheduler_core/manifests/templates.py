"""Removes secrets from a workload's templates. A keyed hash is kept, to detect a change of template."""

import hmac
from contextlib import suppress
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from scheduler_core.manifests.secrets import clean_claim_template, clean_metadata, clean_pod_template
from scheduler_core.objects.pod import PodTemplate
from scheduler_core.objects.quantity import milli
from scheduler_core.objects.workloads import (
    POD_TEMPLATE_HASH,
    TEMPLATE_HASH,
    CronJob,
    JobTemplate,
    StatefulSet,
    Workload,
)

W = TypeVar("W", bound=Workload)

# What the API server fills in. Leaving it out lets a manifest hash like its own stored form.
_DEFAULTS = {
    "apiVersion": "v1",
    "defaultMode": "420",
    "dnsPolicy": "ClusterFirst",
    "expirationSeconds": "3600",
    "failureThreshold": "3",
    "initialDelaySeconds": "0",
    "path": "/",
    "periodSeconds": "10",
    "protocol": "TCP",
    "divisor": "0",
    "schedulerName": "default-scheduler",
    "scheme": "HTTP",
    "successThreshold": "1",
    "terminationGracePeriodSeconds": "30",
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": "1",
    "volumeMode": "Filesystem",
    **dict.fromkeys(("hostIPC", "hostNetwork", "hostPID", "readOnly", "stdin", "stdinOnce", "tty"), "false"),
}
_ADDED_LABELS = (
    POD_TEMPLATE_HASH,
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
)


def with_clean_templates(workload: W, manifest: dict[str, Any], hash_key: bytes) -> W:
    spec, written = workload.spec, manifest.get("spec") or {}  # type: ignore[attr-defined]
    template = clean_pod_template(workload.template)
    if isinstance(workload, CronJob):
        job = JobTemplate(
            replace(spec.job_template.spec, template=template), clean_metadata(spec.job_template.metadata)
        )
        spec = replace(spec, job_template=job)
        written = (written.get("jobTemplate") or {}).get("spec") or {}
    else:
        spec = replace(spec, template=template)
    if isinstance(workload, StatefulSet):
        claims = tuple(map(clean_claim_template, spec.volume_claim_templates))
        spec = replace(spec, volume_claim_templates=claims)
    digest = _template_hash(workload.template_hash, template, written.get("template"), hash_key)
    metadata = replace(workload.metadata, annotations=workload.metadata.annotations | {TEMPLATE_HASH: digest})
    return replace(workload, metadata=metadata, spec=spec)


def _template_hash(given: str, clean: PodTemplate, written: Any, hash_key: bytes) -> str:
    """The hash of the whole template. An exported workload keeps its hash until a kept field changes.

    The key is applied last, so the command line, which has no key, can send a hash in place of secrets.
    """

    def keyed(digest: str) -> str:
        return hmac.digest(hash_key, digest.encode(), "sha256").hex()[: len(digest)] if hash_key else digest

    kept = _digest(msgspec.to_builtins(clean))[:8]
    whole, _, check = given.partition("-")
    if check == keyed(kept):
        return given
    return f"{keyed(whole[:24] if check == kept else _digest(written)[:24])}-{keyed(kept)}"


def _digest(template: Any) -> str:
    return sha256(msgspec.json.encode(_canonical(template), order="sorted")).hexdigest()


def _canonical(data: Any, key: str = "") -> Any:
    if isinstance(data, str):
        return data
    if isinstance(data, list | tuple):
        return [_canonical(each) for each in data if each is not None]
    if not isinstance(data, dict):
        return str(data).lower()
    clean = {}
    for name, each in data.items():
        if each is not None and (value := _canonical(each, name)) and value != _DEFAULTS.get(name):
            clean[name] = value
    return _without_context_defaults(clean, key)


def _without_context_defaults(fields: dict[str, Any], key: str) -> dict[str, Any]:
    if key in ("requests", "limits", "overhead"):
        with suppress(ValueError, TypeError, AttributeError):
            return {name: milli(each) for name, each in fields.items()}
    elif "sizeLimit" in fields:
        with suppress(ValueError, TypeError, AttributeError):
            fields["sizeLimit"] = milli(fields["sizeLimit"])
    elif key == "labels":
        return {name: each for name, each in fields.items() if name not in _ADDED_LABELS}
    elif key == "spec":
        if account := fields.pop("serviceAccount", None):
            fields.setdefault("serviceAccountName", account)
        if fields.get("restartPolicy") == "Always":
            del fields["restartPolicy"]
    elif "imagePullPolicy" in fields:
        image = str(fields.get("image")).rpartition("/")[2]
        latest = image.partition("@")[0].endswith(":latest") or ":" not in image
        if fields["imagePullPolicy"] == ("Always" if latest else "IfNotPresent"):
            del fields["imagePullPolicy"]
    return fields
