"""Which devices that were given out in a sandbox are lost when a newer dump comes."""

from collections.abc import Iterator, Mapping

from scheduler_core.controllers import resource_claims
from scheduler_core.controllers.origin import is_dumped
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import claims_of
from scheduler_core.objects.device_pools import devices_in
from scheduler_core.objects.devices import DeviceId, ResourceClaim, ResourceSlice
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, occupied_node


def displaced(txn: CatalogTransaction, before: Catalog, given: Mapping[Ref, KubeObject]) -> Iterator[Pod]:
    """Deallocates the claims that lose their devices, and gives the pods that must be placed again.

    The dump's own allocations stay. Any other goes if it may clash with one, and the scheduler decides again.
    """
    if not before.has(ResourceClaim):
        return
    facts = {ref: each for ref, each in given.items() if isinstance(each, ResourceClaim) and each.devices}
    taken = {
        result.id
        for claim in facts.values()
        if (before.get(ResourceClaim, claim.key) or ResourceClaim()).devices != claim.devices
        for result in claim.devices
        if not result.admin_access
    }
    busy_pools = {each[:2] for each in taken}
    old, new = (dict(devices_in(each.all(ResourceSlice))) for each in (before, txn))

    def is_lost(device: DeviceId) -> bool:
        shares_counters = device in new and bool(new[device].consumes_counters)
        return device in taken or (shares_counters and device[:2] in busy_pools)

    for claim in txn.all(ResourceClaim):
        if claim.ref not in facts and any(
            (each.id in old and each.id not in new) or (is_lost(each.id) and not each.admin_access)
            for each in claim.devices
        ):
            txn.put(claim.deallocated())
            yield from (pod for pod in resource_claims.consumers_of(txn, claim) if pod.ref not in given)
    for pod in txn.all(Pod):
        if pod.spec.resource_claims and not is_dumped(pod) and _has_lost_a_claim(txn, before, pod):
            yield pod


def _has_lost_a_claim(txn: CatalogTransaction, before: Catalog, pod: Pod) -> bool:
    """Whether a claim that the pod shared is gone, is made anew, or has moved out of its node's reach."""
    node = txn.get(Node, occupied_node(pod))
    for old in claims_of(before, pod) if node else ():
        new = txn.get(ResourceClaim, old.key)
        if old.devices and not (
            new and new.metadata.uid == old.metadata.uid and node and new.is_reachable_from(node)
        ):
            return True
    return False
