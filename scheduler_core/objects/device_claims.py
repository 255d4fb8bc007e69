"""Finding the ResourceClaims of a pod."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Protocol, TypeVar

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.custom import UnlistedKind
from scheduler_core.objects.devices import ClaimConsumer, DeviceClass, ResourceClaim
from scheduler_core.objects.meta import KubeObject, OwnerReference
from scheduler_core.objects.pod import Pod, PodResourceClaim

POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
"""Annotation of a claim made from a template: the entry of its pod's `resourceClaims` that it is for."""
EXTENDED_CLAIM = "resource.kubernetes.io/extended-resource-claim"
"""Annotation of the claim that the scheduler makes for a pod's extended resources."""
CLASS_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"
"""With a class's name, an extended resource that every DeviceClass provides."""
CLAIMS_UNCHECKED = "(claims unchecked)"
"""The name of an UnlistedKind that only a question's fork has. With it, no pod needs a claim."""

_NEVER = datetime.min.replace(tzinfo=UTC)

T = TypeVar("T", bound=KubeObject)


class ClaimLookup(Protocol):
    """A catalog, or a transaction on one."""

    def get(self, kind: type[T], key: str) -> T | None: ...
    def has(self, kind: type[KubeObject]) -> bool: ...
    def controlled_by(self, kind: type[T], owner: KubeObject) -> list[T]: ...


def claim_name(catalog: ClaimLookup, pod: Pod, entry: PodResourceClaim) -> str | None:
    """The name of an entry's claim. It is empty if the entry needs none, and None if none was made yet."""
    is_named = entry.resource_claim_name or entry.resource_claim_template_name  # Format 1 kept neither.
    if not is_named or catalog.get(UnlistedKind, CLAIMS_UNCHECKED):
        return ""
    if entry.resource_claim_name:
        return entry.resource_claim_name
    for status in pod.status.resource_claim_statuses:
        if status.name == entry.name:
            return status.resource_claim_name
    # The stand-in controllers write no such status, so that replicas stay alike.
    owned = owned_claims(catalog, pod)
    return next(
        (each.name for each in owned if each.metadata.annotations.get(POD_CLAIM_NAME) == entry.name), None
    )


def owned_claims(catalog: ClaimLookup, pod: Pod) -> list[ResourceClaim]:
    """The claims that were made for this pod alone: from templates, or for its extended resources."""
    return [each for each in catalog.controlled_by(ResourceClaim, pod) if is_owner(pod, each)]


def is_owner(pod: Pod, claim: ResourceClaim) -> bool:
    owner = claim.metadata.controller
    return owner is not None and (owner.name, owner.uid) == (pod.name, pod.metadata.uid)


def extended_claim(catalog: ClaimLookup, pod: Pod) -> ResourceClaim | None:
    return next(
        (each for each in owned_claims(catalog, pod) if EXTENDED_CLAIM in each.metadata.annotations), None
    )


def claims_of(catalog: ClaimLookup, pod: Pod) -> list[ResourceClaim]:
    """Those of the pod's claims that exist, each once, with the one for its extended resources last."""
    if not catalog.has(ResourceClaim):
        return []
    names = dict.fromkeys(claim_name(catalog, pod, entry) for entry in pod.spec.resource_claims)
    claims = [catalog.get(ResourceClaim, f"{pod.namespace}/{name}") for name in names if name]
    return [each for each in (*claims, extended_claim(catalog, pod)) if each]


def as_consumer(pod: Pod) -> ClaimConsumer:
    return ClaimConsumer("pods", pod.name, pod.metadata.uid)


def as_claim_owner(pod: Pod) -> OwnerReference:
    return OwnerReference(Pod.api_version, Pod.kind, pod.name, pod.metadata.uid, controller=True)


def extended_resource_classes(catalog: Catalog) -> Mapping[str, str]:
    """By extended resource, the DeviceClass that provides it where DRAExtendedResource is on."""

    def build() -> dict[str, str]:
        # Of the classes that name one resource, the newest wins, and then the first by name.
        classes = sorted(catalog.all(DeviceClass), key=_created, reverse=True)[::-1]
        named = {name: each.name for each in classes if (name := each.spec.extended_resource_name)}
        return named | {CLASS_RESOURCE_PREFIX + each.name: each.name for each in classes}

    return catalog.derived("extended resource classes", (DeviceClass,), build)


def _created(device_class: DeviceClass) -> datetime:
    return device_class.metadata.creation_timestamp or _NEVER
