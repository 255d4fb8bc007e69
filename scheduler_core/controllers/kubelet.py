"""Stands in for the kubelet and the attach/detach controller: whether a pod that has a node starts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from scheduler_core.controllers.tainted_devices import evicting_devices, eviction_reason
from scheduler_core.controllers.transaction import CatalogTransaction, PodChange, once_per_transaction
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_claims import claims_of, entries_of
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.gated_fields import as_scheduled, required_features
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.limits import MAX_CLAIM_CONSUMERS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, addresses_overlap, is_active, is_healthy, running_since
from scheduler_core.objects.quantity import scheduler_units
from scheduler_core.objects.releases import Release
from scheduler_core.objects.requests import Amounts, pod_requests, thousandths
from scheduler_core.objects.storage import CSIDriver, PersistentVolume, PersistentVolumeClaim, claim_names


def on_dead_node(source: Catalog | CatalogTransaction, pod: Pod) -> bool:
    """No kubelet starts such a pod, and none confirms that it has ended."""
    node = source.get(Node, pod.spec.node_name)
    return node is not None and not node.ready


def is_ready(source: Catalog | CatalogTransaction, pod: Pod | None) -> bool:
    """The node controller marks a dead node's pods unready, which an early dump may not show yet."""
    return pod is not None and is_healthy(pod) and not on_dead_node(source, pod)


def obstacle(txn: CatalogTransaction, pod: Pod) -> str:
    """Why a pod cannot run on its node, as a clause. Empty if it can."""
    if on_dead_node(txn, pod):
        return f"its node {pod.spec.node_name} is not ready"
    for claim, holder in attachments(txn, pod):
        if holder.spec.node_name != pod.spec.node_name:
            return (
                f"it is on {pod.spec.node_name}, but the ReadWriteOnce volume of claim {claim.name} "
                f"is attached to {holder.spec.node_name} for {holder.key}"
            )
    for held in claims_of(txn, pod) if (taints := evicting_devices(txn.base)) else ():
        if reason := eviction_reason(held, taints):
            return f"{reason}, which evicts it"
    return ""


def rejection(txn: CatalogTransaction, pod: Pod) -> str:
    """Why the kubelet refuses a pod that names its node, so that no scheduler has checked it."""
    name = pod.spec.node_name
    node = txn.get(Node, name)
    if node is None:
        return f"there is no node {name}"
    others = [
        each for each in _started_by_node(txn).get(name, ()) if each.key != pod.key and txn.get(Pod, each.key)
    ]
    release = release_of(txn)
    reason = _mismatch(pod, node, release) or _taken_port(pod, others, release)
    reason = reason or _shortage(pod, node, others)
    return f"the kubelet of {name} rejects it: {reason}" if reason else missing_devices(txn, pod)


def missing_devices(txn: CatalogTransaction, pod: Pod) -> str:
    """Why the kubelet cannot prepare the devices of a pod's claims, as a clause. Empty if it can."""
    if not (pod.spec.resource_claims and release_of(txn).has("DynamicResourceAllocation")):
        return ""
    node = txn.get(Node, pod.spec.node_name)
    for entry, _, claim, name in entries_of(txn, pod):
        if claim is None and entry.resource_claim_name:
            return f"there is no ResourceClaim {pod.namespace}/{name}"
        if claim is None or claim.status.allocation is None:
            return f"its claim {entry.name} has no devices, as no scheduler sees a pod that has a nodeName"
        if not may_use(claim, pod):
            return f"{claim.ref} takes no more pods"
        if node and not claim.is_reachable_from(node):
            return f"the devices of {claim.ref} cannot be reached from {node.name}"
    return ""


def may_use(claim: ResourceClaim, pod: Pod) -> bool:
    """Whether the claim is allocated, and is reserved for the pod or can be."""
    consumers = claim.status.reserved_for
    is_open = len(consumers) < MAX_CLAIM_CONSUMERS and claim.metadata.deletion_timestamp is None
    return claim.status.allocation is not None and (
        is_open or any(each.name == pod.name for each in consumers)
    )


def _mismatch(pod: Pod, node: Node, release: Release) -> str:
    if not pod.spec.selects(node):
        return "the node does not match its nodeSelector or node affinity"
    for taint in node.spec.taints:
        if taint.effect == "NoExecute" and not any(each.covers(taint) for each in pod.spec.tolerations):
            return f"it does not tolerate the NoExecute taint {taint.key}"
    for feature in required_features(pod.spec, release):
        if feature not in node.status.declared_features:
            return f"the node does not declare the feature {feature}"
    return ""


def _taken_port(pod: Pod, others: list[Pod], release: Release) -> str:
    for protocol, number, address in as_scheduled(pod.spec, release).host_ports():
        for other in others:
            ports = as_scheduled(other.spec, release).host_ports()
            held = (each[2] for each in ports if each[:2] == (protocol, number))
            if any(addresses_overlap(address, each) for each in held):
                return f"{other.key} has host port {number}/{protocol}"
    return ""


def _shortage(pod: Pod, node: Node, others: list[Pod]) -> str:
    taken: Counter[str] = Counter()
    for each in others:
        taken.update(_requests(each))
    allocatable = thousandths(node.status.allocatable)
    for resource, amount in _requests(pod).items():
        if amount and taken[resource] + amount > scheduler_units(resource, allocatable.get(resource, 0)):
            return f"too little {resource} is left (OutOf{resource})"
    return ""


def admits(txn: CatalogTransaction, pod: Pod) -> bool:
    """Whether a pod that names its node can run there. If so, its requests count from now on."""
    if obstacle(txn, pod) or rejection(txn, pod):
        return False
    _started_by_node(txn).setdefault(pod.spec.node_name, []).append(pod)
    return True


def attachments(txn: CatalogTransaction, pod: Pod) -> Iterator[tuple[PersistentVolumeClaim, Pod]]:
    """The pod's claims that attach to one node at a time, each with a pod that runs with it."""
    for name in claim_names(pod.spec.volumes):
        users = (each for each in txn.pods_using(pod.namespace, name) if each.key != pod.key)
        holder = next(filter(_has_started, users), None)
        claim = txn.get(PersistentVolumeClaim, f"{pod.namespace}/{name}")
        if holder and claim and _attaches_to_one_node(txn, claim):
            yield claim, holder


def start(txn: CatalogTransaction, pod: Pod) -> None:
    """Runs a pod that has a node, unless something stops it. It then stays Pending."""
    if not (obstacle(txn, pod) or missing_devices(txn, pod)):
        txn.put(Pod(pod.metadata, pod.spec, running_since(txn.now)))


def hand_over_volumes(txn: CatalogTransaction, earlier: Iterable[PodChange] = ()) -> None:
    """Starts the pods that waited for the volumes of pods that have left, here or `earlier`."""
    changes = chain(txn.edited(Pod) if txn.base.has(PersistentVolumeClaim) else (), earlier)
    left = [old for old, new in changes if old and _has_started(old) and not _has_started(new)]
    for old in left:
        for name in claim_names(old.spec.volumes):
            for pod in txn.pods_using(old.namespace, name):
                elsewhere = pod.spec.node_name not in ("", old.spec.node_name)
                if elsewhere and is_active(pod) and pod.status.phase == "Pending":
                    start(txn, pod)


@once_per_transaction
def _started_by_node(txn: CatalogTransaction) -> dict[str, list[Pod]]:
    return grouped((pod.spec.node_name, pod) for pod in txn.all(Pod) if _has_started(pod))


def _requests(pod: Pod) -> Amounts:
    return {**pod_requests(pod.spec), "pods": 1}


def _has_started(pod: Pod | None) -> bool:
    return pod is not None and bool(pod.spec.node_name) and is_active(pod) and pod.status.phase != "Pending"


def _attaches_to_one_node(txn: CatalogTransaction, claim: PersistentVolumeClaim) -> bool:
    """The volume's access modes decide, not the claim's."""
    spec = (txn.get(PersistentVolume, claim.spec.volume_name) or PersistentVolume()).spec
    if not spec.access_modes or {"ReadWriteMany", "ReadOnlyMany"} & set(spec.access_modes):
        return False
    if spec.csi:
        return (txn.get(CSIDriver, spec.csi.driver) or CSIDriver()).spec.attach_required
    disks = (spec.aws_elastic_block_store, spec.azure_disk, spec.cinder, spec.gce_persistent_disk)
    return any((*disks, spec.fc, spec.iscsi, spec.rbd, spec.vsphere_volume))
