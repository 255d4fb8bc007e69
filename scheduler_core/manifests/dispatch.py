"""Which type an apiVersion and kind stand for, and what is lost when they stand for none."""

import re
from functools import lru_cache
from unicodedata import normalize

from scheduler_core.manifests.schema import nearest
from scheduler_core.manifests.source import Json, printable
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import KubeObject

_UNRELATED_KINDS = {
    "Binding",
    "ComponentStatus",
    "ConfigMap",
    "ControllerRevision",
    "Endpoints",
    "Event",
    "Eviction",
    "PodSecurityPolicy",
    "PodTemplate",
    "Secret",
    "ServiceAccount",
    "VolumeAttributesClass",
}
_GAPS = {
    "resource.k8s.io": "dynamic resource allocation is not modelled",
    "scheduling.k8s.io": "groups of gangs are not modelled",
    "scheduling.x-k8s.io": "elastic quotas are not modelled",
    "scheduling.run.ai": "KAI's gangs and queues are not modelled",
    "kueue.x-k8s.io": "quota is worked out from the queues and the pods alone",
    "karpenter.sh": "Karpenter may add or remove nodes, which is not modelled",
    "HorizontalPodAutoscaler": "replica counts are taken as written",
    "VerticalPodAutoscaler": "requests are taken as written",
    "MutatingWebhookConfiguration": "webhooks may change new pods, which is not modelled",
    "MutatingAdmissionPolicy": "admission policies may change new pods, which is not modelled",
}
_CONTAINERS = re.compile(rb'"containers"\s*:\s*\[')


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


_BY_GROUP = {(_group(kind.api_version), kind.kind): kind for kind in KINDS.values()}
_GROUPS = {group for group, _ in _BY_GROUP} | {"extensions", "core"}


@lru_cache(maxsize=1024)
def model_for(api_version: str, kind: str) -> type[KubeObject] | None:
    """A group with no dot cannot be a custom resource's, so there the kind alone decides."""
    group = _group(api_version)
    return _BY_GROUP.get((group, kind)) if "." in group else KINDS.get(kind)


def kind_id(api_version: str, kind: str) -> str:
    group = _group(api_version)
    return f"{kind}.{group}" if "." in group and not group.endswith(".k8s.io") else kind


@lru_cache(maxsize=1024)
def slip_in(api_version: str, kind: str) -> str | None:
    group = _group(api_version)
    if kind in KINDS:
        meant = KINDS[kind].api_version
        if group in _GROUPS or nearest(group, [_group(meant)], cutoff=0.9):
            return f"skipped, as {printable(api_version)} has no such kind; did you mean apiVersion {meant}?"
    elif (
        group in _GROUPS
        and kind not in _UNRELATED_KINDS
        and (meant_kind := nearest(normalize("NFKC", kind), KINDS))
    ):
        return f"unknown kind, skipped; did you mean {meant_kind}?"
    return None


def gap_left_by(api_version: str, kind: str, json: Json) -> str | None:
    """Why skipping this object may change an answer."""
    gap = _GAPS.get(_group(api_version)) or _GAPS.get(kind)
    if not gap and kind not in _UNRELATED_KINDS and _CONTAINERS.search(bytes(json)):
        gap = "the pods that this kind would create are not modelled"
    return gap and f"{printable(kind_id(api_version, kind))} skipped: {gap}"
