"""Stands in for the resourceclaim controller, and for the garbage collector where it deletes claims."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import cast

from msgspec.structs import replace

from scheduler_core.controllers import naming
from scheduler_core.controllers.transaction import CatalogTransaction, PodChange
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import POD_CLAIM_NAME, claim_name, claims_of, owned_claims
from scheduler_core.objects.devices import ResourceClaim, ResourceClaimStatus, ResourceClaimTemplate
from scheduler_core.objects.pod import Pod, PodResourceClaim, is_active

_MAX_PREFIX = 57


def sync(txn: CatalogTransaction, earlier: Iterable[PodChange] = ()) -> None:
    """Releases the claims of the pods that have left, here or `earlier`, and makes those that pods lack."""
    if not (txn.has(ResourceClaim) or txn.has(ResourceClaimTemplate)):
        return
    arrived = []
    for old, new in chain(earlier, txn.edited(Pod)):
        if old and _has_left(txn, old):
            release(txn, old)
        if new and new.spec.resource_claims:
            arrived.append(new.key)
    for key in dict.fromkeys(chain(_waiting(txn), arrived)):
        if pod := txn.get(Pod, key):
            make_claims(txn, pod)


def _has_left(txn: CatalogTransaction, pod: Pod) -> bool:
    """A terminating pod keeps its devices until it is gone."""
    now = txn.get(Pod, pod.key)
    return now is None or now.metadata.uid != pod.metadata.uid or (now.finished and not pod.finished)


def _waiting(txn: CatalogTransaction) -> Iterator[str]:
    """The pods that may have waited for a template that has come."""
    namespaces = {new.namespace for _, new in txn.edited(ResourceClaimTemplate) if new}
    for pod in txn.base.pending_pods() if namespaces else ():
        if pod.spec.resource_claims and pod.namespace in namespaces:
            yield pod.key


def make_claims(txn: CatalogTransaction, pod: Pod) -> None:
    """Makes a claim from each template that the pod names, unless it has that claim or has run already."""
    if not is_active(pod) or (pod.spec.node_name and pod.status.phase != "Pending"):
        return
    for entry in pod.spec.resource_claims:
        template = txn.get(ResourceClaimTemplate, f"{pod.namespace}/{entry.resource_claim_template_name}")
        name = template and claim_name(cast(Catalog, txn), pod, entry)
        if template and name != "" and not (name and txn.get(ResourceClaim, f"{pod.namespace}/{name}")):
            txn.create(_from_template(template, pod, entry, name or _free_name(txn, pod, entry)))


def _from_template(
    template: ResourceClaimTemplate, pod: Pod, entry: PodResourceClaim, name: str
) -> ResourceClaim:
    given = template.spec.metadata
    annotations = given.annotations | {POD_CLAIM_NAME: entry.name}
    metadata = naming.dependant_metadata(pod, name=name, labels=given.labels, annotations=annotations)
    return ResourceClaim(metadata, template.spec.spec)


def _free_name(txn: CatalogTransaction, pod: Pod, entry: PodResourceClaim) -> str:
    prefix = f"{pod.name}-{entry.name}-"
    if (length := len(prefix)) > _MAX_PREFIX:  # Both parts are cut in proportion.
        prefix = "-".join(each[: len(each) * _MAX_PREFIX // length] for each in (pod.name, entry.name))
    name = naming.generated_name(prefix, f"{pod.name} {entry.name}")
    while txn.used(ResourceClaim, f"{pod.namespace}/{name}"):
        name = naming.generated_name(prefix, name)
    return name


def release(txn: CatalogTransaction, pod: Pod) -> None:
    """Takes a pod out of its claims' consumers. The claims that were made for it go with it."""
    owned = {each.key: each for each in owned_claims(cast(Catalog, txn), pod)}
    for key, claim in (owned | {each.key: each for each in claims_of(cast(Catalog, txn), pod)}).items():
        consumers = claim.status.reserved_for
        others = tuple(each for each in consumers if (each.resource, each.name) != ("pods", pod.name))
        if not others and (key in owned or claim.metadata.deletion_timestamp):
            txn.delete(claim)
        elif others != consumers:
            status = replace(claim.status, reserved_for=others) if others else ResourceClaimStatus()
            txn.put(replace(claim, status=status))
