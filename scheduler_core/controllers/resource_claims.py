"""Stands in for the resourceclaim controller, and for the garbage collector where it deletes claims."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from msgspec.structs import replace

from scheduler_core.controllers import device_admission, kubelet, naming, quotas
from scheduler_core.controllers.transaction import CatalogTransaction, PodChange
from scheduler_core.objects.device_claims import (
    CLAIM_FINALIZER,
    POD_CLAIM_NAME,
    as_consumer,
    claim_name,
    claims_of,
    is_owner,
    owned_claims,
)
from scheduler_core.objects.devices import (
    ClaimConsumer,
    ResourceClaim,
    ResourceClaimTemplate,
)
from scheduler_core.objects.pod import Pod, PodResourceClaim, is_active, occupied_node
from scheduler_core.objects.policy import Namespace, ResourceQuota
from scheduler_core.objects.unmodelled import unmodelled_in, with_unmodelled

_MAX_PREFIX = 57


def sync(txn: CatalogTransaction, earlier: Iterable[PodChange] = (), as_given: Collection[str] = ()) -> None:
    """Releases the claims of the pods that have left, here or `earlier`, and makes those that pods lack.

    `as_given` has the keys of claims that have just come from a dump, and so are up to date.
    """
    if not (txn.has(ResourceClaim) or txn.has(ResourceClaimTemplate)):
        return
    arrived, freed = [], set()
    for old, new in chain(earlier, txn.edited(Pod)):
        if old and _has_left(txn, old):
            release_claims(txn, old, as_given)
            freed.add(old.namespace)
        elif old and new and new.pending and old.spec.resource_claims != new.spec.resource_claims:
            # In a real cluster, such an edit takes a new pod.
            for claim in (each for each in owned_claims(txn, old) if each.key not in as_given):
                txn.delete(claim)
        if new and new.spec.resource_claims and not (old and _claims_alike(old, new)):
            arrived.append(new.key)
    refused: set[str] = set()
    for waiting in _waiting(txn, freed):
        # Behind a full quota thousands may wait, and one refusal speaks for all that name the template.
        if not (refused and refused.issuperset(_template_keys(waiting))):
            make_claims(txn, waiting, refused)
    for key in dict.fromkeys(arrived):
        if (pod := txn.get(Pod, key)) and is_active(pod):
            make_claims(txn, pod)
            if pod.spec.node_name and naming.made_here(pod):
                _reserve(txn, pod)
    if any(
        new and new.key not in as_given and _is_newly_shared(old, new)
        for old, new in txn.edited(ResourceClaim)
    ):
        start_waiting_pods(txn)


def _claims_alike(old: Pod, new: Pod) -> bool:
    return old.metadata.uid == new.metadata.uid and (old.spec.node_name, old.spec.resource_claims) == (
        new.spec.node_name,
        new.spec.resource_claims,
    )


def _has_left(txn: CatalogTransaction, pod: Pod) -> bool:
    """A terminating pod keeps its devices until it is gone."""
    now = txn.get(Pod, pod.key)
    if now is None or now.metadata.uid != pod.metadata.uid:
        return True
    return (now.finished and not pod.finished) or bool(pod.spec.node_name and not now.spec.node_name)


def _waiting(txn: CatalogTransaction, freed: set[str]) -> Iterator[Pod]:
    """The pods that may now get a claim: theirs was deleted, or its template or its quota has come."""
    for old, new in txn.edited(ResourceClaim):
        if old and not new:
            freed.add(old.namespace)
            if isinstance(owner := txn.controller_of(old), Pod):
                yield owner
    namespaces = {each for each in freed if quotas.limits_claims(txn, each)}
    namespaces.update(new.namespace for _, new in txn.edited(ResourceClaimTemplate) if new)
    namespaces.update(old.namespace for old, _ in txn.edited(ResourceQuota) if old)
    namespaces.update(new.name for _, new in txn.edited(Namespace) if new)
    if namespaces:
        pods = (*txn.base.pending_pods(), *txn.base.unstarted_claimants())
        waiting = (pod for pod in pods if pod.spec.resource_claims and pod.namespace in namespaces)
        for pod in sorted(waiting, key=lambda pod: pod.metadata.creation_timestamp or txn.now):
            if current := txn.get(Pod, pod.key):
                yield current


def _template_keys(pod: Pod) -> Iterator[str]:
    names = (each.resource_claim_template_name for each in pod.spec.resource_claims)
    return (f"{pod.namespace}/{name}" for name in names if name)


def make_claims(txn: CatalogTransaction, pod: Pod, refused: set[str] | None = None) -> str:
    """Makes a claim from each template that the pod names, unless it has that claim or has run already.

    Returns why one cannot be made. As upstream, the pod's later entries then wait as well.
    The key of a template whose claim the API server refuses is added to `refused`.
    """
    if not is_active(pod) or (pod.spec.node_name and pod.status.phase != "Pending"):
        return ""
    for entry in (each for each in pod.spec.resource_claims if each.resource_claim_template_name):
        name = claim_name(txn, pod, entry)
        if name == "" or (name and txn.get(ResourceClaim, f"{pod.namespace}/{name}")):
            continue
        key = f"{pod.namespace}/{entry.resource_claim_template_name}"
        if (template := txn.get(ResourceClaimTemplate, key)) is None:
            return f"there is no ResourceClaimTemplate {key}"
        # A pod's status may name a claim that was deleted. The new one takes that name.
        claim = _from_template(template, pod, entry, name or _free_name(txn, pod, entry))
        if reason := _create(txn, claim):
            txn.findings.warn(f"{pod.ref}: gets no claim from {template.ref}: {reason}", (key, "no claim"))
            if refused is not None:
                refused.add(key)
            return reason
    return ""


def _create(txn: CatalogTransaction, claim: ResourceClaim) -> str:
    if reason := device_admission.admin_access_refusal(txn, claim):
        return reason
    try:
        quotas.check(txn, claim)
    except quotas.QuotaExceededError as error:
        return error.message
    txn.create(claim)
    if txn.pace == "at-once":  # Each pod is tried alone.
        quotas.ledger_of(txn, claim.namespace).track(claim.ref, None)
    return ""


def _from_template(
    template: ResourceClaimTemplate, pod: Pod, entry: PodResourceClaim, name: str
) -> ResourceClaim:
    given = template.spec.metadata
    annotations = given.annotations | {POD_CLAIM_NAME: entry.name}
    metadata = naming.dependant_metadata(pod, name=name, labels=given.labels, annotations=annotations)
    return with_unmodelled(ResourceClaim(metadata, template.spec.spec), list(unmodelled_in(template)))


def _free_name(txn: CatalogTransaction, pod: Pod, entry: PodResourceClaim) -> str:
    prefix = f"{pod.name}-{entry.name}-"
    if (length := len(prefix)) > _MAX_PREFIX:  # Both parts are cut in proportion.
        cut = (each[: len(each) * _MAX_PREFIX // length].rstrip(".") for each in (pod.name, entry.name))
        prefix = "-".join(cut)
    name = naming.generated_name(prefix, f"{pod.name} {entry.name}")
    while txn.used(ResourceClaim, f"{pod.namespace}/{name}"):
        name = naming.generated_name(prefix, name)
    return name


def adopt(txn: CatalogTransaction, pod: Pod, given: Collection[str]) -> None:
    """A typed claim names its typed pod as owner, but cannot know the uid that the pod gets."""
    for claim in txn.controlled_by(ResourceClaim, pod):
        if claim.key in given and not is_owner(pod, claim):
            txn.put(replace(claim, metadata=replace(claim.metadata, owner_references=naming.owned_by(pod))))


def _reserve(txn: CatalogTransaction, pod: Pod) -> None:
    """No scheduler has done it for a pod that names its node."""
    consumer = as_consumer(pod)
    for claim in claims_of(txn, pod):
        if consumer not in claim.status.reserved_for and kubelet.may_use(claim, pod):
            others = (each for each in claim.status.reserved_for if not _is_pod(each, pod))
            txn.put(claim.with_consumers((*others, consumer)))


def _is_newly_shared(old: ResourceClaim | None, claim: ResourceClaim) -> bool:
    """Whether it has just got its devices, and other pods may name it."""
    is_new = claim.status.allocation is not None and not (old and old.status.allocation)
    return is_new and POD_CLAIM_NAME not in claim.metadata.annotations


def react_to_claim(txn: CatalogTransaction, old: object, claim: ResourceClaim) -> None:
    """For a claim that the scheduler has changed."""
    if _is_newly_shared(old if isinstance(old, ResourceClaim) else None, claim):
        start_waiting_pods(txn)


def start_waiting_pods(txn: CatalogTransaction) -> None:
    """Starts the pods that name their node, and whose claims have been allocated for other pods since."""
    for waiting in txn.base.unstarted_claimants():
        pod = txn.get(Pod, waiting.key)
        if (
            pod is waiting
            and is_active(pod)
            and any(_is_not_reserved_for(each, pod) for each in claims_of(txn, pod))
        ):
            _reserve(txn, pod)
            if not kubelet.rejection(txn, pod):
                kubelet.start(txn, pod)


def _is_not_reserved_for(claim: ResourceClaim, pod: Pod) -> bool:
    return not any(_is_pod(each, pod) for each in claim.status.reserved_for)


def _is_pod(consumer: ClaimConsumer, pod: Pod) -> bool:
    """It matches by name, as the uids in typed and edited objects are often wrong."""
    return (consumer.api_group, consumer.resource, consumer.name) == ("", "pods", pod.name)


def consumers_of(txn: CatalogTransaction, claim: ResourceClaim) -> list[Pod]:
    """The placed pods for which the claim is reserved."""
    named = ((each, txn.get(Pod, f"{claim.namespace}/{each.name}")) for each in claim.status.reserved_for)
    return [pod for each, pod in named if pod and occupied_node(pod) and _is_pod(each, pod)]


def release_claims(txn: CatalogTransaction, pod: Pod, as_given: Collection[str] = ()) -> None:
    """Takes a pod out of its claims' consumers. Those made for it go too, unless it only lost its node."""
    now = txn.get(Pod, pod.key)
    stays = now is not None and now.metadata.uid == pod.metadata.uid
    successor = as_consumer(now) if now and not stays else None
    owned = {each.key: each for each in owned_claims(txn, pod)}
    named = {each.key: each for each in claims_of(txn, pod)} if pod.spec.resource_claims else {}
    for key, claim in (owned | named).items():
        if key in as_given:
            continue
        consumers = claim.status.reserved_for
        others = tuple(each for each in consumers if each == successor or not _is_pod(each, pod))
        if key in owned and not (stays and now and now.pending):
            delete_claim(txn, claim.with_consumers(others))
        elif claim.metadata.deletion_timestamp and not others:
            txn.delete(claim)
        elif others != consumers:
            txn.put(claim.released_by_all_but(others))


def delete_claim(txn: CatalogTransaction, claim: ResourceClaim) -> None:
    """A claim that is in use keeps its devices, and stays as terminating until its last pod has left."""
    if consumers := consumers_of(txn, claim):
        when = claim.metadata.deletion_timestamp or txn.now
        metadata = replace(claim.metadata, deletion_timestamp=when, finalizers=(CLAIM_FINALIZER,))
        txn.put(replace(claim, metadata=metadata))
        txn.findings.warn(
            f"{claim.ref}: is not gone until {consumers[0].key} has stopped using it", CLAIM_FINALIZER
        )
    else:
        txn.delete(claim)


def keep_reservations(txn: CatalogTransaction, given: Iterable[str]) -> None:
    """A dump knows nothing of the pods that Stowage has placed with one of its claims. They stay in it."""
    for key in given if txn.base.has(ResourceClaim) else ():
        old, new = txn.base.get(ResourceClaim, key), txn.get(ResourceClaim, key)
        if not (old and new) or old.status == new.status or old.metadata.uid != new.metadata.uid:
            continue
        here = (as_consumer(pod) for pod in consumers_of(txn, old) if _is_not_reserved_for(new, pod))
        if kept := tuple(each for each in here if each in old.status.reserved_for):
            status = new.status if new.status.allocation else old.status
            txn.put(replace(new, status=replace(status, reserved_for=new.status.reserved_for + kept)))
