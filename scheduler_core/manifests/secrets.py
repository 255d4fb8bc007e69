"""Annotations can hold anything, so only those that scheduling reads are kept."""

from functools import lru_cache

from msgspec.structs import replace

from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import PodSpec, PodTemplate
from scheduler_core.objects.storage import ClaimTemplate, EphemeralSource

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
)


@lru_cache(maxsize=4096)
def is_kept_annotation(key: str) -> bool:
    return key.startswith(_KEPT_PREFIXES)


def clean_metadata(metadata: ObjectMeta) -> ObjectMeta:
    if not metadata.annotations:
        return metadata
    kept = {key: value for key, value in metadata.annotations.items() if is_kept_annotation(key)}
    return replace(metadata, annotations=kept)


def clean_claim_template(template: ClaimTemplate) -> ClaimTemplate:
    return replace(template, metadata=clean_metadata(template.metadata))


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
