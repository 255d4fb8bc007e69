"""Keeps secrets out of objects.

Only the annotations that scheduling reads are kept. A workload's template is reduced to its scheduling
fields, with a keyed hash of the rest to detect a change.
"""

import re
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import replace

from scheduler_core.manifests.apply_records import with_hashes
from scheduler_core.objects.devices import ResourceClaimTemplate
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.injection import INJECTION_SETTINGS
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import PodSpec, PodTemplate
from scheduler_core.objects.storage import ClaimTemplate, EphemeralSource
from scheduler_core.objects.workloads import (
    CronJob,
    StatefulSet,
    Workload,
)

_KEPT_PREFIXES = (
    "stowage.dev/",
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-",
    "storage.alpha.kubernetes.io/migrated-plugins",
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
    "kubernetes.io/config.mirror",
    "kubernetes.io/config.source",
    "controller.kubernetes.io/pod-deletion-cost",
    "batch.kubernetes.io/job-completion-index",
    "resource.kubernetes.io/",
    "scheduler.alpha.kubernetes.io/",
    "scheduling.k8s.io/",
    "scheduling.x-k8s.io/",
    "scheduling.volcano.sh/",
    "volcano.sh/",
    "kueue.x-k8s.io/",
    "kai.scheduler/",
    "gpu-fraction",
    "gpu-memory",
    "descheduler.alpha.kubernetes.io/",
    "cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/",
    "batch.kubernetes.io/job-index-",
    "deprecated.daemonset.template.generation",
    "helm.sh/hook",
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/sync-",
    "helm.sh/resource-policy",
    "autoscaling.keda.sh/paused",
    "openshift.io/node-selector",
)
# A PEM key, the same in base64 at each of the three offsets, or whatever a tlsConfig's keyData holds.
_PRIVATE_KEY = re.compile(
    r"PRIVATE KEY-----|UFJJVkFURSBLRVktLS0t|BSSVZBVEUgS0VZLS0tLS|QUklWQVRFIEtFWS0tLS0t"
    r"|keyData\W{1,100}[A-Za-z0-9+/]{40}"
)
_URL_LOGIN = re.compile(r'https?://[^\s/?#"]+@', re.I)
W = TypeVar("W", bound=Workload)


def refuse_private_keys(text: str) -> None:
    """For text that is stored as it was typed, with the comments that no parser has looked at."""
    if found := _PRIVATE_KEY.search(text):
        message = "this looks like a private key; remove it, even from a comment, as secrets are not stored"
        raise InputError(Problem(message, line=text.count("\n", 0, found.start()) + 1))


def has_url_login(text: str) -> bool:
    return _URL_LOGIN.search(text) is not None


@lru_cache(maxsize=4096)
def is_kept_annotation(key: str) -> bool:
    return key.startswith(_KEPT_PREFIXES) or key in INJECTION_SETTINGS


def clean_metadata(metadata: ObjectMeta) -> ObjectMeta:
    if metadata.finalizers and metadata.deletion_timestamp is None:
        metadata = replace(metadata, finalizers=())
    if not metadata.annotations:
        return metadata
    kept = {key: value for key, value in metadata.annotations.items() if is_kept_annotation(key)}
    return replace(metadata, annotations=kept)


def clean_claim_template(template: ClaimTemplate) -> ClaimTemplate:
    return replace(template, metadata=clean_metadata(template.metadata))


def clean_device_template(template: ResourceClaimTemplate) -> ResourceClaimTemplate:
    given = clean_metadata(template.spec.metadata)
    metadata = ObjectMeta(labels=given.labels, annotations=given.annotations)
    return replace(template, spec=replace(template.spec, metadata=metadata))


def clean_pod_spec(spec: PodSpec) -> PodSpec:
    for volume in spec.volumes:
        if volume.ephemeral:
            break
    else:
        return spec
    volumes = (
        replace(each, ephemeral=EphemeralSource(clean_claim_template(each.ephemeral.volume_claim_template)))
        if each.ephemeral
        else each
        for each in spec.volumes
    )
    return replace(spec, volumes=tuple(volumes))


def clean_pod_template(template: PodTemplate) -> PodTemplate:
    metadata = clean_metadata(template.metadata)
    return PodTemplate(
        ObjectMeta(labels=metadata.labels, annotations=metadata.annotations), clean_pod_spec(template.spec)
    )


def with_clean_templates(workload: W, manifest: dict[str, Any], hash_key: bytes) -> W:
    workload = workload.with_template(clean_pod_template(workload.template))
    spec = workload.spec  # type: ignore[attr-defined]
    if isinstance(workload, CronJob):
        job = replace(spec.job_template, metadata=clean_metadata(spec.job_template.metadata))
        spec = replace(spec, job_template=job)
    if isinstance(workload, StatefulSet):
        claims = tuple(map(clean_claim_template, spec.volume_claim_templates))
        spec = replace(spec, volume_claim_templates=claims)
    return with_hashes(replace(workload, spec=spec), manifest, hash_key)
