"""A pod's ResourceClaims, and what they ask for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple, Protocol, TypeGuard, TypeVar

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.custom import UnlistedKind
from scheduler_core.objects.devices import (
    ClaimConsumer,
    DeviceClass,
    DeviceRequest,
    ExactRequest,
    ResourceClaim,
    ResourceClaimSpec,
    ResourceClaimTemplate,
)
from scheduler_core.objects.meta import KubeObject, OwnerReference
from scheduler_core.objects.pod import Container, Pod, PodResourceClaim
from scheduler_core.objects.requests import pod_requests

POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
"""Annotation of a claim made from a template: the entry of its pod's `resourceClaims` that it is for."""
EXTENDED_CLAIM = "resource.kubernetes.io/extended-resource-claim"
"""Annotation of the claim that the scheduler makes for a pod's extended resources."""
CLAIM_FINALIZER = "resource.kubernetes.io/delete-protection"
"""Keeps an allocated claim from being deleted."""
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
    if not entry.source_name or catalog.get(UnlistedKind, CLAIMS_UNCHECKED):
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


class ClaimEntry(NamedTuple):
    """One entry of a pod's `resourceClaims`, with what it leads to."""

    entry: PodResourceClaim
    named: ResourceClaim | ResourceClaimTemplate | None
    """The object that the entry names."""
    claim: ResourceClaim | None
    """That object, or the claim that was made from it for this pod."""
    claim_name: str | None
    """None if no claim has been made from its template yet."""

    @property
    def kind(self) -> type[ResourceClaim] | type[ResourceClaimTemplate]:
        return ResourceClaim if self.entry.resource_claim_name else ResourceClaimTemplate

    @property
    def name(self) -> str:
        return self.entry.source_name

    @property
    def label(self) -> str:
        """Such as "template one-gpu". Unlike a generated claim's name, replicas share it."""
        return f"{'claim' if self.entry.resource_claim_name else 'template'} {self.name}"

    @property
    def spec(self) -> ResourceClaimSpec:
        if self.claim:
            return self.claim.spec
        return self.named.spec.spec if isinstance(self.named, ResourceClaimTemplate) else ResourceClaimSpec()

    @property
    def open_requests(self) -> list[ExactRequest]:
        """Every alternative of every request, unless the claim has its devices already."""
        if self.claim and self.claim.status.allocation:
            return []
        return [each for _, each in self.spec.alternatives]


def entries_of(catalog: ClaimLookup, pod: Pod) -> Iterator[ClaimEntry]:
    """Leaves out the entries that need no claim."""
    for entry in pod.spec.resource_claims:
        if (name := claim_name(catalog, pod, entry)) != "":
            claim = catalog.get(ResourceClaim, f"{pod.namespace}/{name}") if name else None
            key = f"{pod.namespace}/{entry.resource_claim_template_name}"
            named = claim if entry.resource_claim_name else catalog.get(ResourceClaimTemplate, key)
            yield ClaimEntry(entry, named, claim, name)


def missing_claims(catalog: Catalog, pod: Pod) -> list[ClaimEntry]:
    return [each for each in entries_of(catalog, pod) if each.claim is None]


def missing_classes(catalog: Catalog, pod: Pod) -> list[str]:
    names = (each.device_class_name for source in entries_of(catalog, pod) for each in source.open_requests)
    return [name for name in dict.fromkeys(names) if catalog.get(DeviceClass, name) is None]


def uses_devices(catalog: Catalog, pod: Pod) -> bool:
    """Whether it has claims, or requests an extended resource that a DeviceClass may provide."""
    if pod.spec.resource_claims or not catalog.has(DeviceClass):
        return bool(pod.spec.resource_claims)
    return not extended_resource_classes(catalog).keys().isdisjoint(pod_requests(pod.spec))


def device_requests(catalog: ClaimLookup, pod: Pod) -> list[DeviceRequest]:
    return [each for requests in requests_by_claim(catalog, pod).values() for each in requests]


def requests_by_claim(catalog: ClaimLookup, pod: Pod) -> dict[str, tuple[DeviceRequest, ...]]:
    """The requests of the pod's claims, by a key that only pods which share a claim have in common."""
    return {
        each.claim.key if each.claim else f"{pod.key}/{each.entry.name}": each.spec.devices.requests
        for each in entries_of(catalog, pod)
        if each.claim or each.named
    }


def counts_by_class(requests: Iterable[DeviceRequest]) -> Counter[str]:
    """Only requests for a fixed number of devices of one class are counted."""
    counts: Counter[str] = Counter()
    for each in (request.exactly for request in requests):
        if each and not each.takes_all:
            counts[each.device_class_name] += each.count
    return counts


def owned_claims(catalog: ClaimLookup, pod: Pod) -> list[ResourceClaim]:
    """The claims that were made for this pod alone: from templates, or for its extended resources."""
    return [each for each in catalog.controlled_by(ResourceClaim, pod) if is_owner(pod, each)]


def is_owner(pod: Pod, claim: ResourceClaim) -> bool:
    owner = claim.metadata.controller
    return owner is not None and (owner.name, owner.uid) == (pod.name, pod.metadata.uid)


def is_extended_claim(obj: KubeObject | None) -> TypeGuard[ResourceClaim]:
    """Whether it is a claim that the scheduler made for a pod's extended resources."""
    return isinstance(obj, ResourceClaim) and EXTENDED_CLAIM in obj.metadata.annotations


def extended_claim(catalog: ClaimLookup, pod: Pod) -> ResourceClaim | None:
    return next(filter(is_extended_claim, owned_claims(catalog, pod)), None)


def extended_request_name(index: int, container: Container, resource: str) -> str:
    """The request in that claim for one container's resource. Init containers are numbered first."""
    return f"container-{index}-request-{sorted(container.resources.requests).index(resource)}"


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
