"""Checks a pod's devices against what the API server shows, before they are written and before binding.

The server does not refuse to give one device to two claims, and another scheduler may use the same pool.
Each function gives a reason to back out, or "".
"""

from collections.abc import Container, Iterable, Sequence

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.custom import UnlistedKind
from scheduler_core.objects.device_claims import claim_name
from scheduler_core.objects.devices import DeviceClass, DeviceTaintRule, ResourceClaim, ResourceSlice
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import milli
from scheduler_core.state.devices import AllocatedDevices, NodeDevices, inventory
from scheduler_core.state.devices.node_devices import node_devices
from tasks.live.served_claims import ServedClaims

_NEEDED_KINDS = {kind.kind_id for kind in (DeviceClass, DeviceTaintRule, ResourceClaim, ResourceSlice)}


def obstacle(catalog: Catalog, served: ServedClaims, keys: Iterable[str], pod_uid: str, node: str) -> str:
    """Why a pod whose claims have been written must not be bound."""
    why = unread(catalog)
    for key in keys:
        claim = served.get(key)
        why = why or unusable(catalog, key, claim, pod_uid, node)
        if claim and not why:
            why = contested(devices_at(catalog, node), claim, served.neighbours(claim))
    return why


def overlooked(catalog: Catalog, served: ServedClaims, pod: Pod, reserved: Container[str]) -> str:
    """Why a pod must not be bound with a claim for which nothing was written. Its kubelet would not start it.

    The pod may have been placed by an earlier release, under other feature gates, or without the plugin.
    """
    for entry in pod.spec.resource_claims if release_of(catalog).has("DynamicResourceAllocation") else ():
        name = claim_name(catalog, pod, entry)
        if name == "" or (key := f"{pod.namespace}/{name}") in reserved:
            continue
        if name is None or unusable(catalog, key, served.get(key), pod.metadata.uid, pod.spec.node_name):
            return f"no devices were reserved for its claim {entry.name}"
    return ""


def unread(catalog: Catalog) -> str:
    """Why it is not known which devices are free. A claim that cannot be read may hold any of them."""
    gaps = (each.spec for each in catalog.all(UnlistedKind) if each.spec.kind in _NEEDED_KINDS)
    gap = next((each for each in gaps if not each.key or each.kind == ResourceClaim.kind_id), None)
    return " ".join(filter(None, (gap.kind, gap.key, gap.reason))) if gap else ""


def unusable(catalog: Catalog, key: str, claim: ResourceClaim | None, pod_uid: str, node_name: str) -> str:
    """Why the pod cannot run on its node with this claim."""
    if claim is None or claim.metadata.deletion_timestamp:
        return f"claim {key} got deleted in the meantime"
    if claim.status.allocation is None:
        return f"claim {key} got deallocated elsewhere in the meantime"
    if all(each.uid != pod_uid for each in claim.status.reserved_for):
        return f"claim {key} got allocated elsewhere in the meantime"
    if (node := catalog.get(Node, node_name)) is None or not claim.is_reachable_from(node):
        return f"the devices of claim {key} cannot be reached from {node_name}"
    return ""


def devices_at(catalog: Catalog, node_name: str) -> NodeDevices:
    offers, node = inventory(catalog), catalog.get(Node, node_name) or Node()
    return node_devices(offers.pools_at(node), offers.release, node)


def withdrawn(node: NodeDevices, claim: ResourceClaim) -> str:
    """Why a device of an allocation that is not written yet is no longer on offer."""
    offered = {each.id: each.device for each in node.devices}
    for given in claim.devices:
        if given.id not in offered:
            return f"device {given.id} is no longer offered"
        if node.release.has("DRADeviceTaints") and (
            taints := offered[given.id].untolerated(given.tolerations)
        ):
            return f"device {given.id} has got the taint {taints[0]}"
    return ""


def contested(node: NodeDevices, claim: ResourceClaim, others: Sequence[ResourceClaim]) -> str:
    """What this claim and the others cannot all have: a device, its capacity, or a counter."""
    allocated = AllocatedDevices([*others, claim])
    usage, positions = node.usage(allocated), {each.id: at for at, each in enumerate(node.devices)}
    for given in (each for each in claim.devices if not each.admin_access):
        holders = [each for each in allocated.holders(given.id) if not each.result.admin_access]
        rival, at = (
            next((each.claim for each in holders if each.claim != claim.key), ""),
            positions.get(given.id),
        )
        if rival and not all(each.result.share_id for each in holders):
            return f"device {given.id} was also given to claim {rival}"
        if at is None or not others:
            continue
        capacity = node.devices[at].device.capacity
        for name, amount in dict(usage.shares).get(at, ()):
            if name in capacity and amount > milli(capacity[name].value):
                return f"device {given.id} has too little {name} left, as other claims share it"
        for counter, _ in node.draws[at]:
            if usage.counters[counter] < 0:
                return f"device {given.id} needs {node.counter_names[counter]}, which other claims have taken"
    return ""
