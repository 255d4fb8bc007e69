"""ResourceClaims as people want to see them: what each asks for, what it has, and who uses it."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from scheduler_core.inspection.given_devices import GivenDevice, devices_of
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import claims_of, entries_of, extended_claim
from scheduler_core.objects.devices import (
    DeviceConstraint,
    ExactRequest,
    ResourceClaim,
    ResourceSlice,
    expressions_of,
)
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.pod import Pod

ClaimState = Literal["waiting", "reserved", "allocated", "unallocated"]
CLAIM_STATES: tuple[ClaimState, ...] = get_args(ClaimState)
CLAIM_STATE_HELP = (
    "waiting: it has no devices, and a pending pod names it. reserved: it has devices and pods. "
    "allocated: it has devices and no pod. unallocated: it has neither."
)


class RequestSummary(Struct):
    """A request of a claim, or one alternative of a request."""

    name: Annotated[str, Meta(description="With `firstAvailable` it is request/alternative, best first.")]
    device_class: str
    count: Annotated[int | None, Meta(description="Null for all the devices that match.")]
    selectors: Annotated[list[str], Meta(description="CEL expressions, besides those of the class.")]
    capacity: Annotated[dict[str, str], Meta(description="What it needs of each device.")]
    admin_access: bool

    def __str__(self) -> str:
        needs = [f"{name}={amount}" for name, amount in self.capacity.items()]
        notes = ", ".join(needs + ["admin access"] * self.admin_access)
        return f"{self.name}: {self.count or 'all'} of {self.device_class}" + f" ({notes})" * bool(notes)


class ClaimSummary(Struct):
    """A ResourceClaim, with its devices and its pods."""

    key: Annotated[str, Meta(description="namespace/name")]
    namespace: str
    name: str
    state: Annotated[ClaimState, Meta(description=CLAIM_STATE_HELP)]
    terminating: bool
    requests: list[RequestSummary]
    constraints: Annotated[list[str], Meta(description="Such as `matchAttribute example.com/numa`.")]
    devices: list[GivenDevice]
    pods: Annotated[list[str], Meta(description="Those that it is reserved for.")]
    waiting_pods: Annotated[list[str], Meta(description="The pending pods that name it.")]

    @property
    def classes(self) -> set[str]:
        return {each.device_class for each in self.requests}


class PodClaim(Struct):
    """An entry of a pod's `resourceClaims`, or the claim that was made for its extended resources."""

    name: Annotated[str, Meta(description="Empty for its extended resources.")]
    template: Annotated[str, Meta(description="The ResourceClaimTemplate, if it names one.")]
    claim: ClaimSummary | None
    absence: Annotated[str, Meta(description="Why `claim` is null.")] = ""


def all_claims(catalog: Catalog) -> Mapping[str, ClaimSummary]:
    """By key, in order."""

    def build() -> dict[str, ClaimSummary]:
        waiting = _waiting_pods(catalog)
        with collector_paused():
            return {each.key: _summary(catalog, each, waiting) for each in catalog.all(ResourceClaim)}

    if not catalog.has(ResourceClaim):
        return {}
    return catalog.derived("claim summaries", (ResourceClaim, ResourceSlice, Pod), build)


def pod_claims(catalog: Catalog, pod: Pod) -> list[PodClaim]:
    found = list(_named_claims(catalog, pod))
    if extended := extended_claim(catalog, pod):
        found.append(PodClaim("", "", _summary(catalog, extended, _waiting_pods(catalog))))
    return found


def _named_claims(catalog: Catalog, pod: Pod) -> Iterator[PodClaim]:
    needed = {each.entry: each for each in entries_of(catalog, pod)}
    for entry in pod.spec.resource_claims:
        found, template = needed.get(entry), entry.resource_claim_template_name
        if found and found.claim:
            yield PodClaim(entry.name, template, _summary(catalog, found.claim, _waiting_pods(catalog)))
            continue
        if not entry.source_name:
            absence = "Which claim it names is not known."
        elif found is None:
            absence = "It needs no claim."
        elif pod.finished and template:
            absence = "Its claim was released when the pod finished."
        elif found.claim_name:
            absence = f"There is no ResourceClaim {pod.namespace}/{found.claim_name}."
        else:
            absence = f"No claim has been made from the template {template}."
        yield PodClaim(entry.name, template, None, absence)


def _waiting_pods(catalog: Catalog) -> dict[str, list[str]]:
    """By claim."""

    def build() -> dict[str, list[str]]:
        claiming = (pod for pod in catalog.pending_pods() if pod.spec.resource_claims)
        return grouped((claim.key, pod.key) for pod in claiming for claim in claims_of(catalog, pod))

    return catalog.derived("pods that wait for claims", (ResourceClaim, Pod), build)


def _summary(catalog: Catalog, claim: ResourceClaim, waiting: Mapping[str, list[str]]) -> ClaimSummary:
    asked, status = claim.spec.devices, claim.status
    state: ClaimState
    if status.allocation:
        state = "reserved" if status.reserved_for else "allocated"
    else:
        state = "waiting" if claim.key in waiting else "unallocated"
    return ClaimSummary(
        claim.key,
        claim.namespace,
        claim.name,
        state,
        claim.metadata.deletion_timestamp is not None,
        [_request(*each) for each in claim.spec.alternatives],
        list(map(_constraint, asked.constraints)),
        devices_of(catalog, claim),
        sorted(claim.pod_keys),
        waiting.get(claim.key, []),
    )


def _request(name: str, request: ExactRequest) -> RequestSummary:
    return RequestSummary(
        name,
        request.device_class_name,
        None if request.takes_all else request.count,
        expressions_of(request.selectors),
        dict(request.capacity.requests),
        request.admin_access,
    )


def _constraint(rule: DeviceConstraint) -> str:
    return f"{rule} for {', '.join(rule.requests)}" if rule.requests else str(rule)
