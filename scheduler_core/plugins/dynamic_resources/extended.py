"""Extended resources, such as nvidia.com/gpu, that a DeviceClass provides on nodes with no device plugin."""

from collections.abc import Mapping
from hashlib import sha256

import numpy as np

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_claims import (
    CLASS_RESOURCE_PREFIX,
    EXTENDED_CLAIM,
    as_claim_owner,
    device_requests,
    extended_request_name,
    extended_resource_classes,
)
from scheduler_core.objects.devices import (
    DeviceClaim,
    DeviceClass,
    DeviceRequest,
    ExactRequest,
    ResourceClaim,
    ResourceClaimSpec,
)
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import whole
from scheduler_core.objects.releases import Release
from scheduler_core.objects.requests import is_extended
from scheduler_core.state.arrays import Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo

_MAX_NAME_PREFIX = 58


def backed_resources(catalog: Catalog, pod: PodInfo, release: Release) -> dict[str, str]:
    """Those of the pod's resources that a class provides, each with the class's name."""
    if not (release.has("DRAExtendedResource") and catalog.has(DeviceClass)):
        return {}
    classes = extended_resource_classes(catalog)
    return {
        name: classes[name]
        for name, amount in sorted(pod.shape.requests.items())
        if amount and name in classes
    }


def backed_by_devices(catalog: Catalog, pod: Pod) -> dict[str, str]:
    """The extended resources that the pod requests and that a DeviceClass provides, with that class."""
    return backed_resources(catalog, PodInfo(pod), release_of(catalog)) if catalog.has(DeviceClass) else {}


def classes_asked(catalog: Catalog, pod: Pod) -> list[str]:
    """The DeviceClasses that the pod may take devices of, by its claims or its extended resources."""
    named = (each.device_class_name for one in device_requests(catalog, pod) for _, each in one.alternatives)
    return sorted({*named, *backed_by_devices(catalog, pod).values()})


def claimed_resources(catalog: Catalog, pod: PodInfo, release: Release) -> dict[str, str]:
    """The backed resources for which devices are allocated. At first a class's implicit name got none."""
    backed = backed_resources(catalog, pod, release)
    if backed and not release.has("DRAImplicitNamesGetDevices"):
        return {name: each for name, each in backed.items() if not name.startswith(CLASS_RESOURCE_PREFIX)}
    return backed


def from_devices(table: NodeTable, resource: str, release: Release) -> Mask:
    """The nodes on which a backed resource must come from devices, as they do not report it themselves."""
    if release.has("ZeroAllocatableUsesDevices"):
        return table.allocatable(resource) == 0
    return _unlisted(table, resource)


def lacking_others(table: NodeTable, pod: PodInfo, backed: Mapping[str, str]) -> Mask:
    """The nodes without one of the pod's other extended resources, even if NodeResourcesFit ignores it."""
    lacking = np.zeros(table.size, np.bool_)
    for name, amount in pod.shape.requests.items():
        if amount and name not in backed and is_extended(name):
            lacking |= _unlisted(table, name)
    return lacking


def _unlisted(table: NodeTable, resource: str) -> Mask:
    return table.stable_memo.get(
        ("unlisted", resource),
        lambda: table.named(each.node.name for each in table.infos if resource not in each.allocatable),
    )


def claim_for(pod: Pod, classes: Mapping[str, str], release: Release) -> ResourceClaim:
    """The claim that the scheduler makes for these resources of the pod."""
    requests = [
        DeviceRequest(name, ExactRequest(device_class_name=device_class, count=count))
        for resource, device_class in classes.items()
        for name, count in _counts(pod, resource, release).items()
    ]
    digest = sha256(f"{pod.key}/{pod.metadata.uid}".encode()).hexdigest()
    metadata = ObjectMeta(
        name=f"{pod.name}-extended-resources-"[:_MAX_NAME_PREFIX] + digest[:5],
        namespace=pod.namespace,
        annotations={EXTENDED_CLAIM: "true"},
        owner_references=(as_claim_owner(pod),),
    )
    return ResourceClaim(
        metadata, ResourceClaimSpec(DeviceClaim(tuple(sorted(requests, key=lambda each: each.name))))
    )


def _counts(pod: Pod, resource: str, release: Release) -> dict[str, int]:
    """By the name of each request, its number of devices."""
    containers, inits = (*pod.spec.init_containers, *pod.spec.containers), len(pod.spec.init_containers)
    counts = [whole(each.resources.requests.get(resource, "0")) for each in containers]
    if release.has("DRAInitContainersReuseDevices"):
        # An init container borrows the devices of the containers that start after it.
        brief = [index for index in range(inits) if not containers[index].is_sidecar]
        lasting = [0 if index in brief else count for index, count in enumerate(counts)]
        if brief:
            extra = {index: counts[index] - sum(lasting[index:]) for index in brief}
            most = max(extra, key=extra.__getitem__)
            lasting[most] = extra[most]
        counts = lasting
    return {
        extended_request_name(index, containers[index], resource): count
        for index, count in enumerate(counts)
        if count > 0
    }
