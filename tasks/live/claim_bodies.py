"""The JSON that kube-scheduler writes for a claim. The version of the API changes only that of a request."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from scheduler_core.objects.device_claims import CLAIM_FINALIZER, extended_request_name
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import whole
from scheduler_core.objects.releases import Release

Json = dict[str, Any]


def allocation_body(
    claim: ResourceClaim, served: Json, class_config: Callable[[str], list[Json]], release: Release
) -> Json:
    """The claim's allocation, with the drivers' config from the `served` claim and from its classes."""
    body: Json = msgspec.to_builtins(claim.status.allocation)
    given = {each.request for each in claim.devices}
    chosen = {name: each.device_class_name for name, each in claim.spec.alternatives if name in given}
    own = served["spec"].get("devices", {}).get("config") or []
    if config := [*_from_classes(chosen, class_config, release), *_from_claim(chosen, own, release)]:
        body.setdefault("devices", {})["config"] = config
    # A server without binding conditions drops it.
    return body | {"allocationTimestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}


def _from_classes(
    chosen: dict[str, str], class_config: Callable[[str], list[Json]], release: Release
) -> Iterator[Json]:
    if not release.has("ClassConfigNamesRequests"):
        yield from (
            {"source": "FromClass", **each} for name in chosen.values() for each in class_config(name)
        )
        return
    for name in dict.fromkeys(chosen.values()):
        requests = [request for request, its_class in chosen.items() if its_class == name]
        yield from ({"source": "FromClass", "requests": requests, **each} for each in class_config(name))


def _from_claim(chosen: dict[str, str], config: list[Json], release: Release) -> Iterator[Json]:
    for entry in config:
        named, copies = entry.get("requests"), 1
        if named and release.has("ClaimConfigForEachRequest"):
            copies = sum(each in named or each.partition("/")[0] in named for each in chosen)
        yield from [{"source": "FromClaim", **entry}] * copies


def new_claim_body(claim: ResourceClaim, api_version: str) -> Json:
    """The claim for a pod's extended resources, to be created."""
    requests: list[Json] = msgspec.to_builtins(list(claim.spec.devices.requests))
    if api_version.endswith("/v1beta1"):
        requests = [each["exactly"] | {"name": each["name"]} for each in requests]
    metadata = {
        "name": claim.name,
        "annotations": claim.metadata.annotations,
        "ownerReferences": claim.metadata.owner_references,
        "finalizers": [CLAIM_FINALIZER],
    }
    return {"metadata": metadata, "spec": {"devices": {"requests": requests}}}


def extended_claim_status(pod: Pod, claim: ResourceClaim) -> Json:
    """The pod's `status.extendedResourceClaimStatus`, which tells the kubelet whose each device is."""
    counts = {each.name: each.exactly.count for each in claim.spec.devices.requests if each.exactly}
    containers = [*pod.spec.init_containers, *pod.spec.containers]
    own = {
        (index, resource): name
        for index, container in enumerate(containers)
        for resource in sorted(container.resources.requests)
        if (name := extended_request_name(index, container, resource)) in counts
    }
    brief = {index for index, each in enumerate(pod.spec.init_containers) if not each.is_sidecar}

    def requests_of(index: int, resource: str, wanted: int) -> Iterator[str]:
        if counts.get(own.get((index, resource), ""), 0) >= wanted:
            yield own[index, resource]
            return
        # An init container borrows from those that start after it, and then from the largest init container.
        lenders = [at for at, each in own if each == resource and (at > index or at in brief)]
        for at in sorted(lenders, key=lambda at: at in brief):
            if wanted > 0:
                wanted -= counts[own[at, resource]]
                yield own[at, resource]

    mappings = [
        {"containerName": container.name, "resourceName": resource, "requestName": name}
        for index, container in enumerate(containers)
        for resource, amount in sorted(container.resources.requests.items())
        if whole(amount)
        for name in requests_of(index, resource, whole(amount))
    ]
    return {"resourceClaimName": claim.name, "requestMappings": mappings}
