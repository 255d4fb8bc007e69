"""The claims and templates that a pod names, and those of them and of their classes that do not exist."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from scheduler_core.controllers import resource_claims
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import claim_name, extended_resource_classes
from scheduler_core.objects.devices import (
    DeviceClass,
    ExactRequest,
    ResourceClaim,
    ResourceClaimSpec,
    ResourceClaimTemplate,
)
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod, PodResourceClaim
from scheduler_core.objects.requests import pod_requests
from scheduler_core.planning.question import some

_MAX_COMPARED = 500
_ANY_TIME = datetime.min.replace(tzinfo=UTC)


class ClaimEntry(NamedTuple):
    """One entry of a pod's `resourceClaims`, with what it leads to."""

    entry: PodResourceClaim
    named: ResourceClaim | ResourceClaimTemplate | None
    """The object that the entry names."""
    claim: ResourceClaim | None
    """That object, or the claim that was made from it for this pod."""

    @property
    def kind(self) -> type[ResourceClaim] | type[ResourceClaimTemplate]:
        return ResourceClaim if self.entry.resource_claim_name else ResourceClaimTemplate

    @property
    def name(self) -> str:
        return self.entry.resource_claim_name or self.entry.resource_claim_template_name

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
        requests = () if self.claim and self.claim.status.allocation else self.spec.devices.requests
        return [each for request in requests for _, each in request.alternatives]


def entries_of(catalog: Catalog, pod: Pod) -> Iterator[ClaimEntry]:
    """Leaves out the entries that need no claim."""
    for entry in pod.spec.resource_claims:
        if (name := claim_name(catalog, pod, entry)) != "":
            claim = catalog.get(ResourceClaim, f"{pod.namespace}/{name}") if name else None
            key = f"{pod.namespace}/{entry.resource_claim_template_name}"
            named = claim if entry.resource_claim_name else catalog.get(ResourceClaimTemplate, key)
            yield ClaimEntry(entry, named, claim)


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


def names_of(catalog: Catalog, kind: type[KubeObject], namespace: str | None = None) -> list[str]:
    """What a pod or a request could name. A claim that was made for one pod is not among them."""
    objects = (each for each in catalog.all(kind, namespace) if not each.metadata.controller or not namespace)
    return [each.name for each in objects][:_MAX_COMPARED]


def missing_in_words(catalog: Catalog, pod: Pod) -> Iterator[str]:
    """One clause for each thing that is missing. kube-scheduler names only the first, and no template."""
    for each in missing_claims(catalog, pod):
        if each.named:
            why = resource_claims.make_claims(CatalogTransaction(catalog, _ANY_TIME), pod)
            yield f"no claim has been made for it from {each.label}" + (f": {why}" if why else " yet")
            continue
        hint = did_you_mean(each.name, names_of(catalog, each.kind, pod.namespace))
        others = [other.namespace for other in catalog.all(each.kind) if other.name == each.name]
        elsewhere = f", only in {some(others)}" if others else ""
        yield f"{each.kind.kind} {each.name} does not exist in namespace {pod.namespace}{elsewhere or hint}"
    for name in missing_classes(catalog, pod):
        classes = names_of(catalog, DeviceClass)
        hint = did_you_mean(name, classes) or f" (the cluster has {some(classes) or 'none'})"
        yield f"DeviceClass {name} does not exist{hint}"
