"""Stands in for the device taint eviction controller."""

from scheduler_core.controllers import evictions, lifecycle, resource_claims
from scheduler_core.controllers.tainted_devices import eviction_reason, no_execute_taints
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.pod import Pod


def evict(txn: CatalogTransaction) -> None:
    """Evicts the pods whose devices have gained a NoExecute taint."""
    if not (txn.base.has(ResourceClaim) and release_of(txn).has("DRADeviceTaints")):
        return
    added = set(no_execute_taints(txn))
    added -= set(no_execute_taints(txn.base) if added else ())
    by_device = grouped(sorted(added, key=str))
    for claim in txn.all(ResourceClaim) if added else ():
        if reason := eviction_reason(claim, by_device):
            _expel(txn, claim, reason)


def _expel(txn: CatalogTransaction, claim: ResourceClaim, reason: str) -> None:
    for pod in resource_claims.consumers_of(txn, claim):
        # A Job that fails takes its other pods with it.
        if txn.get(Pod, pod.key) is pod and not pod.terminating and pod.key not in txn.given_pods:
            txn.expelled.append(pod.key)
            txn.findings.warn(f"{pod.ref}: is evicted, as {reason}", "device taint")
            lifecycle.remove(txn, pod, evictions.TAINT)
